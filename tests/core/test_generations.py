"""One id over the years: repeats, reuse and retraction."""

from itertools import chain
from random import Random

import pytest

from tests.core.rig import GRACE, JOB_IDLE, REMEMBER, T0, Rig, event, ran

LONG_AGO = -100 * REMEMBER


def job(at, length=10, **fields):
    return [event("job.submit", at), *ran(at, at + length, **fields), event("job.end", at + length)]


def billed(rig):
    return sorted((a.generation, a.wallclock, a.revision) for a in rig.sealed_attempts)


def test_a_repeat_is_recognised_for_ever(rig):
    rig.send(*job(0))
    for _ in range(2):
        rig.wait(1000 * REMEMBER)
        rig.send(*job(0))
    assert (billed(rig), rig.counters["jobs"]["total"]) == ([(0, 10, 1)], 1)


def test_a_deliver_that_is_years_late_is_billed_to_its_owner(rig):
    rig.send(event("work.checkout", heartbeat=10, attrs={"owner": "ana"}))
    for _ in range(2):
        rig.wait(1000 * REMEMBER)
    rig.send(event("work.deliver", 500))
    rig.wait(GRACE)
    assert (rig.sealed_attempts[-1].owner, rig.sealed_attempts[-1].wallclock) == ("ana", 500)


@pytest.mark.parametrize(("gap", "jobs"), [(REMEMBER, 1), (REMEMBER + 1, 2)])
def test_an_events_own_time_decides_whether_it_starts_another_job(rig, gap, jobs):
    rig.send(*job(LONG_AGO))
    rig.wait(GRACE)
    rig.send(event("work.checkout", LONG_AGO + 10 + gap, attempt=2))
    assert rig.counters["jobs"]["total"] == jobs


@pytest.mark.parametrize("pause", [None, 0, JOB_IDLE])
@pytest.mark.parametrize("part", [slice(None), slice(1, 3)])
def test_each_use_of_an_id_is_billed_once_however_soon_it_follows_and_however_often(rig, pause, part):
    uses = [job(LONG_AGO + 2 * REMEMBER * use, 10 + use)[part] for use in range(3)]
    for batch in [[*chain(*uses)]] * 2 if pause is None else [*uses, *reversed(uses)]:
        rig.send(*batch)
        rig.wait(pause or 0)
    rig.end_input()
    assert (billed(rig), rig.refusals, rig.changelog) == ([(0, 10, 1), (1, 11, 1), (2, 12, 1)], [], {})
    assert [(row.generation, row.resp) for row in rig.table("job-perf").values()] == [(2, 12)]


def test_a_correction_reaches_an_earlier_job_and_leaves_the_tables_to_the_latest(rig):
    for at in (LONG_AGO, 0):
        rig.send(*job(at))
        rig.wait(GRACE)
    rig.send(event("work.deliver", LONG_AGO + 7, version=1))
    rig.wait(GRACE)
    assert billed(rig) == [(0, 7, 2), (0, 10, 1), (1, 10, 1)]
    assert rig.table("work-perf")["j", "0", 0].end == T0 + 10


def test_a_retraction_erases_every_job_with_the_id_and_its_repeat_does_nothing(rig):
    rig.send(*job(LONG_AGO, attrs={"pool": "p", "queue": "q"}), *job(-60, rank=3))
    rig.wait(GRACE)
    rig.send(event("job.retract"))
    assert not any(rig.table(topic) for topic in ("work-perf", "task-perf", "job-perf", "accounting"))
    assert (rig.journal("retracted"), rig.changelog, rig.history()) == (["j"], {}, {})
    rig.send(*job(LONG_AGO), *job(-60), event("job.retract"))
    rig.wait(GRACE)
    rig.send(event("job.retract"))
    assert (rig.journal("retracted"), rig.counters["jobs"]["finished"]) == (["j"], 2)
    assert rig.table("job-perf")["j",].revision == 1


def test_a_wide_open_job_is_retracted_with_its_timers_and_entries(rig):
    rig.send(*(event("work.checkout", rank=rank, heartbeat=10, attrs={"req_time": 5}) for rank in range(99)))
    rig.send(event("job.retract"), event("job.submit", tasks=["x"]))
    rig.wait(JOB_IDLE)
    assert (len(rig.changelog), rig.sealed_attempts, rig.messages("alerts")) == (1, [], [])


@pytest.mark.parametrize("orphan", ["work.alive", "job.release", "work.measure", "work.suspend"])
def test_an_orphan_leaves_the_state_and_still_joins_its_job(rig, orphan):
    rig.send(event(orphan, 5))
    rig.wait(JOB_IDLE)
    assert (rig.changelog, rig.sealed_jobs) == ({}, [])
    rig.send(*ran(0, 9), event("job.end", 9, events=4))
    assert len(rig.sealed_jobs) == 1


@pytest.mark.parametrize("seed", range(5))
def test_what_is_stored_restates_the_history_through_reuse_and_retraction(seed):
    random, rig = Random(seed), Rig(restarting=seed % 2)
    events = [
        one for use in range(4) for rank in (0, 1) for one in job(LONG_AGO + 2 * REMEMBER * use, rank=rank)
    ]
    for _ in range(40):
        start = random.randrange(len(events))
        batch = [*events[start : start + random.randint(1, 12)], event("job.retract", random.randrange(20))]
        rig.send(*(one for one in random.sample(batch, len(batch)) if one in events or random.random() < 0.2))
        rig.wait(random.choice((0, GRACE, JOB_IDLE)))
        assert rig.history(rig.restated()) == rig.history()
