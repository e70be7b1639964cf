"""Moving a partition's clock, so that it counts only time in which the partition was being read."""

from collections.abc import Iterable

from streamperf.core.timers import Clock

# When both the arrivals and the reading skip more than this, the worker or the broker was away.
OUTAGE = 2.0


class ReadingClock:
    """The clock runs no faster than real time, nor than the arrival times of what has been read.

    The first keeps an outage from counting. The second keeps a backlog from doing so.
    """

    def __init__(self, clock: Clock, topics: Iterable[str], now: float) -> None:
        self._clock = clock
        self._read_until = dict.fromkeys(topics, clock.arrival)
        self._moved_at = now

    def rewind(self, arrival: float) -> None:
        """Undo what a wrong clock did, which would else stop this one until real time had caught up."""
        self._clock.arrival = arrival
        self._read_until = {topic: min(until, arrival) for topic, until in self._read_until.items()}

    def advance(self, topic: str, arrival: float, now: float) -> None:
        """Note that all of `topic` that arrived before `arrival` has been read. `now` is monotonic."""
        self._read_until[topic] = max(self._read_until[topic], arrival)
        reached = min(self._read_until.values())
        if reached > self._clock.arrival:
            # Real time not yet used is kept for a moment, since arrivals are learnt of in jumps.
            step = min(reached - self._clock.arrival, now - self._moved_at)
            self._clock.reading += step if step <= OUTAGE else 0.0
            self._clock.arrival = reached
            self._moved_at = max(self._moved_at + step, now - OUTAGE / 2) if step <= OUTAGE else now
