import msgpack

from streamperf.core import jobstore
from streamperf.core.jobstore import NARROW
from tests.core.rig import GRACE, JOB_IDLE, Rig, event, ran


def queued(ranks):
    return [event("work.queued", rank=rank) for rank in ranks]


def test_news_for_a_wide_job_rewrites_only_its_workunit_its_task_and_its_head(rig):
    rig.send(*queued(range(NARROW - 1)))
    assert len(rig.changelog) == 1
    rig.send(*queued(range(NARROW - 1, 200)))
    rig.send(event("work.checkout", rank=7))
    changes = rig.checkpoints[-1].changes
    assert sorted(map(msgpack.unpackb, changes)) == [["job", "j"], ["job", "j", "0"], ["job", "j", "0", 7]]
    assert sum(map(len, changes.values())) < 500


def test_a_job_that_turns_wide_keeps_its_facts_and_timers_and_leaves_no_entry_when_sealed(rig):
    rig.send(*ran(0, 5))
    rig.wait(GRACE - 1)
    rig.send(*queued(range(1, 100)))
    rig.wait(1)
    assert [(attempt.wallclock, attempt.bag) for attempt in rig.sealed_attempts] == [(5, True)]
    rig.send(event("job.end", 9))
    rig.wait(GRACE)
    assert ([len(job.work_stats) for job in rig.sealed_jobs], rig.changelog) == ([100], {})


def test_tasks_that_only_an_overruled_submit_listed_leave_the_changelog(rig):
    rig.send(event("job.submit", tasks=list(range(100))))
    rig.send(event("job.submit", version=1, tasks=["0"]))
    assert rig.counters["tasks"]["total"] == 1
    rig.send(event("job.end"))
    rig.wait(GRACE)
    assert ([job.tasks for job in rig.sealed_jobs], rig.changelog) == ([1], {})


def test_tasks_that_are_dropped_as_their_job_is_sealed_leave_the_changelog_too(rig):
    rig.send(event("job.submit", tasks=list(range(100))))
    rig.send(event("job.submit", version=1), event("job.end", events=2))
    assert ([job.tasks for job in rig.sealed_jobs], rig.changelog) == ([0], {})


def test_stragglers_for_a_sealed_wide_job_share_one_new_line(rig):
    rig.send(*queued(range(100)), event("job.end", 9, events=101))
    for rank in range(3):
        rig.send(*ran(1, 5, rank=rank))
    assert len(rig.sealed_jobs) == 1
    rig.wait(GRACE)
    assert ([job.revision for job in rig.sealed_jobs], rig.changelog) == ([1, 2], {})


def test_jobs_that_rest_as_bytes_give_the_same_records(rig, monkeypatch):
    def play(rig):
        jobs = [f"j{number}" for number in range(10)]
        rig.send(*(event("work.checkout", job=job, heartbeat=10) for job in jobs))
        rig.send(*(event("work.deliver", 5, job=job) for job in jobs[::2] * 2))
        for seconds in (30, GRACE, JOB_IDLE):
            rig.wait(seconds)
        return sorted(rig.journal("jobs")), sorted(rig.journal("attempts")), rig.counters, rig.changelog

    expected = play(Rig())
    assert len(expected[0]) == 10
    monkeypatch.setattr(jobstore, "MAX_DECODED", 2)
    assert play(rig) == expected


def test_repeats_leave_resting_jobs_at_rest(monkeypatch):
    monkeypatch.setattr(jobstore, "MAX_DECODED", 2)
    rig, submits = Rig(), [event("job.submit", job=number) for number in range(10)]
    rig.send(*submits)
    rig.send(*submits)
    rig.partition.checkpoint()
    assert len(rig.partition._jobs.store.decoded) <= 2
