"""The rules for attempts, each with figures worked out apart from the oracle."""

from itertools import permutations

import pytest

from streamperf.model.limits import MAX_ATTEMPT_SECONDS
from tests.core.rig import GRACE, T0, Rig, event, ran


def seconds(rig, group, key, until=7200):
    return pytest.approx(rig.window(0, until).mean[group][key] * until)


def test_a_suspended_attempt_is_running_and_holds_nothing(rig):
    held = {"cores": 4, "resources": {"gpu": 0.5}, "attrs": {"queue": "q", "pool": "p"}}
    rig.send(event("work.checkout", **held), event("work.suspend", 10), event("work.suspend", 12))
    assert rig.counters["queues"] == {"q": {"queued": 0, "running": 1, "cores": 0, "gpus": 0}}
    rig.send(event("work.resume", 40))
    assert rig.counters["queues"] == {"q": {"queued": 0, "running": 1, "cores": 4, "gpus": 0.5}}
    rig.send(event("work.deliver", 50, suspended=5))
    rig.wait(GRACE)
    assert (seconds(rig, "cores", "busy"), seconds(rig, "gpus", "busy")) == (80, 10)
    assert rig.sealed_attempts[0].suspended == ((T0 + 10, T0 + 40),)


def test_a_suspension_known_only_by_its_length_lies_in_the_middle(rig):
    rig.send(event("work.checkout", cores=4), event("work.deliver", 7200, suspended=5400))
    assert (seconds(rig, "cores", "busy"), seconds(rig, "cores", "busy", 3600)) == (7200, 3600)


def test_a_retry_waits_from_the_end_of_the_attempt_before(rig):
    rig.send(event("job.submit"), *ran(60, 600), event("work.requeue", 600))
    assert [rig.counters["work"][state] for state in ("queued", "running")] == [1, 0]
    rig.send(*ran(840, 900, attempt=2))
    rig.wait(GRACE)
    assert sorted(a.checkout - a.queued for a in rig.sealed_attempts) == [60, 240]
    assert (seconds(rig, "work", "queued"), seconds(rig, "jobs", "running")) == (300, 840)


def test_a_ready_tasks_unnamed_workunits_wait_until_it_ends(rig):
    rig.send(event("job.submit", attrs={"queue": "q"}), event("task.ready", totalwork=50))
    rig.send(event("work.checkout", 1, rank=7))
    assert (rig.counters["work"]["queued"], rig.counters["queues"]["q"]["queued"]) == (49, 49)
    rig.send(event("job.end", 9))
    assert (rig.counters["work"]["queued"], rig.counters["work"]["total"]) == (0, 1)


def test_an_open_job_ends_only_with_its_end(rig):
    rig.send(event("job.submit", open=True), *ran(1, 5))
    assert (rig.table("task-perf"), rig.counters["jobs"]["running"]) == ({}, 1)
    rig.send(event("job.end", 9))
    assert [row.end for topic in ("task-perf", "job-perf") for row in rig.published(topic)] == [
        T0 + 5,
        T0 + 9,
    ]


@pytest.mark.parametrize("sequel", [event("work.checkout", 3600, attempt=2, cores=0), event("job.end", 3600)])
def test_a_dead_attempt_stays_dead(rig, sequel):
    rig.send(event("work.checkout", cores=8, heartbeat=10), event("work.alive", 30))
    rig.wait(3600)
    rig.send(sequel)
    rig.wait(GRACE)
    assert [(a.status, a.end, a.revision) for a in rig.sealed_attempts] == [("lost", T0 + 30, 1)]
    assert seconds(rig, "cores", "busy") == 240


def test_measurements_add_to_the_attempt_that_ran_and_bill_nothing(rig):
    steps = [
        event(
            "work.measure",
            120 + step,
            step=step,
            usage={"ru_utime": 3, "ru_maxrss": 10 * step},
            time_data_in=2,
        )
        for step in (1, 2)
    ]
    rig.send(*steps, *steps, *ran(0, 50), event("work.checkout", 100, attempt=2))
    rig.send(event("work.deliver", 150, attempt=2, usage={"ru_utime": 1, "cpu": 7}), event("job.end", 150))
    rig.wait(GRACE)
    assert [(a.wallclock, a.time_data_in, a.usage) for a in rig.sealed_attempts] == [
        (50, 0, None),
        (50, 4, {"cpu": 7, "ru_maxrss": 20, "ru_utime": 6}),
    ]


def test_a_provisional_attempt_leaves_no_trace_but_its_suspension(rig):
    rig.send(event("work.checkout", attempt=9, provisional=True, heartbeat=10**4))
    rig.send(event("work.suspend", 20, attempt=9), event("work.resume", 30, attempt=9))
    rig.send(*ran(5, 60, attempt=3))
    rig.wait(10**5)
    assert [(a.attempt, a.suspended) for a in rig.sealed_attempts] == [(3, ((T0 + 20, T0 + 30),))]
    assert (seconds(rig, "cores", "busy"), rig.published("work-perf")[-1].attempts) == (45, 1)


def test_a_provisional_attempt_that_begins_as_the_one_before_ends_stands(rig):
    rig.send(*ran(0, 60), event("work.checkout", 60, attempt=2, provisional=True))
    assert rig.counters["cores"]["busy"] == 1


@pytest.mark.parametrize("wrong", [0, T0 / 1000])
def test_a_misdated_checkout_bills_nothing_and_loses_to_its_good_repeat(wrong):
    misdated, (checkout, deliver) = event("work.checkout", wrong - T0), ran(0, 60)
    for events, wallclock in (([misdated, deliver], None), ([misdated, checkout, deliver], 60)):
        for order in permutations(events):
            rig = Rig(restarting=True)
            for one in (*order, *order):
                rig.send(one)
                rig.wait(1000)
            assert rig.table("accounting")["j", "0", 0, 1].wallclock == wallclock
            assert (seconds(rig, "cores", "busy"), rig.window(-60, 0).mean["cores"]["busy"]) == (
                wallclock or 0,
                0,
            )
            assert rig.refusals
    assert f"may last {MAX_ATTEMPT_SECONDS:,} seconds" in Rig().refusals_of(misdated, deliver)[0]


def test_a_misdated_checkout_that_is_lost_held_nothing(rig):
    rig.send(event("work.checkout", -T0), event("job.end"))
    assert rig.window(-60, 0).mean["cores"]["busy"] == 0
