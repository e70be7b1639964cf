from streamperf.cli.render.jobs import explanation_lines
from streamperf.query.explain import Phases, SlowHost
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
        ("lost: missed three heartbeats", False),
        ("lost: replaced by a later attempt", True),
        ("lost: ended without a report", False),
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
