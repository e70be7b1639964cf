"""What a dry run or a retraction says that it would add or take away."""

from collections.abc import Sequence
from datetime import UTC, datetime

from streamperf.importing.runs import runs_in
from streamperf.model.events import BaseEvent, JobEvent, NodeStatus
from streamperf.text import counted


class Totals:
    def __init__(self) -> None:
        self.jobs: set[str] = set()
        self.nodes: set[str] = set()
        self._attempts: set[int] = set()
        self._core_seconds = 0
        self._first, self._last = float("inf"), 0.0

    def add(self, events: Sequence[BaseEvent]) -> None:
        """An attempt counts once, and only if its checkout and its deliver come in one call."""
        for event in events:
            if isinstance(event, JobEvent):
                self.jobs.add(event.job)
                self._first, self._last = min(self._first, event.time), max(self._last, event.time)
            elif isinstance(event, NodeStatus):
                self.nodes.add(event.node)
        for run in runs_in(events):
            start = run.checkout
            if (key := hash((start.job, start.task, start.rank, start.attempt))) not in self._attempts:
                self._attempts.add(key)
                self._core_seconds += int(run.seconds + 0.5) * (start.cores or 0)

    def __str__(self) -> str:
        text = counted(len(self.jobs), "job")
        if self._attempts:
            text += f" with {counted(len(self._attempts), 'ended attempt')}"
            text += f" and {counted(self._core_seconds, 'core-second')}"
        if self._first <= self._last:
            text += f", from {_date(self._first)} to {_date(self._last)} UTC"
        return text + (f", and {counted(len(self.nodes), 'node')}" if self.nodes else "")


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M")
