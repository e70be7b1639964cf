from streamperf.cli.render.jobs import explanation_lines
from streamperf.query.explain import SlowHost, explain, page_of_workunits
from streamperf.query.phases import Phases
from tests.web.scenario import attempt, event, mapreduce


def test_each_tasks_time_is_split_into_phases(watched):
    watched.tell(*mapreduce(1000))
    job = watched.explain("mr")
    assert {task.task: task.phases for task in job.tasks} == {
        "map": Phases(queue=45, stage_in=8, compute=148, stage_out=4, lost=5),
        "reduce": Phases(queue=10, compute=10),
    }
    assert job.phases == Phases(queue=55, stage_in=8, compute=158, stage_out=4, lost=5)


def test_retries_stragglers_and_their_hosts_are_named(watched):
    watched.tell(*mapreduce(1000))
    job = watched.explain("mr")
    assert (job.retries, job.causes) == (1, {"out of memory (exit 137)": 1})
    assert [(s.task, s.rank, s.host, s.seconds, s.median) for s in job.stragglers] == [
        ("map", 3, "n10", 100, 20)
    ]
    assert job.slow_hosts == [SlowHost("n10", 1, 1)]


def test_efficiency_counts_only_the_attempts_that_were_measured(watched):
    watched.tell(*mapreduce(1000))
    use = watched.explain("mr").use
    assert (use.core_seconds, use.cpu_seconds, use.cpu_efficiency) == (335, 60, 0.75)
    assert (use.memory_peak, use.memory_requested) == (2**30, 4 * 2**30)


def test_an_open_job_is_explained_up_to_now(watched):
    watched.tell(
        event("task.ready", 100, job="j", totalwork=5),
        *attempt("j", 100, 110, rank=0),
        *attempt("j", 100, 110, rank=1),
        *attempt("j", 100, None, rank=2, on="slow"),
        *attempt("j", 100, None, rank=3),
        event("work.requeue", 130, job="j", rank=3),
        event("work.queued", 100, job="j", rank=4),
    )
    job = watched.explain("j", now=200)
    assert job.phases == Phases(queue=70 + 100, compute=120, lost=30)
    assert [(s.host, s.running) for s in job.stragglers] == [("slow", True)]
    assert job.causes == {"lost: requeued by the server": 1}


def test_each_way_to_lose_an_attempt_has_its_cause(watched):
    watched.tell(
        *attempt("j", 9990, None, rank=0, checkout={"heartbeat": 5}),
        *attempt("j", 9990, None, rank=1),
        *attempt("j", 9995, None, rank=1, attempt=2),
        event("work.done", 9999, job="j", rank=1),
    )
    watched.wait(20)
    assert [(s.cause, s.retried) for s in watched.explain("j").setbacks] == [
        ("lost: ended without a report", False),
        ("lost: missed three heartbeats", False),
        ("lost: replaced by a later attempt", True),
    ]


def test_skewed_clocks_and_missing_events_give_no_negative_time(watched):
    watched.tell(
        event("job.submit", 500, job="j"),
        *attempt("j", 400, 390, time_data_in=3),
        event("work.deliver", 600, job="j", rank=1, wallclock=40),
        event("work.requeue", 600, job="j", rank=2),
    )
    job = watched.explain("j", now=600)
    assert job.phases == Phases(queue=60 + 100, stage_in=3, compute=40)
    assert "-" not in next(line for line in explanation_lines(job) if "started" in line).partition(",")[2]


def test_a_job_with_nothing_but_its_submit_can_be_printed(watched):
    watched.tell(event("job.submit", 9940, job="j"))
    lines = list(explanation_lines(watched.explain("j")))
    assert lines[0] == "Job j: queued"
    assert "  waiting    for 1m00s" in lines


def text_of(job, **options):
    return "\n".join(explanation_lines(job, **options))


def test_a_starved_run_blames_the_cpu_and_not_its_stage_in(watched):
    watched.tell(*attempt("j", 0, 420, time_data_in=155, usage={"cpu": 17, "cpu_wait": 399}))
    job = watched.explain("j")
    assert job.phases == Phases(cpu_wait=399, stage_in=7.75, compute=13.25)
    assert "2% stage-in, 3% compute, 95% cpu-wait" in text_of(job)
    assert "95% of the run time went to waiting for a CPU" in text_of(job)


def test_the_waits_of_many_threads_count_once(watched):
    watched.tell(*attempt("j", 0, 100, usage={"cpu": 200, "cpu_wait": 600}))
    assert watched.explain("j").phases == Phases(cpu_wait=75, compute=25)


def test_a_suspension_is_a_phase_of_its_own(watched):
    pauses = [
        event(kind, time, job="j", rank=rank)
        for rank in (0, 1)
        for kind, time in (("work.suspend", 5), ("work.resume", 25), ("work.suspend", 60))
    ]
    watched.tell(*attempt("j", 0, 100, time_data_in=10), *attempt("j", 0, None, rank=1), *pauses)
    assert watched.explain("j", now=200).phases == Phases(stage_in=10, compute=30 + 40, suspended=60 + 160)
    first = page_of_workunits(watched.detail("j"), 200, None, 0, 1).workunits[0]
    assert [(span.phase, span.end) for span in first.spans if span.end > span.start] == [
        *(("stage_in", 5), ("suspended", 25), ("stage_in", 30), ("compute", 60), ("suspended", 100))
    ]


def test_an_attempt_that_finished_and_ran_again_is_not_called_finished(watched):
    watched.tell(*attempt("j", 0, 5), *attempt("j", 9, 14, attempt=2))
    assert watched.explain("j").causes == {"result discarded": 1}


def test_the_worst_attempts_come_first_and_the_rest_can_be_reached(watched):
    big = 3771086931400681
    short = (e for n in range(298) for e in attempt("j", n, n + 1, attempt=big + n, exit_status=n + 1))
    watched.tell(
        *short,
        *attempt("j", 400, 3400, attempt=big + 400, exit_status=1),
        *attempt("j", 3400, 3402, attempt=big + 401, exit_status=1),
    )
    job = watched.explain("j")
    assert [(s.number, s.seconds, s.retried) for s in job.setbacks[:2]] == [
        (300, 2, False),
        (299, 3000, True),
    ]
    assert (job.failures, len(job.setbacks)) == (300, 100)
    assert "and 290 more" in text_of(job) and str(big) not in text_of(job)
    whole = explain(watched.detail("j"), 0, limit=300)
    assert sorted(s.number for s in whole.setbacks) == list(range(1, 301))
    assert " more" not in text_of(whole, whole=True).partition("Retries")[2]


def test_a_page_of_workunits_can_start_at_a_straggler(watched):
    own = {"attrs": {"name": "QC (3)", "x_hash": "ed/7cd7d1"}}
    watched.tell(*(e for rank in range(90) if rank != 70 for e in attempt("j", 0, 10, rank=rank)))
    watched.tell(*attempt("j", 0, 99, rank=70, checkout=own, usage={"cpu": 4}, max_mem_usage=7))
    [slow] = watched.explain("j").stragglers
    assert (slow.rank, slow.name, slow.cpu, slow.memory) == (70, "QC (3) [ed/7cd7d1]", 4, 7)
    page = page_of_workunits(watched.detail("j"), 0, "0", 0, 5, rank=70)
    assert (page.start, page.workunits[0].rank, page.next) == (70, 70, 75)


def test_no_wait_is_counted_from_an_attempt_that_lies_before_the_submit(watched):
    watched.tell(
        event("job.submit", 84, job="j"),
        event("work.deliver", 65, job="j", status="failed"),
        *attempt("j", 92, 101, attempt=2),
    )
    assert watched.explain("j").phases == Phases(queue=8, compute=9)


def test_the_steps_of_a_parallel_job_lend_it_their_cpu_time(watched):
    step = {"cores": 0, "attrs": {"pe_taskid": "1.n1"}}
    watched.tell(
        event("job.submit", 0, job="j"),
        *attempt("j", 5, 105, checkout={"cores": 4}, usage={"cpu": 1}),
        *attempt("j", 50, 100, task="1.n1", checkout=step, usage={"cpu": 299}),
    )
    job = watched.explain("j")
    assert (job.use.cpu_seconds, job.use.cpu_efficiency, job.phases.queue) == (300, 0.75, 5)
    assert [(task.task, task.cores.suggested) for task in job.advice] == [("0", 3)]


def test_a_resize_loses_nothing(watched):
    watched.tell(*attempt("j", 0, 13, reason="resizing"), *attempt("j", 13, 35, attempt=2))
    assert (watched.explain("j").phases, watched.explain("j").setbacks) == (Phases(compute=35), [])
