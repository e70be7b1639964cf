import pytest

from streamperf.core import bounds, facts, jobs
from streamperf.model.codec import ENCODERS, encode_json
from streamperf.model.intake import decode_events
from streamperf.model.limits import MAX_INT, MAX_VALUE_BYTES
from tests.core.rig import GRACE, T0, Rig, event, ran


def sealed(encoding, *events):
    rig = Rig(encoding=encoding)
    rig.send(*events)
    rig.end_input()
    for topic in ("work-perf", "task-perf", "job-perf", "accounting"):
        assert all(len(value) <= MAX_VALUE_BYTES for _, value in rig.messages(topic))
    return rig


@pytest.mark.parametrize(
    ("kind", "field", "what"), [("work.queued", "rank", "workunits"), ("task.ready", "task", "tasks")]
)
def test_a_full_job_refuses_new_parts_by_name_and_still_takes_news(rig, monkeypatch, kind, field, what):
    monkeypatch.setattr(bounds, "MAX_WORKUNITS", 3)
    monkeypatch.setattr(facts, "UNWEIGHED", 2)
    rig.send(*(event(kind, **{field: number}) for number in range(4)))
    rig.send(*ran())
    rig.wait(GRACE)
    assert [(r.kind, r.reason, r.position) for r in rig.refusals] == [
        ("limit", f"a job may have 3 {what}", 3)
    ]
    assert len(rig.sealed_attempts) == 1


@pytest.mark.parametrize("encoding", ENCODERS)
def test_sizes_are_cut_from_the_tables_before_attrs_and_the_files_stay_whole(encoding):
    rig = sealed(encoding, event("work.deliver", size_outfile=[MAX_INT] * 112_000, attrs={"owner": "ana"}))
    for topic in ("work-perf", "task-perf", "job-perf"):
        assert [(row.truncated, row.owner) for row in rig.published(topic)] == [(True, "ana")]
    (job,) = rig.sealed_jobs
    assert (job.truncated, len(job.work_stats["j_0_0"].out_infile)) == (False, 112_000)


@pytest.mark.parametrize("encoding", ENCODERS)
def test_parts_that_only_overflow_together_are_cut_from_the_topics_alone(encoding):
    nodes, reason = ["n" * 1000] * 600, "x" * 600_000
    rig = sealed(encoding, event("work.checkout", nodes=nodes), event("work.deliver", reason=reason))
    assert [(row.truncated, row.nodes, row.reason) for row in rig.published("accounting")] == [(True, (), "")]
    assert [(list(row.nodes), row.reason) for row in rig.sealed_attempts] == [(nodes, reason)]


def test_a_job_too_wide_for_a_record_keeps_its_task_stats_there_and_everything_in_its_line():
    rig = sealed("msgpack", *(event("work.done", rank=rank) for rank in range(6000)))
    (row,), (line,) = rig.published("job-perf"), rig.sealed_jobs
    assert (row.truncated, row.workunits, len(row.task_stats), row.work_stats) == (True, 6000, 1, {})
    assert (line.truncated, len(line.work_stats)) == (False, 6000)


def test_attrs_and_times_past_their_limits_are_refused_at_intake():
    for attrs, reason in (
        ({"owner": "x" * 500_000}, "65,536 bytes"),
        ({"gwf": {"SubmitTime": 1e19}}, "SubmitTime"),
    ):
        submit = event("job.submit", tasks=list(range(10_000)), attrs=attrs)
        events, (refusal,) = decode_events(encode_json([submit, event("job.end")]), T0)
        assert len(events) == 1 and reason in refusal.reason


@pytest.mark.parametrize("submit_first", [True, False])
def test_attrs_that_a_wide_job_would_repeat_too_often_are_refused_by_name(monkeypatch, submit_first):
    monkeypatch.setattr(bounds, "MAX_JOB_BYTES", 10**6)
    submit, array = (
        [event("job.submit", attrs={"x_": "x" * 10_000})],
        [event("work.done", rank=r) for r in range(300)],
    )
    rig = sealed("msgpack", *(submit + array if submit_first else array + submit), event("job.end"))
    assert rig.refusals and all("may repeat 1,000,000 bytes" in refusal.reason for refusal in rig.refusals)
    assert len(rig.sealed_jobs) == 1 and sum(map(len, rig.journal("attempts"))) < 1.1 * 10**6


def test_a_job_takes_no_more_bytes_of_events_than_its_limit_but_can_end(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_JOB_BYTES", 10**5)
    delivers = [event("work.deliver", rank=rank, reason="x" * 1000) for rank in range(300)]
    rig = sealed("msgpack", *delivers, event("job.end", status="failed"))
    assert {refusal.reason for refusal in rig.refusals} == {"a job's events may have 100,000 bytes together"}
    assert [(job.status, job.workunits < 200) for job in rig.sealed_jobs] == [("failed", True)]


@pytest.mark.parametrize(
    ("kind", "field", "what"),
    [
        ("work.deliver", "attempt", "attempts"),
        ("work.suspend", "at", "suspends and resumes"),
        ("work.measure", "at", "measurements"),
        ("job.retract", "at", "retractions"),
    ],
)
def test_what_can_repeat_is_bounded(monkeypatch, kind, field, what):
    monkeypatch.setattr(bounds, "MAX_REPEATED", 100)
    (reason,) = Rig().refusals_of(*(event(kind, **{field: number}) for number in range(101)))
    assert reason.endswith(f"may have 100 {what}")


def test_a_wide_jobs_attempts_are_sealed_over_several_checkpoints(rig, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_SEALED_BYTES", 5000)
    rig.send(*(event("work.deliver", rank=rank) for rank in range(500)), event("job.end", events=501))
    assert (len(rig.sealed_attempts), len(rig.sealed_jobs), rig.changelog) == (500, 1, {})
    assert max(sum(map(len, checkpoint.journal.attempts)) for checkpoint in rig.checkpoints) < 5500


@pytest.mark.parametrize("order", [1, -1])
def test_a_submit_that_changes_only_attrs_rewrites_no_workunit_and_reaches_every_record(rig, order):
    rig.send(event("job.submit", attrs={"priority": 50}), *(event("work.deliver", rank=r) for r in range(99)))
    rig.send(event("job.submit", attrs={"priority": 50 + order}))
    assert len(rig.checkpoints[-1].changes) == 1
    rig.wait(GRACE)
    assert {attempt.attrs["priority"] for attempt in rig.sealed_attempts} == {min(50, 50 + order)}
