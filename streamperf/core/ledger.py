"""Counters as additive steps in event time. A corrected fact takes its old steps back and adds new ones."""

from collections import defaultdict

from streamperf.core.state import Hold, Life
from streamperf.model.counters import ALLOCATION, MICRO, Delta

_MINUTE = 60 * MICRO
_STAGES = ("configuring", "queued", "running")

# Steps are summed by minute, as [net change, sum of each step times its time in microseconds, entries].
Cells = defaultdict[int, list[int]]


def _cells() -> Cells:
    return defaultdict(lambda: [0, 0, 0])


class Ledger:
    def __init__(self) -> None:
        self._series: defaultdict[str, Cells] = defaultdict(_cells)
        # The times of moves from one state to another, by group, old state, new state and sign.
        self._moves: defaultdict[tuple[str, str | None, str | None, int], list[float]] = defaultdict(list)

    def change_life(self, group: str, old: Life, new: Life) -> None:
        """Move one job, task or workunit from its old course through the states to its new one."""
        same = 0
        while same < 3 and old[same] == new[same]:
            same += 1
        if old[same:4].count(None) < 4 - same:
            self._walk(group, old, same, -1)
        self._walk(group, new, same, 1)

    def change_hold(self, old: Hold | None, new: Hold | None) -> None:
        """Move the cores of one attempt."""
        if old is not None and new is not None and old[1] is None and (old[0], new[1], *old[2:]) == new:
            assert new[1] is not None
            self._step_cores(new[1], -new[2], new[3], 0)
            return
        for hold, sign in ((old, -1), (new, 1)):
            if hold is not None:
                start, end, cores, pool = hold
                self._step_cores(start, sign * cores, pool, sign)
                if end is not None:
                    self._step_cores(end, -sign * cores, pool, 0)

    def step(self, series: str, time: float, amount: int, entries: int = 0) -> None:
        micros = int(time * MICRO)
        cell = self._series[series][micros // _MINUTE]
        cell[0] += amount
        cell[1] += amount * micros
        cell[2] += entries

    def drain(self) -> list[Delta]:
        """The deltas since the last call."""
        for (group, left, entered, sign), times in self._moves.items():
            for minute, count, micros in _by_minute(times):
                cell = self._series[f"{group}.{entered}"][minute]
                cell[0] += sign * count
                cell[1] += sign * micros
                cell[2] += sign * count
                if left is not None:
                    cell = self._series[f"{group}.{left}"][minute]
                    cell[0] -= sign * count
                    cell[1] -= sign * micros
        deltas = []
        for series, cells in self._series.items():
            for minute, (net, moment, entries) in cells.items():
                if net or moment or entries:
                    seconds, micros = divmod(net * (minute + 1) * _MINUTE - moment, MICRO)
                    deltas.append((minute * 60, series, net, seconds, micros, entries))
        self._moves.clear()
        self._series.clear()
        return deltas

    def _walk(self, group: str, life: Life, first: int, sign: int) -> None:
        left, latest = None, 0.0
        for stage in range(4):
            time: float | None = life[stage]  # type: ignore[assignment]
            if time is not None:
                # Skewed clocks: a state that would begin before the previous one begins with it.
                if time > latest:
                    latest = time
                entered = _STAGES[stage] if stage < 3 else life[4]
                if stage >= first:
                    self._moves[group, left, entered, sign].append(latest)
                left = entered

    def _step_cores(self, time: float, cores: int, pool: str | None, entries: int) -> None:
        self.step("cores.busy", time, cores)
        if pool:
            self.step(ALLOCATION + pool, time, cores, entries)


def _by_minute(times: list[float]) -> list[tuple[int, int, int]]:
    """Each minute, how many of the times fall in it, and their sum in microseconds."""
    minutes: defaultdict[int, list[int]] = defaultdict(list)
    for time in times:
        micros = int(time * MICRO)
        minutes[micros // _MINUTE].append(micros)
    return [(minute, len(all_micros), sum(all_micros)) for minute, all_micros in minutes.items()]
