from random import Random

import msgspec
import pytest

from tests.core.rig import REMEMBER, T0, Rig, event
from tests.oracle.books import Books
from tests.oracle.check import agree
from tests.oracle.streams import batches, disordered


def status(at=0, **fields):
    return event("node.status", at, **fields)


def unreachable(rig):
    return rig.counters["nodes"]["unreachable"]


def test_a_node_is_unreachable_from_three_heartbeats_after_its_status_until_its_next(rig):
    rig.send(status(heartbeat=10))
    rig.wait(29)
    rig.send(status(heartbeat=10))
    assert not unreachable(rig)
    rig.wait(1)
    assert (rig.counters["nodes"]["online"], rig.counters["cores"]["unreachable"]) == (1, 8)
    rig.wait(15)
    rig.send(status(45, heartbeat=10))
    assert (unreachable(rig), rig.window(0, 60).mean["nodes"]["unreachable"]) == (0, 0.25)


def test_reports_held_up_by_an_outage_make_no_node_unreachable(rig):
    rig.send(status(heartbeat=10))
    rig.outage(600)
    for at in range(10, 601, 10):
        rig.send(status(at, heartbeat=10))
        assert not unreachable(rig)
    assert rig.window(0, 600).mean["nodes"]["unreachable"] == 0


def test_a_backfilled_last_status_is_silent_at_once_and_an_earlier_one_does_not_revive_it(rig):
    rig.send(status(-600, heartbeat=10))
    assert unreachable(rig)
    rig.send(status(-700, heartbeat=10))
    assert unreachable(rig)


def test_the_end_of_the_input_silences_only_nodes_that_are_overdue(rig):
    rig.send(status(heartbeat=10))
    rig.outage(600)
    rig.send(status(600, node="fresh", heartbeat=10))
    rig.end_input()
    assert unreachable(rig) == 1


def test_steady_heartbeats_take_bounded_room_and_their_repeats_change_nothing(rig):
    beats = [status(at + at % 7 / 10, heartbeat=10) for at in range(-30_000, 1, 10)]
    rig.send(*beats)
    assert sum(map(len, rig.changelog.values())) < 3000
    rig.checkpoints.clear()
    rig.send(*beats)
    assert (rig.journal("deltas"), rig.refusals) == ([], [])


def test_a_late_status_among_folded_heartbeats_lasts_until_the_next_of_them(rig):
    rig.send(*(status(at, heartbeat=10) for at in range(-6000, 1, 10)))
    rig.send(status(-2996, state="offline"))
    assert rig.window(-3000, -2940).mean["nodes"]["offline"] == pytest.approx(6 / 60)
    assert rig.counters["nodes"]["online"] == 1


def test_a_folded_heartbeat_can_be_corrected(rig):
    rig.send(*(status(at, heartbeat=10) for at in range(-6000, 1, 10)))
    rig.send(status(-3000, cores=14, version=1))
    assert (rig.window(-3000, -2940).mean["cores"]["online"], rig.refusals) == (9, [])


def test_a_removed_node_counts_nowhere_and_leaves_the_state_after_remember(rig):
    rig.send(status(), status(1, state="removed", heartbeat=1))
    rig.wait(REMEMBER)
    assert rig.changelog
    rig.wait(1)
    assert not rig.changelog
    assert not any(rig.counters["nodes"].values())


def test_weights_are_exact_to_a_millionth(rig):
    weights = {"a": 0.1, "b": 0.2, "c": 0.3, "tiny": 4e-7}
    rig.send(status(cores=6), *(event("pool.weight", pool=p, weight=w) for p, w in weights.items()))
    assert [pool["guarantee"] for pool in rig.counters["pools"].values()] == [1, 2, 3, 0]


def test_a_pool_that_only_a_corrected_event_named_is_not_listed(rig):
    rig.send(event("work.checkout", attrs={"pool": "typo"}))
    rig.send(event("work.checkout", attrs={"pool": "bio"}, version=1))
    assert rig.counters["pools"] == {"bio": {"allocation": 1, "guarantee": 0}}


def test_a_shortened_heartbeat_applies_at_once(rig):
    rig.send(status(heartbeat=3600))
    rig.wait(1)
    rig.send(status(1, heartbeat=10))
    rig.wait(30)
    assert unreachable(rig)


@pytest.mark.parametrize("seed", range(6))
def test_a_long_history_gives_the_same_counters_in_any_order_and_restates_them(seed):
    random = Random(seed)
    kinds = [random.choice(({}, {"heartbeat": 3}))] * random.choice((1, 50)) + [{"state": "offline"}]
    events = [status(-random.randrange(3000_000) / 1000, **random.choice(kinds)) for _ in range(1000)]
    expected = Books(events, T0 + 10).history.window(T0 - 3000, T0)
    for order in (sorted(events, key=lambda e: -e["time"]), disordered(random, events)):
        rig = Rig(restarting=seed % 2)
        for batch in batches(random, order, 300):
            rig.send(*batch)
        rig.wait(10)
        agree(expected, msgspec.to_builtins(rig.window(-3000, 0)), "window")
        assert len(rig.archive) > 2 and rig.history(rig.restated()) == rig.history()


def test_a_flapping_node_rewrites_only_its_last_page(rig):
    flaps = [status(at, state=("online", "offline")[at % 2]) for at in range(-5000, 1)]
    rig.send(*flaps[:-1])
    rig.send(flaps[-1])
    checkpoint = rig.checkpoints[-1]
    assert sum(map(len, (*checkpoint.changes.values(), *checkpoint.archive.values()))) < 3000


def test_a_removed_node_is_known_for_ever(rig):
    history = [status(-120), status(-60, state="removed")]
    rig.send(*history)
    rig.wait(REMEMBER + 1)
    before = rig.history()
    rig.send(*history)
    assert rig.history() == rig.history(rig.restated()) == before


def test_a_retraction_erases_a_nodes_whole_history_and_its_repeat_does_nothing(rig):
    history = [status(at, cores=-at, resources={"gpu": 2}) for at in range(-500, 0)]
    retract = {"type": "node.retract", "time": T0, "node": "n"}
    rig.send(*history)
    before = rig.history()
    rig.send(retract)
    assert (rig.history(), rig.history(rig.restated()), rig.changelog) == ({}, {}, {})
    rig.send(*history, retract)
    assert rig.history() == rig.history(rig.restated()) == before
    rig.send(retract | {"time": T0 + 1}, *history)
    assert rig.history() == rig.history(rig.restated()) == before
