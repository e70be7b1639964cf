"""The states of one node, or the weights of one pool, in event time."""

from bisect import bisect_right
from operator import attrgetter
from typing import Any

from msgspec import Struct

from streamperf.core.conflicts import arbitrate, is_repeat
from streamperf.core.steps import CounterSteps
from streamperf.model.counters import MICRO, WEIGHT
from streamperf.model.events import NodeState, NodeStatus, PoolWeight
from streamperf.model.intake import Refusal
from streamperf.model.limits import SILENT_HEARTBEATS

# Once twice this many equal reports have come in order, the older half is folded into one run.
UNFOLDED = 16

_first = attrgetter("first")


class NodeReport(Struct, array_like=True, frozen=True, gc=False, tag="n"):
    version: int
    state: NodeState
    cores: int
    reachable: bool
    heartbeat: float | None


class PoolReport(Struct, array_like=True, frozen=True, gc=False, tag="p"):
    version: int
    weight: float


class Run(Struct, array_like=True, gc=False):
    """`count` equal reports from `first` to `last`, taken to be evenly spaced, with no silence between them."""

    first: float
    last: float
    count: int
    # None for a span that is no longer remembered.
    report: NodeReport | PoolReport | None
    # On the partition's clock.
    heard_at: int

    def time_of(self, beat: int) -> float:
        gaps = self.count - 1
        return self.last if beat == gaps else self.first + beat * (self.last - self.first) / gaps

    def part(self, start: int, stop: int) -> "Run":
        return Run(self.time_of(start), self.time_of(stop - 1), stop - start, self.report, self.heard_at)

    def silent_from(self) -> float | None:
        report = self.report
        if isinstance(report, NodeReport) and report.heartbeat and report.state != "removed":
            return self.last + SILENT_HEARTBEATS * report.heartbeat
        return None


class Timeline(Struct, array_like=True, gc=False):
    """Stored as an array in the changelog. A new field goes last, with a default."""

    name: str
    runs: list[Run] = []
    # Whether the last report's heartbeats have stopped, and when they will have, on the partition's clock.
    silent: bool = False
    silent_at: float = 0.0
    streak: int = 0
    overruled: list[NodeStatus | PoolWeight] | None = None

    def add(self, event: NodeStatus | PoolWeight, now: float, steps: CounterSteps) -> Refusal | None:
        run = Run(event.time, event.time, 1, _report(event), int(now))
        at = bisect_right(self.runs, event.time, key=_first)
        before = self.runs[at - 1] if at else None
        if before is not None and before.report is None:
            return None
        if before is not None and event.time <= before.last:
            if before.report == run.report:
                return None
            at = self._split(at - 1, event.time)
            if self.runs[at - 1].first == event.time:
                return self._contest(at - 1, event, steps)

        in_order = at == len(self.runs)
        if at:
            self._count(at - 1, -1, steps)
        self.runs.insert(at, run)
        self.silent &= not in_order
        if at:
            self._count(at - 1, 1, steps)
        self._count(at, 1, steps)

        if in_order and before is not None and _continues(before, run):
            run.report = before.report
            self.streak += 1
            self._fold()
        else:
            self.streak = 0
        return None

    def set_silent(self, silent: bool, steps: CounterSteps) -> None:
        if silent != self.silent:
            self._count(len(self.runs) - 1, -1, steps)
            self.silent = silent
            self._count(len(self.runs) - 1, 1, steps)

    def forget(self, horizon: float) -> None:
        """Let go of the oldest runs, if they were heard before `horizon`. Their counts stand."""
        while (
            len(self.runs) > self.streak + 2 and max(self.runs[0].heard_at, self.runs[1].heard_at) < horizon
        ):
            self.runs[0].report = None
            del self.runs[1]

    def _fold(self) -> None:
        if self.streak >= 2 * UNFOLDED:
            head, *folded = self.runs[-self.streak - 1 : -UNFOLDED]
            head.last, head.heard_at = folded[-1].last, folded[-1].heard_at
            head.count += len(folded)
            del self.runs[-self.streak : -UNFOLDED]
            self.streak = UNFOLDED

    def _split(self, index: int, time: float) -> int:
        """Give the last report at or before `time` a run of its own, and return the index after it."""
        run = self.runs[index]
        beat = bisect_right(range(run.count), time, key=run.time_of) - 1
        spans = [(0, beat), (beat, beat + 1), (beat + 1, run.count)]
        self.runs[index : index + 1] = [run.part(start, stop) for start, stop in spans if start < stop]
        self.streak = 0
        return index + (2 if beat else 1)

    def _contest(self, index: int, event: NodeStatus | PoolWeight, steps: CounterSteps) -> Refusal | None:
        run = self.runs[index]
        incumbent = self._event(run)
        if is_repeat(self, incumbent, event):
            return None
        winner, refusal = arbitrate(self, incumbent, event)
        self._count(index, -1, steps)
        run.report = _report(winner)
        self.silent &= winner is incumbent or index < len(self.runs) - 1
        self._count(index, 1, steps)
        return refusal

    def _event(self, run: Run) -> NodeStatus | PoolWeight:
        assert run.report is not None
        fields: dict[str, Any] = {name: getattr(run.report, name) for name in run.report.__struct_fields__}
        if isinstance(run.report, NodeReport):
            return NodeStatus(time=run.first, node=self.name, **fields)
        return PoolWeight(time=run.first, pool=self.name, **fields)

    def _count(self, index: int, sign: int, steps: CounterSteps) -> None:
        """Add to the counters, or take back, one run's share: from its first report until the next run."""
        run, report = self.runs[index], self.runs[index].report
        end = self.runs[index + 1].first if index + 1 < len(self.runs) else None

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
            cores = "cores.offline" if report.state == "offline" else "cores.online"
            span(cores, report.cores, run.first, end if lost is None else lost)
            if lost is not None:
                span("nodes.unreachable", 1, lost, end)
                span("cores.unreachable", report.cores, lost, end)


def _report(event: NodeStatus | PoolWeight) -> NodeReport | PoolReport:
    if isinstance(event, NodeStatus):
        return NodeReport(event.version, event.state, event.cores, event.reachable, event.heartbeat)
    return PoolReport(event.version, event.weight)


def _continues(before: Run, run: Run) -> bool:
    silent_from = before.silent_from()
    return before.report == run.report and (silent_from is None or run.first <= silent_from)
