"""Counters as additive steps in event time. A corrected fact takes its old steps back and adds new ones."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from math import floor

from streamperf.core.state import Hold, Life
from streamperf.model.counters import ALLOCATION, MICRO, Delta

_MINUTE = 60 * MICRO

# What a step does to one series: by how much it changes it, and how many entries it counts.
Effect = tuple[str, int, int]


class CounterSteps:
    """Steps of one kind are only listed by their times, and summed together once per checkpoint."""

    def __init__(self) -> None:
        # By group, old state, new state, and whether added (1) or taken back (-1).
        self._moves: defaultdict[tuple[str, str | None, str | None, int], list[float]] = defaultdict(list)
        # By pool, change in cores, and change in the number of attempts that have used the pool.
        self._holds: defaultdict[tuple[str | None, int, int], list[float]] = defaultdict(list)
        self._steps: defaultdict[Effect, list[float]] = defaultdict(list)

    def change_life(self, group: str, old: Life, new: Life) -> None:
        """Move one job, task or workunit from its old way through the states to its new one."""
        configured, queued, start, end, _ = old
        if end is None and configured is None and new.configured is None:
            # The usual case: it has only gone further, so there is nothing to take back.
            if start is None and queued is None:
                return self._walk(group, new, 0, 1)
            if queued == new.queued and (start is None or start == new.start):
                return self._walk(group, new, 2 if start is None else 3, 1)
        self._walk(group, old, 0, -1)
        return self._walk(group, new, 0, 1)

    def change_hold(self, old: Hold | None, new: Hold) -> None:
        """Move the cores of one attempt."""
        if old is None or old != Hold(new.start, None, new.cores, new.pool):
            self._holds[new.pool, new.cores, 1].append(new.start)
            if old is not None:
                self._holds[old.pool, -old.cores, -1].append(old.start)
                if old.end is not None:
                    self._holds[old.pool, old.cores, 0].append(old.end)
        if new.end is not None:
            self._holds[new.pool, -new.cores, 0].append(new.end)

    def step(self, series: str, time: float, amount: int, entries: int = 0) -> None:
        self._steps[series, amount, entries].append(time)

    def drain(self) -> list[Delta]:
        """The deltas since the last call."""
        # By minute and series: the net change, each change times its time in microseconds, and the entries.
        cells: dict[tuple[int, str], tuple[int, int, int]] = {}
        for effects, times in self._kinds():
            for minute, count, micros in _by_minute(times):
                for series, amount, entries in effects:
                    net, moment, entered = cells.get((minute, series), (0, 0, 0))
                    net, moment = net + amount * count, moment + amount * micros
                    cells[minute, series] = net, moment, entered + entries * count
        self._moves.clear()
        self._holds.clear()
        self._steps.clear()
        return [
            Delta(minute * 60, series, net, *divmod(net * (minute + 1) * _MINUTE - moment, MICRO), entered)
            for (minute, series), (net, moment, entered) in cells.items()
            if net or moment or entered
        ]

    def _kinds(self) -> Iterator[tuple[list[Effect], list[float]]]:
        for (group, left, entered, sign), times in self._moves.items():
            leaving = [(f"{group}.{left}", -sign, 0)] if left else []
            yield [(f"{group}.{entered}", sign, sign), *leaving], times
        for (pool, cores, uses), times in self._holds.items():
            yield [("cores.busy", cores, 0), *([(ALLOCATION + pool, cores, uses)] if pool else [])], times
        for effect, times in self._steps.items():
            yield [effect], times

    def _walk(self, group: str, life: Life, first: int, sign: int) -> None:
        """List the moves of a life from its stage `first` on.

        With skewed clocks, a state that would begin before the previous one begins with it.
        """
        configured, queued, start, end, status = life
        left: str | None = None
        latest = 0.0
        if configured is not None:
            self._moves[group, left, "configuring", sign].append(configured)
            left, latest = "configuring", configured
        if queued is not None:
            latest = queued if queued > latest else latest
            if first <= 1:
                self._moves[group, left, "queued", sign].append(latest)
            left = "queued"
        if start is not None:
            latest = start if start > latest else latest
            if first <= 2:
                self._moves[group, left, "running", sign].append(latest)
            left = "running"
        if end is not None:
            self._moves[group, left, status, sign].append(end if end > latest else latest)


def _by_minute(times: list[float]) -> Iterator[tuple[int, int, int]]:
    """Each minute, how many of the times fall in it, and their sum in microseconds."""
    times.sort()
    micros = [floor(time * 1e6) for time in times]
    start = 0
    while start < len(micros):
        minute = micros[start] // _MINUTE
        stop = bisect_left(micros, (minute + 1) * _MINUTE, start)
        yield minute, stop - start, sum(micros[start:stop])
        start = stop
