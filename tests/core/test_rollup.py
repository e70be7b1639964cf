import pytest
from msgspec.structs import replace

from streamperf.core.rollup import (
    REVISABLE,
    SENT_AT_UPGRADE,
    WORKER_PATIENCE,
    Rollup,
    Share,
    Shares,
    condense,
)
from streamperf.model.codec import decode_record, encode_msgpack
from streamperf.model.counters import Delta
from streamperf.model.limits import MAX_INT, MAX_NAME_BYTES, MAX_VALUE_BYTES
from tests.core.rig import T0


def share(*deltas, partition=0, as_of=T0, events=0):
    return Share(partition, f"worker-{partition}", as_of, as_of, 0, events, {}, 0, condense(deltas, as_of))


def queued(at):
    return Delta(T0 + at // 60 * 60, "jobs.queued", 1, 60 - at % 60, 0, 1)


def close(rollup, at):
    windows = rollup.close_windows(T0 + at)
    return [(window.start - T0, window.revision, window.value["jobs"]["queued"]) for window in windows]


@pytest.fixture
def rollup():
    """One that has published the minute before T0."""
    rollup = Rollup()
    assert close(rollup, 0) == [(-60, 1, 0)]
    return rollup


def test_every_minute_is_published_once_when_it_has_ended(rollup):
    rollup.add(share(queued(15)))
    assert close(rollup, 59) == []
    assert close(rollup, 180) == [(0, 1, 1), (60, 1, 1), (120, 1, 1)]
    assert close(rollup, 181) == close(rollup, 100) == []


def test_a_window_sums_the_partitions(rollup):
    rollup.add(share(queued(15)))
    rollup.add(share(queued(30), partition=1))
    (window,) = rollup.close_windows(T0 + 60)
    assert [part["jobs"]["queued"] for part in (window.value, window.mean, window.entered)] == [2, 1.25, 2]


def test_a_late_event_revises_just_the_windows_that_it_changes_also_after_a_takeover(rollup):
    close(rollup, 180)
    rollup.add(share(queued(70)))
    rollup = decode_record(encode_msgpack(rollup), Rollup)
    assert close(rollup, 180) == [(60, 2, 1), (120, 2, 1)]


def test_a_backfill_revises_only_the_last_hour_and_takes_no_room(rollup):
    close(rollup, 2 * REVISABLE)
    backfill = share(*(queued(-60 * minute) for minute in range(1, 1001)), as_of=T0 + 2 * REVISABLE)
    assert len(backfill.deltas) == 1
    rollup.add(backfill)
    assert close(rollup, 2 * REVISABLE) == [(at, 2, 1000) for at in range(REVISABLE - 60, 2 * REVISABLE, 60)]
    assert len(encode_msgpack(rollup)) < 2000


def test_a_new_pool_is_listed_in_the_windows_before_its_first_use(rollup):
    rollup.add(share(Delta(T0 + 60, "allocation:bio", 4, 240, 0, 1)))
    windows = rollup.close_windows(T0 + 120)
    assert [window.value["pools"]["bio"]["allocation"] for window in windows] == [0, 0, 4]


def test_the_present_counts_all_of_the_current_minute_and_no_later_one(rollup):
    rollup.add(share(queued(59), queued(60)))
    assert [rollup.present(T0 + at, 1, 0).value["jobs"]["queued"] for at in (-1, 0, 60)] == [0, 1, 2]


def test_as_of_is_the_slowest_partitions_and_0_until_all_have_reported(rollup):
    rollup.add(share(as_of=T0 + 9))
    assert rollup.as_of(2) == 0
    rollup.add(share(partition=1))
    present = rollup.present(T0 + WORKER_PATIENCE, 2, 0)
    assert (present.as_of, present.scheduler.workers) == (T0, 1)


def test_a_former_owners_stale_share_turns_nothing_back(rollup):
    rollup.add(share(events=9, as_of=T0 + 5))
    rollup.add(share(events=4, as_of=T0 + 6))
    assert (rollup.events(), rollup.as_of(1)) == (9, T0 + 5)


def test_the_largest_deltas_are_sent_in_parts_that_fit():
    whole = share(*[Delta(T0, "allocation:" + "p" * MAX_NAME_BYTES, *[MAX_INT] * 4)] * 2000)
    parts = whole.in_parts()
    assert [delta for part in parts for delta in part.deltas] == whole.deltas
    assert all(len(encode_msgpack(Shares(shares=[part]))) <= MAX_VALUE_BYTES for part in parts)


def test_a_missed_share_is_noticed_by_the_next_and_one_that_was_restated_is_passed_over(rollup):
    def counted(sent, *deltas):
        return replace(share(*deltas), sent=sent)

    first, second = replace(share(*[queued(1)] * 1000), sent=1000).in_parts()
    assert rollup.lacks_deltas_before(second) and not rollup.lacks_deltas_before(first)
    rollup.add(first)
    assert rollup.lacks_deltas_before(counted(1000)) and not rollup.lacks_deltas_before(second)
    for part in (second, counted(1000, queued(1)), counted(1001, queued(1))):
        rollup.add(part)
    assert rollup.present(T0 + 60, 1, 0).value["jobs"]["queued"] == 1001


def test_shares_that_were_not_counted_go_on_into_the_counted_ones_of_an_upgrade(rollup):
    upgraded = replace(share(queued(1)), sent=SENT_AT_UPGRADE + 1)
    assert rollup.lacks_deltas_before(upgraded)
    for part in (share(queued(1)), share(queued(1)), upgraded):
        assert not rollup.lacks_deltas_before(part)
        rollup.add(part)
    assert rollup.present(T0 + 60, 1, 0).value["jobs"]["queued"] == 3
