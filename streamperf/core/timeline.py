"""The states of one node, or the weights of one pool, in event time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from struct import Struct as Layout
from typing import Any

from msgspec import Struct

from streamperf.core.conflicts import arbitrate, is_repeat
from streamperf.core.steps import CounterSteps
from streamperf.model.counters import GPU_PARTS, MICRO, WEIGHT
from streamperf.model.events import NodeState, NodeStatus, PoolWeight
from streamperf.model.intake import Refusal
from streamperf.model.limits import SILENT_HEARTBEATS

# A page is closed at this weight, once that leaves the next this much. A time weighs 1, and a run 4 more.
PAGE_WEIGHT, KEPT_WEIGHT, _RUN_WEIGHT = 256, 32, 4

_TIME = Layout("<d")
_first = attrgetter("first")


class NodeReport(Struct, array_like=True, frozen=True, gc=False, tag="n"):
    version: int
    state: NodeState
    cores: int
    reachable: bool
    heartbeat: float | None
    resources: dict[str, float] | None = None


class PoolReport(Struct, array_like=True, frozen=True, gc=False, tag="p"):
    version: int
    weight: float


class Run(Struct, array_like=True, gc=False):
    """`count` equal reports from `first` to `last`, with no silence between them."""

    first: float
    last: float
    count: int
    # None for a span that version 1 forgot.
    report: NodeReport | PoolReport | None
    # On the partition's clock.
    heard_at: int
    # Each report's time, if there are several. Version 1 kept none, so its runs are taken as evenly spaced.
    times: bytes = b""

    @property
    def is_exact(self) -> bool:
        return self.count == 1 or bool(self.times)

    def time_of(self, beat: int) -> float:
        if self.times:
            return float(_TIME.unpack_from(self.times, beat * _TIME.size)[0])
        gaps = self.count - 1
        return self.last if beat == gaps else self.first + beat * (self.last - self.first) / gaps

    def insert(self, time: float) -> None:
        """Add a report of the run's kind, dated after its first. The run must be exact."""
        beat = self.count if time > self.last else bisect_left(range(self.count), time, key=self.time_of)
        if beat == self.count or self.time_of(beat) != time:
            times, at = self.times or _TIME.pack(self.first), beat * _TIME.size
            self.times = times[:at] + _TIME.pack(time) + times[at:]
            self.last, self.count = max(self.last, time), self.count + 1

    def part(self, start: int, stop: int) -> "Run":
        times = self.times[start * _TIME.size : stop * _TIME.size] if stop - start > 1 else b""
        return Run(
            self.time_of(start), self.time_of(stop - 1), stop - start, self.report, self.heard_at, times
        )

    def silent_from(self) -> float | None:
        report = self.report
        if isinstance(report, NodeReport) and report.heartbeat and report.state != "removed":
            return self.last + SILENT_HEARTBEATS * report.heartbeat
        return None


class Timeline(Struct, array_like=True, gc=False):
    """One page of reports. The last is in the changelog, and the closed ones are in the archive.

    It is stored as an array, under the rules in `state.py`.
    """

    name: str
    runs: list[Run] = []
    # Whether the last report's heartbeats have stopped, and when they will have, on the partition's clock.
    silent: bool = False
    silent_at: float = 0.0
    # Unused, but stored by version 1.
    streak: int = 0
    overruled: list[NodeStatus | PoolWeight] | None = None
    # Of a closed page: where the next one starts.
    until: float | None = None
    # Of the last page: whether an alert has told that it is unreachable, and the times of its retractions.
    alerted: bool = False
    retractions: tuple[float, ...] = ()
    # Of the last page too: where each page starts, if there are several. The first does at 0.
    starts: tuple[float, ...] = ()

    def add(self, event: NodeStatus | PoolWeight, now: float, steps: CounterSteps) -> Refusal | None:
        time, report = event.time, _report(event)
        at = bisect_right(self.runs, time, key=_first)
        if at:
            before = self.runs[at - 1]
            if before.report is None:
                return None
            if time <= before.last:
                if before.report == report:
                    if before.is_exact:
                        before.insert(time)
                    return None
                at = self._split(at - 1, time)
                if self.runs[at - 1].first == time:
                    return self._contest(at - 1, event, steps)
            elif before.report == report and before.is_exact and time <= (before.silent_from() or time):
                self._extend(at - 1, time, steps)
                return None
            self._count(at - 1, -1, steps)
        self.silent &= at < len(self.runs)
        self.runs.insert(at, Run(time, time, 1, report, int(now)))
        if at:
            self._count(at - 1, 1, steps)
        self._count(at, 1, steps)
        return None

    def set_silent(self, silent: bool, steps: CounterSteps) -> None:
        if silent != self.silent:
            self._count(len(self.runs) - 1, -1, steps)
            self.silent = silent
            self._count(len(self.runs) - 1, 1, steps)

    def count(self, sign: int, steps: CounterSteps) -> None:
        """Add to the counters (1), or take back (-1), the whole page."""
        for index in range(len(self.runs)):
            self._count(index, sign, steps)

    def close_pages(self) -> list["Timeline"]:
        """Cut full pages off the front. That changes no counter."""
        left = sum(map(_weight, self.runs))
        if left < PAGE_WEIGHT + KEPT_WEIGHT:
            return []
        pages, weight = [Timeline(self.name)], 0
        for run in chain.from_iterable(map(_in_pieces, self.runs)):
            if weight >= PAGE_WEIGHT and left - weight >= KEPT_WEIGHT:
                pages[-1].until, left, weight = run.first, left - weight, 0
                pages.append(Timeline(self.name))
            pages[-1].runs.append(run)
            weight += _weight(run)
        if len(pages) > 1:
            for event in self.overruled or ():
                page = next(page for page in pages if page.until is None or event.time < page.until)
                page.overruled = [*(page.overruled or ()), event]
            self.runs, self.overruled = pages[-1].runs, pages[-1].overruled
        return pages[:-1]

    def events(self) -> Iterator[NodeStatus | PoolWeight]:
        for run in self.runs:
            if run.report is not None:
                yield from (self._event(run, run.time_of(beat)) for beat in range(run.count))

    def _extend(self, index: int, time: float, steps: CounterSteps) -> None:
        is_last = index == len(self.runs) - 1
        if is_last and self.until is None and not self.silent:  # a heartbeat on time changes no counter
            self.runs[index].insert(time)
            return
        self._count(index, -1, steps)
        self.runs[index].insert(time)
        self.silent &= not is_last
        self._count(index, 1, steps)

    def _split(self, index: int, time: float) -> int:
        """Give the last report at or before `time` a run of its own, and return the index after it."""
        run = self.runs[index]
        beat = bisect_right(range(run.count), time, key=run.time_of) - 1
        spans = [(0, beat), (beat, beat + 1), (beat + 1, run.count)]
        self.runs[index : index + 1] = [run.part(start, stop) for start, stop in spans if start < stop]
        return index + (2 if beat else 1)

    def _contest(self, index: int, event: NodeStatus | PoolWeight, steps: CounterSteps) -> Refusal | None:
        run = self.runs[index]
        incumbent = self._event(run, run.first)
        if is_repeat(self, incumbent, event):
            return None
        winner, refusal = arbitrate(self, incumbent, event)
        self._count(index, -1, steps)
        run.report = _report(winner)
        self.silent &= winner is incumbent or index < len(self.runs) - 1
        self._count(index, 1, steps)
        return refusal

    def _event(self, run: Run, time: float) -> NodeStatus | PoolWeight:
        assert run.report is not None
        fields: dict[str, Any] = {name: getattr(run.report, name) for name in run.report.__struct_fields__}
        if isinstance(run.report, NodeReport):
            return NodeStatus(time=time, node=self.name, **fields)
        return PoolWeight(time=time, pool=self.name, **fields)

    def _count(self, index: int, sign: int, steps: CounterSteps) -> None:
        """Add to the counters, or take back, one run's share: from its first report until the next run."""
        run, report = self.runs[index], self.runs[index].report
        end = self.runs[index + 1].first if index + 1 < len(self.runs) else self.until

        def span(series: str, amount: int, start: float, stop: float | None, entries: int = 0) -> None:
            steps.step(series, start, sign * amount, sign * entries)
            if stop is not None:
                steps.step(series, stop, -sign * amount)

        if isinstance(report, PoolReport):
            span(WEIGHT + self.name, round(report.weight * MICRO), run.first, end, entries=1)
        elif report is not None and report.state != "removed":
            lost = run.silent_from() if report.reachable else run.first
            if report.reachable and lost is not None and (not self.silent if end is None else lost >= end):
                lost = None
            span(f"nodes.{report.state}", 1, run.first, end)
            if lost is not None:
                span("nodes.unreachable", 1, lost, end)
            state = "offline" if report.state == "offline" else "online"
            gpus = round((report.resources or {}).get("gpu", 0) * GPU_PARTS)
            for group, amount in (("cores", report.cores), ("gpus", gpus)):
                if amount:
                    span(f"{group}.{state}", amount, run.first, end if lost is None else lost)
                    if lost is not None:
                        span(f"{group}.unreachable", amount, lost, end)


def _report(event: NodeStatus | PoolWeight) -> NodeReport | PoolReport:
    if isinstance(event, NodeStatus):
        return NodeReport(
            event.version, event.state, event.cores, event.reachable, event.heartbeat, event.resources
        )
    return PoolReport(event.version, event.weight)


def _weight(run: Run) -> int:
    return _RUN_WEIGHT + len(run.times) // _TIME.size


def _in_pieces(run: Run) -> list[Run]:
    """A run of n reports as runs that a page's edge can fall between."""
    size = PAGE_WEIGHT - _RUN_WEIGHT
    if not run.times or run.count <= size:
        return [run]
    return [run.part(start, min(start + size, run.count)) for start in range(0, run.count, size)]
