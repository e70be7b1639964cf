"""The nodes and pools of one partition: the pages of their histories, and the timers that notice a silence."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from streamperf.core import bounds
from streamperf.core.alerts import RECENT
from streamperf.core.keys import timeline_key
from streamperf.core.outputs import Outputs
from streamperf.core.steps import CounterSteps
from streamperf.core.timeline import NodeReport, Timeline
from streamperf.core.timers import Clock, Timers
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import FleetEvent, NodeRetract, PoolWeight
from streamperf.model.intake import Refusal
from streamperf.model.records import RECORD_VERSION, Alert

# "node" or "pool", and its name.
Key = tuple[str, str]

decode_timeline = msgspec.msgpack.Decoder(Timeline).decode


def read_timelines(entries: Mapping[bytes, bytes]) -> Iterator[tuple[Key, Timeline]]:
    """The last page of each node and pool in a partition's changelog."""
    for key, value in entries.items():
        path = msgspec.msgpack.decode(key)
        if path[0] in ("node", "pool"):
            timeline = decode_timeline(value)
            if starts := entries.get(_starts_key((path[0], path[1]))):
                timeline.starts = tuple(msgspec.msgpack.decode(starts))
            yield (path[0], path[1]), timeline


class Fleet:
    """Before `apply`, `revive` what is `missing`, until nothing is."""

    def __init__(self, remember: float, clock: Clock, steps: CounterSteps, outputs: Outputs) -> None:
        self._remember = remember
        self._clock = clock
        self._steps = steps
        self._outputs = outputs
        self._timelines: dict[Key, Timeline] = {}
        # The closed pages that were fetched since the last checkpoint, by their starts, and how the archive has them.
        self._pages: dict[tuple[Key, float], tuple[Timeline, bytes]] = {}
        self._timers: Timers[Key] = Timers()
        # Those with news, and the time and report that were their latest before it.
        self._news: dict[Key, object] = {}
        # The starts that the changelog has for each.
        self._stored_starts: dict[Key, tuple[float, ...]] = {}

    def restore(self, entries: Mapping[bytes, bytes]) -> None:
        for key, timeline in read_timelines(entries):
            self._timelines[key], self._stored_starts[key] = timeline, timeline.starts
            self._schedule(key, timeline)

    def missing(self, events: Iterable[FleetEvent]) -> dict[str, tuple[Key, float | None]]:
        """The pages that the events need and that are not held, by their keys in the archive."""
        places: set[tuple[Key, float | None]] = set()
        for event in events:
            timeline = self._timelines.get(key := _key_of(event))
            if timeline is None:
                places.add((key, None))
            elif timeline.starts:
                if type(event) is NodeRetract:
                    places.update((key, start) for start in timeline.starts[:-1])
                elif event.time < timeline.starts[-1]:
                    places.add((key, timeline.starts[bisect_right(timeline.starts, event.time) - 1]))
        return {
            timeline_key(*key, start): (key, start)
            for key, start in places
            if (key, start) not in self._pages
        }

    def revive(self, key: Key, start: float | None, archived: bytes | None) -> None:
        page = Timeline(key[1]) if archived is None else decode_timeline(archived)
        if start is not None:
            self._pages[key, start] = page, archived or b""
            return
        self._timelines[key] = page
        self._news[key] = _latest(page)
        if page.runs:  # it is in one place at a time, so that a restatement counts it once
            self._outputs.archive[timeline_key(*key)] = encode_msgpack(Timeline(key[1]))

    def apply(self, event: FleetEvent) -> Refusal | None:
        page = self._timelines[key := _key_of(event)]
        self._news.setdefault(key, _latest(page))
        if isinstance(event, NodeRetract):
            return self._retract(key, page, event)
        if page.starts and event.time < page.starts[-1]:
            page, _ = self._pages[key, page.starts[bisect_right(page.starts, event.time) - 1]]
        return page.add(event, self._clock.reading, self._steps)

    def expedite(self) -> None:
        for key, timeline in self._timelines.items():
            silent_from = timeline.runs[-1].silent_from() if timeline.runs else None
            if silent_from is not None and silent_from < self._clock.arrival and not timeline.silent:
                timeline.silent_at = 0.0
                self._news[key] = _latest(timeline)

    def is_due(self) -> bool:
        return bool(self._news) or self._timers.is_due(self._clock.reading)

    def checkpoint(self) -> None:
        now = self._clock.reading
        for (key, start), (page, archived) in self._pages.items():
            self._shelve(key, start, [*page.close_pages(), page], archived)
        self._pages.clear()
        for key, former in self._news.items():
            timeline = self._timelines[key]
            silent_from = timeline.runs[-1].silent_from() if timeline.runs else None
            if silent_from is not None and former != _latest(timeline):
                # Reports held up by an outage are late through no fault of the node's, so they take no time away.
                due = max(timeline.silent_at, now + silent_from - self._clock.arrival)
                timeline.silent_at = min(
                    due, now + silent_from - min(timeline.runs[-1].last, self._clock.arrival)
                )
            if closed := timeline.close_pages():
                timeline.starts = timeline.starts or (0.0,)
                self._shelve(key, timeline.starts[-1], closed, b"")
                timeline.starts += (timeline.runs[0].first,)
            self._schedule(key, timeline)
        while (fired := self._timers.pop_due(now)) is not None:
            self._news[fired] = None
            if _is_gone(self._timelines[fired]):
                self._outputs.archive[timeline_key(*fired)] = encode_msgpack(self._timelines.pop(fired))
            else:
                self._timelines[fired].set_silent(True, self._steps)
        for key in self._news:
            self._save(key)
        self._news.clear()

    def _retract(self, key: Key, timeline: Timeline, event: NodeRetract) -> Refusal | None:
        if event.time in timeline.retractions:
            return None
        if refusal := bounds.too_repeated(len(timeline.retractions), "a node", "retractions", event):
            return refusal
        for start in timeline.starts[:-1]:
            page, archived = self._pages[key, start]
            page.count(-1, self._steps)
            self._pages[key, start] = Timeline(key[1]), archived
        timeline.count(-1, self._steps)
        self._timelines[key] = Timeline(key[1], retractions=(*timeline.retractions, event.time))
        self._news[key] = None
        return None

    def _shelve(self, key: Key, start: float, pages: list[Timeline], archived: bytes) -> None:
        """Archive the pages that have become of the one at `start`."""
        starts = [page.runs[0].first for page in pages[1:]]
        for own_start, page in zip([start, *starts], pages, strict=True):
            if (encoded := encode_msgpack(page)) != archived:
                self._outputs.archive[timeline_key(*key, own_start)] = encoded
        if starts:
            timeline = self._timelines[key]
            timeline.starts = tuple(sorted((*timeline.starts, *starts)))

    def _save(self, key: Key) -> None:
        """The starts of its pages have an entry of their own, since they grow for ever and seldom change."""
        changes, timeline = self._outputs.changes, self._timelines.get(key)
        starts = timeline.starts if timeline else ()
        if starts is not self._stored_starts.pop(key, ()):
            changes[_starts_key(key)] = encode_msgpack(starts) if starts else None
        if timeline is None:
            changes[encode_msgpack(key)] = None
        else:
            self._stored_starts[key] = starts
            self._alert(timeline)
            changes[encode_msgpack(key)] = encode_msgpack(replace(timeline, starts=()))

    def _alert(self, timeline: Timeline) -> None:
        latest, since = timeline.runs[-1], None
        if isinstance(latest.report, NodeReport) and latest.report.state != "removed":
            since = (
                latest.last
                if not latest.report.reachable
                else latest.silent_from()
                if timeline.silent
                else None
            )
        if since is None:
            timeline.alerted = False
        elif not timeline.alerted and since > self._clock.arrival - RECENT:
            timeline.alerted, name = True, timeline.name
            reason = "is reported not to respond" if since == latest.last else "missed three heartbeats"
            self._outputs.alert(
                name,
                Alert(v=RECORD_VERSION, time=since, kind="unreachable", node=name, host=name, reason=reason),
            )

    def _schedule(self, key: Key, timeline: Timeline) -> None:
        if not timeline.runs:
            self._timers.set(key, 0.0)
        elif _is_gone(timeline):
            self._timers.set(key, timeline.runs[-1].heard_at + 1 + self._remember)
        elif timeline.runs[-1].silent_from() is not None and not timeline.silent:
            self._timers.set(key, timeline.silent_at)
        else:
            self._timers.cancel(key)


def _key_of(event: FleetEvent) -> Key:
    return ("pool", event.pool) if isinstance(event, PoolWeight) else ("node", event.node)


def _starts_key(key: Key) -> bytes:
    return encode_msgpack(("pages", *key))


def _latest(timeline: Timeline) -> object:
    return (timeline.runs[-1].last, timeline.runs[-1].report) if timeline.runs else None


def _is_gone(timeline: Timeline) -> bool:
    """Whether the node was removed or retracted."""
    report = timeline.runs[-1].report if timeline.runs else None
    return report is None or (isinstance(report, NodeReport) and report.state == "removed")
