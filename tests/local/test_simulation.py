from collections import Counter, defaultdict

import pytest

from streamperf.local.simulation import CORES_PER_NODE, DYING_NODE, simulate
from streamperf.model import events
from streamperf.model.intake import check_event

START = 1_700_000_000.0
END = START + 900
DEATH = START + 600


@pytest.fixture(scope="module", params=[0, 1, 2])
def stream(request):
    return list(simulate(START, END, seed=request.param, node_dies=DEATH))


def only(kind, stream):
    return [event for event in stream if isinstance(event, kind)]


def test_the_seed_decides_the_events():
    first, again, other = (list(simulate(START, START + 60, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_events_are_valid_and_in_order(stream):
    assert [check_event(event, END) for event in stream] == stream
    times = [START, *(event.time for event in stream), END]
    assert times == sorted(times)


def test_a_jobs_end_counts_its_events(stream):
    counts = Counter(event.job for event in only(events.JobEvent, stream))
    ends = only(events.JobEnd, stream)
    assert {end.status for end in ends} == {"finished", "failed", "canceled"}
    assert all(end.events == counts[end.job] for end in ends)


def test_no_node_is_overfilled_and_the_dead_one_loses_its_work(stream):
    running = defaultdict(dict)
    lost = 0
    for event in only(events.AttemptEvent, stream):
        attempt = (event.job, event.task, event.rank, event.attempt)
        if isinstance(event, events.WorkCheckout):
            running[event.client_id][attempt] = event.cores
            assert sum(running[event.client_id].values()) <= CORES_PER_NODE
            assert event.client_id != DYING_NODE or event.time <= DEATH
            continue
        for node, attempts in running.items():
            if attempts.pop(attempt, None) and isinstance(event, events.WorkRequeue):
                assert (node, event.time) == (DYING_NODE, DEATH)
                lost += 1
    assert lost
    assert not running[DYING_NODE]


def test_there_are_stages_retries_and_two_pools(stream):
    submits = only(events.JobSubmit, stream)
    assert max(len(submit.tasks) for submit in submits) == 4
    assert {submit.attrs["pool"] for submit in submits} == {w.pool for w in only(events.PoolWeight, stream)}
    assert any(checkout.attempt > 1 for checkout in only(events.WorkCheckout, stream))
