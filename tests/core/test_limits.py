import pytest

from streamperf.core import bounds
from streamperf.model.codec import ENCODERS
from streamperf.model.limits import MAX_INT, MAX_VALUE_BYTES
from tests.core.rig import GRACE, Rig, event, ran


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
    monkeypatch.setattr(bounds, "UNWEIGHED", 2)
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
