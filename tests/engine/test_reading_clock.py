import pytest

from streamperf.core.timers import Clock
from streamperf.engine.reading_clock import OUTAGE, ReadingClock


def reading_after(steps, topics=("events",)):
    """The clock after each (arrival, now) of `events`, in seconds from the start."""
    clock = Clock(arrival=1000.0)
    moving = ReadingClock(clock, topics, now=0.0)
    for arrival, now in steps:
        moving.advance("events", 1000.0 + arrival, now)
    return clock.reading


def test_it_keeps_time_while_the_partition_is_read():
    assert reading_after((n / 2, n / 2) for n in range(1, 121)) == pytest.approx(60)


def test_an_outage_does_not_count():
    assert reading_after([(1, 1), (600, 600), (601, 601)]) == pytest.approx(2)


def test_a_backlog_counts_no_faster_than_it_is_read():
    assert reading_after((n, 600 + n / 100) for n in range(1, 601)) <= 6 + OUTAGE


def test_slow_reading_counts_no_faster_than_the_records_arrived():
    assert reading_after((n / 100, n) for n in range(1, 601)) == pytest.approx(6)


def test_it_waits_for_every_topic():
    assert reading_after([(1, 1), (2, 2)], topics=("events", "nodes")) == 0
