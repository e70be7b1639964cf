"""The nodes and pools of one partition, and the timers that notice a node's silence."""

from collections.abc import Iterator, Mapping

import msgspec

from streamperf.core.jobstore import Changes
from streamperf.core.steps import CounterSteps
from streamperf.core.timeline import NodeReport, Timeline
from streamperf.core.timers import Clock, Timers
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import NodeStatus, PoolWeight
from streamperf.model.intake import Refusal

# "node" or "pool", and its name.
Key = tuple[str, str]

decode_timeline = msgspec.msgpack.Decoder(Timeline).decode


def read_timelines(entries: Mapping[bytes, bytes]) -> Iterator[tuple[Key, Timeline]]:
    """Each node and pool in a partition's changelog."""
    for key, value in entries.items():
        path = msgspec.msgpack.decode(key)
        if path[0] in ("node", "pool"):
            yield (path[0], path[1]), decode_timeline(value)


class Fleet:
    def __init__(self, remember: float, clock: Clock, steps: CounterSteps) -> None:
        self._remember = remember
        self._clock = clock
        self._steps = steps
        self._timelines: dict[Key, Timeline] = {}
        self._timers: Timers[Key] = Timers()
        # Those with news, and the time and report that were their latest before it.
        self._news: dict[Key, object] = {}

    def restore(self, entries: Mapping[bytes, bytes]) -> None:
        for key, timeline in read_timelines(entries):
            self._timelines[key] = timeline
            self._schedule(key, timeline)

    def apply(self, event: NodeStatus | PoolWeight) -> Refusal | None:
        key = ("node", event.node) if isinstance(event, NodeStatus) else ("pool", event.pool)
        timeline = self._timelines.get(key)
        if timeline is None:
            timeline = self._timelines[key] = Timeline(key[1])
        self._news.setdefault(key, _latest(timeline))
        return timeline.add(event, self._clock.reading, self._steps)

    def expedite(self) -> None:
        for key, timeline in self._timelines.items():
            silent_from = timeline.runs[-1].silent_from()
            if silent_from is not None and silent_from < self._clock.arrival and not timeline.silent:
                timeline.silent_at = 0.0
                self._news[key] = _latest(timeline)

    def is_due(self) -> bool:
        return bool(self._news) or self._timers.is_due(self._clock.reading)

    def checkpoint(self, changes: Changes) -> None:
        now = self._clock.reading
        for key, former in self._news.items():
            timeline = self._timelines[key]
            silent_from = timeline.runs[-1].silent_from()
            if silent_from is not None and former != _latest(timeline):
                # Reports held up by an outage are late through no fault of the node's, so they take no time away.
                due = max(timeline.silent_at, now + silent_from - self._clock.arrival)
                timeline.silent_at = min(
                    due, now + silent_from - min(timeline.runs[-1].last, self._clock.arrival)
                )
            timeline.forget(now - self._remember)
            self._schedule(key, timeline)
        while (fired := self._timers.pop_due(now)) is not None:
            self._news[fired] = None
            if _is_removed(self._timelines[fired]):
                del self._timelines[fired]
            else:
                self._timelines[fired].set_silent(True, self._steps)
        for key in self._news:
            kept = self._timelines.get(key)
            changes[encode_msgpack(key)] = None if kept is None else encode_msgpack(kept)
        self._news.clear()

    def _schedule(self, key: Key, timeline: Timeline) -> None:
        latest = timeline.runs[-1]
        if _is_removed(timeline):
            self._timers.set(key, latest.heard_at + 1 + self._remember)
        elif latest.silent_from() is not None and not timeline.silent:
            self._timers.set(key, timeline.silent_at)
        else:
            self._timers.cancel(key)


def _latest(timeline: Timeline) -> object:
    return (timeline.runs[-1].last, timeline.runs[-1].report) if timeline.runs else None


def _is_removed(timeline: Timeline) -> bool:
    report = timeline.runs[-1].report
    return isinstance(report, NodeReport) and report.state == "removed"
