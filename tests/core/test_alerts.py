import pytest

from tests.core.rig import GRACE, JOB_IDLE, T0, event, ran


def told(rig):
    return [(alert.kind, alert.rank) for alert in rig.published("alerts")]


def test_a_failure_is_told_once_even_if_its_retry_has_started(rig):
    events = [
        event("job.submit", attrs={"owner": "ana", "name": "align"}),
        event("work.checkout", client_id="n3"),
        event("work.deliver", exit_status=137),
        event("work.checkout", attempt=2),
    ]
    rig.send(*events)
    rig.send(event("work.deliver", attempt=2), event("job.end"))
    rig.wait(GRACE)
    rig.send(*events, event("work.deliver", exit_status=1, version=1))
    ((key, _),), (alert,) = rig.messages("alerts"), rig.published("alerts")
    assert (key, alert.kind, alert.attempt, alert.time) == (b"j", "failed", 1, T0)
    assert (alert.owner, alert.name, alert.host, alert.reason) == ("ana", "align", "n3", "exit status 137")


def test_a_silent_attempt_is_told_as_lost(rig):
    rig.send(event("work.checkout", heartbeat=7200))
    rig.wait(3 * 7200)
    rig.wait(1)
    rig.wait(JOB_IDLE)
    assert [(a.kind, a.reason) for a in rig.published("alerts")] == [("lost", "missed three heartbeats")]


@pytest.mark.parametrize(("sequel", "expected"), [([event("work.deliver")], []), ([], [("lost", 0)])])
def test_a_deliver_just_behind_the_servers_word_raises_nothing(rig, sequel, expected):
    rig.send(event("work.checkout"), event("work.done"))
    rig.wait(0.5)
    rig.send(*sequel)
    rig.wait(0.5)
    assert told(rig) == expected


def test_a_loss_is_told_when_its_job_is_sealed_at_once(rig):
    rig.send(event("work.checkout"), event("job.end", events=2))
    assert told(rig) == [("lost", 0)]


def test_an_attempt_is_overdue_once_it_has_run_for_the_time_that_it_asked_for(rig):
    rig.send(event("job.submit", attrs={"req_time": 100}), event("work.checkout"), *ran(0, 0, rank=1))
    rig.send(event("work.suspend", 10), event("work.resume", 30))
    rig.wait(119)
    assert not told(rig)
    for _ in range(2):
        rig.wait(1)
        assert told(rig) == [("overdue", 0)]


@pytest.mark.parametrize(("age", "wait"), [(3646, 1), (0, 70)])
def test_a_workunit_that_runs_far_longer_than_its_peers_is_a_straggler(rig, age, wait):
    rig.send(event("work.checkout", -age, rank=9))
    for rank in range(5):
        rig.send(*ran(-age - 10, -age, rank=rank))
    rig.wait(wait - 0.5)
    assert not told(rig)
    rig.wait(1)
    rig.send(event("work.alive", rank=9))
    rig.wait(1000)
    assert told(rig) == [("straggler", 9)]


def test_a_backfill_raises_nothing(rig):
    old = -30 * 86_400
    rig.send(event("work.checkout", old, attrs={"req_time": 1}), event("node.status", old, reachable=False))
    rig.send(
        event("work.deliver", old, rank=1, exit_status=1), event("work.checkout", old, rank=2, heartbeat=1)
    )
    rig.send(*(one for rank in range(3, 9) for one in ran(old, old + 1, rank=rank)))
    rig.wait(JOB_IDLE)
    assert not told(rig)


def test_an_array_that_fails_whole_is_told_in_a_few_alerts_and_anew_after_a_quiet_hour(rig):
    rig.send(*(event("work.deliver", rank=rank, exit_status=1) for rank in range(1500)))
    rig.wait(3600)
    rig.send(event("work.deliver", 3600, attempt=2, exit_status=1))
    assert [alert.count for alert in rig.published("alerts")] == [*range(1, 11), 100, 1000, 1]


def test_a_node_is_told_of_once_each_time_that_it_becomes_unreachable(rig):
    rig.send(event("node.status", heartbeat=10))
    rig.wait(30)
    rig.send(event("node.status", 30, reachable=False))
    rig.send(event("node.status", 31))
    rig.send(event("node.status", 32, reachable=False))
    assert [(a.kind, a.node, a.time - T0) for a in rig.published("alerts")] == [
        ("unreachable", "n", 30),
        ("unreachable", "n", 32),
    ]
