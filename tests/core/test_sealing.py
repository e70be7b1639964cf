import pytest

from streamperf.core import jobs
from tests.core.rig import GRACE, JOB_IDLE, T0, Rig, event, ran


def test_rows_appear_at_once_the_attempt_after_grace_and_a_job_without_an_end_after_job_idle(rig):
    rig.send(*ran(0, 5))
    assert [len(rig.table(topic)) for topic in ("work-perf", "task-perf", "job-perf")] == [1, 1, 1]
    rig.wait(GRACE - 1)
    assert not rig.sealed_attempts
    rig.wait(1)
    assert [attempt.wallclock for attempt in rig.published("accounting")] == [5]
    rig.wait(JOB_IDLE - GRACE - 1)
    assert not rig.sealed_jobs
    rig.wait(1)
    assert (len(rig.sealed_jobs), len(rig.sealed_attempts), rig.changelog) == (1, 1, {})


def test_news_restarts_a_jobs_grace_and_a_repeat_does_not(rig):
    rig.send(*ran(), event("job.end"))
    rig.wait(GRACE - 1)
    rig.send(event("job.submit"))
    rig.wait(GRACE - 1)
    rig.send(event("job.submit"))
    assert not rig.sealed_jobs
    rig.wait(1)
    assert len(rig.sealed_jobs) == 1


def test_a_deliver_within_grace_of_a_requeue_is_never_written_as_lost(rig):
    rig.send(event("work.checkout"), event("work.requeue", 9))
    rig.wait(GRACE - 1)
    rig.send(event("work.deliver", 8))
    rig.wait(1)
    assert [(attempt.status, attempt.revision) for attempt in rig.sealed_attempts] == [("finished", 1)]


def test_a_job_is_sealed_at_once_when_its_count_of_distinct_events_is_met(rig):
    checkout, deliver = ran()
    rig.send(event("job.end", events=4), checkout, checkout, event("work.alive"), event("work.alive"))
    rig.send(checkout | {"version": 1})
    assert not rig.sealed_jobs
    rig.send(deliver)
    assert (len(rig.sealed_jobs), len(rig.sealed_attempts), rig.changelog) == (1, 1, {})


def test_a_count_that_is_never_met_only_costs_the_grace(rig):
    rig.send(*ran(), event("job.end", events=9))
    rig.wait(GRACE)
    assert len(rig.sealed_jobs) == 1


def test_repeats_for_a_sealed_job_publish_nothing_and_leave_nothing_behind(rig):
    events = [*ran(), event("job.end", events=3)]
    rig.send(*events)
    rig.checkpoints.clear()
    rig.send(*events)
    assert not any(part for checkpoint in rig.checkpoints for part in checkpoint)
    assert rig.partition.unknown_jobs([rig.parsed(events[0])]) == ["j"]


def test_a_correction_reopens_a_sealed_job_under_its_next_revision(rig):
    rig.send(*ran(0, 5), event("job.end", 5))
    rig.wait(GRACE)
    rig.send(event("work.deliver", 5, version=1, exit_status=1))
    rig.wait(GRACE)
    for records in (rig.sealed_jobs, rig.sealed_attempts, rig.published("work-perf")):
        assert [(record.revision, record.status) for record in records] == [(1, "finished"), (2, "failed")]
    assert [rig.counters["jobs"][state] for state in ("finished", "failed")] == [0, 1]


def test_news_that_changes_no_record_makes_no_revision(rig):
    rig.send(*ran(0, 5), event("job.end", 5))
    rig.wait(GRACE)
    rig.send(event("work.alive", 2))
    rig.wait(GRACE)
    assert (len(rig.sealed_jobs), len(rig.sealed_attempts), len(rig.published("job-perf"))) == (1, 1, 1)


def test_more_work_tombstones_a_provisional_end_and_its_revisions_go_on(rig):
    rig.send(*ran(0, 5))
    rig.wait(JOB_IDLE)
    rig.send(event("work.checkout", 6, attempt=2))
    rig.wait(10 * JOB_IDLE)
    assert (rig.counters["jobs"]["running"], len(rig.sealed_jobs)) == (1, 1)
    rig.send(event("work.deliver", 9, attempt=2))
    for topic in ("work-perf", "task-perf", "job-perf"):
        assert [row and row.revision for row in rig.published(topic)] == [1, None, 2]


def test_the_record_of_a_workunit_without_attempts_is_withdrawn_if_it_ran_after_all(rig):
    rig.send(event("work.queued"), event("job.end", 9))
    rig.wait(GRACE)
    assert [(record.attempt, record.status) for record in rig.sealed_attempts] == [(None, "canceled")]
    assert not rig.published("accounting")
    rig.send(*ran(1, 5))
    assert rig.journal("withdrawn") == [("j", "0", 0, None, 0)]


def test_an_outage_counts_towards_no_wait(rig):
    rig.send(*ran(), event("work.checkout", job="beating", heartbeat=10))
    rig.wait(GRACE - 1)
    rig.outage(10 * JOB_IDLE)
    assert (rig.sealed_attempts, rig.counters["cores"]["busy"]) == ([], 1)
    rig.wait(1)
    assert (len(rig.sealed_attempts), rig.counters["cores"]["busy"]) == (1, 0)


def test_the_end_of_the_input_seals_what_has_ended_and_leaves_the_rest_open(rig):
    rig.send(*ran(job="ended"), event("job.submit", job="queued"), event("work.checkout", job="running"))
    rig.send(event("work.checkout", job="beating", heartbeat=10), event("work.checkout", -99, heartbeat=10))
    rig.end_input()
    assert {job.job: job.status for job in rig.sealed_jobs} == {"ended": "finished", "j": "failed"}
    assert [rig.counters["jobs"][state] for state in ("queued", "running")] == [1, 2]
    rig.send(event("work.deliver", job="running"))
    assert len(rig.sealed_attempts) == 2


def test_timers_that_fall_due_together_are_spread_over_checkpoints(monkeypatch):
    monkeypatch.setattr(jobs, "MAX_FIRED", 10)
    rig = Rig()
    rig.send(*(event("work.deliver", job=f"j{number}") for number in range(50)))
    rig.end_input()
    assert len(rig.sealed_jobs) == len(rig.sealed_attempts) == 50
    assert max(len(checkpoint.journal.attempts) for checkpoint in rig.checkpoints) <= 10


def test_three_silent_heartbeats_lose_an_attempt_as_of_its_last_sign_of_life(rig):
    rig.send(event("work.checkout", heartbeat=10, cores=4))
    rig.wait(20)
    rig.send(event("work.alive", 20))
    rig.wait(29)
    rig.send(event("work.alive", 20), event("work.alive", 10))
    assert rig.counters["cores"]["busy"] == 4
    rig.wait(1)
    assert [(row.status, row.end) for row in rig.published("work-perf")] == [("failed", T0 + 20)]
    assert rig.window(0, 60).mean["cores"]["busy"] == pytest.approx(4 / 3)


def test_a_lost_attempt_that_speaks_again_is_withdrawn_and_then_billed_once(rig):
    rig.send(event("work.checkout", heartbeat=10))
    rig.wait(30)
    rig.wait(JOB_IDLE)
    rig.send(event("work.alive", 930))
    assert (rig.journal("withdrawn"), rig.table("job-perf")) == ([("j", "0", 0, 1, 0)], {})
    assert rig.counters["cores"]["busy"] == 1
    rig.send(event("work.deliver", 931))
    rig.wait(GRACE)
    assert [(a.revision, a.status, a.wallclock) for a in rig.sealed_attempts] == [
        (1, "lost", None),
        (2, "finished", 931),
    ]


@pytest.mark.parametrize(("age", "state"), [(930, "running"), (931, "failed")])
def test_a_sign_of_life_may_come_from_a_clock_15_minutes_slow_and_is_history_beyond_that(rig, age, state):
    rig.send(event("work.checkout", -age, heartbeat=10))
    assert rig.counters["work"][state] == 1


def test_an_attempt_without_a_heartbeat_runs_however_long(rig):
    rig.send(event("work.checkout", -(10**8)))
    rig.wait(10**8)
    assert rig.counters["work"]["running"] == 1


def test_an_attempts_heartbeats_take_bounded_room_and_old_repeats_are_not_counted(rig):
    beats = [event("work.alive", second) for second in range(500)]
    rig.send(event("work.checkout"), event("job.end", 600, events=503), *beats)
    rig.send(*beats)
    assert not rig.sealed_jobs
    assert sum(map(len, rig.changelog.values())) < 1500
    rig.send(event("work.deliver", 600))
    assert len(rig.sealed_jobs) == 1


def test_the_first_attempt_is_of_a_bag_while_more_workunits_are_expected(rig):
    rig.send(event("task.ready", totalwork=2), *ran())
    rig.wait(GRACE)
    rig.send(event("job.end"))
    rig.wait(GRACE)
    assert [attempt.bag for attempt in rig.sealed_attempts] == [True, False]


def test_heartbeats_held_up_by_a_long_outage_lose_no_attempt(rig):
    rig.send(event("work.checkout", heartbeat=60))
    rig.outage(3600)
    for at in range(60, 3601, 60):
        rig.send(event("work.alive", at))
    assert not rig.published("work-perf")
