"""What a dry run or a retraction says that it would add or take away."""

from collections.abc import Sequence
from datetime import UTC, datetime

from streamperf.importing.runs import Run
from streamperf.model.events import BaseEvent, JobEvent, NodeStatus, WorkCheckout, WorkDeliver
from streamperf.text import counted


class Totals:
    def __init__(self) -> None:
        self.jobs: set[str] = set()
        self.nodes: set[str] = set()
        self._attempts: set[int] = set()
        self._halves: dict[int, WorkCheckout | WorkDeliver] = {}
        self._core_seconds = 0
        self._first, self._last = float("inf"), 0.0

    def add(self, events: Sequence[BaseEvent]) -> None:
        for event in events:
            if isinstance(event, JobEvent):
                self.jobs.add(event.job)
                self._first, self._last = min(self._first, event.time), max(self._last, event.time)
            elif isinstance(event, NodeStatus):
                self.nodes.add(event.node)
            if isinstance(event, WorkCheckout | WorkDeliver):
                self._pair(event)

    def _pair(self, event: WorkCheckout | WorkDeliver) -> None:
        key = hash((event.job, event.task, event.rank, event.attempt))
        if key in self._attempts:
            return
        other = self._halves.pop(key, event)
        checkout, deliver = (event, other) if isinstance(event, WorkCheckout) else (other, event)
        if isinstance(checkout, WorkCheckout) and isinstance(deliver, WorkDeliver):
            self._attempts.add(key)
            self._core_seconds += Run(checkout, deliver).seconds * (checkout.cores or 0)
        else:
            self._halves[key] = event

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
