"""Following the counters or the closed windows for a reader who wants a line at a time."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import BrokerUnreachable
from streamperf.model.codec import decode_record
from streamperf.model.records import Window
from streamperf.query.collectors import read_collectors
from streamperf.query.counters import LatestCounters, LiveCounters
from streamperf.query.feed import RETRY_SECONDS, Feed, NoSuchCluster, keep_reading, open_feed
from streamperf.settings import Settings

Say = Callable[[str], None]

REMIND_SECONDS = 30.0
# Records come about a second apart. One that is this early still makes its line.
_SLACK = 0.15
# An hour of revisions, with their transaction markers.
_WINDOWS_BACK = 128


class _Notices:
    """Says what is wrong when that changes, and now and then while it lasts."""

    def __init__(self, say: Say) -> None:
        self._say = say
        # By subject, its state and when that was last said. The counters have no name.
        self._said: dict[str | None, tuple[str, float]] = {}

    def update(self, latest: LatestCounters) -> None:
        freshness = latest.freshness()
        self._tell(None, freshness.state, str(freshness))
        if freshness.state != "disconnected":
            for collector in latest.collectors.rows(time.time()):
                self._tell(collector.source, collector.state, f"{collector.state}: {collector.message}")

    def _tell(self, subject: str | None, state: str, message: str) -> None:
        before, said_at = self._said.get(subject, ("live", 0.0))
        if state != before or time.monotonic() > said_at + REMIND_SECONDS:
            self._said[subject] = state, time.monotonic()
            if state != "live":
                self._say(message)


async def tail_counters(
    settings: Settings, show: Callable[[LiveCounters], None], say: Say, interval: float, count: int | None
) -> None:
    """Show the present values at once, and then the first that come after each `interval`.

    Stale values are not shown twice, and each interval that passes without a line counts as one.
    """
    latest = LatestCounters()
    give_up_at = time.monotonic() + settings.connect_timeout

    def on_failure(error: StreamperfError) -> None:
        # A cluster that is just starting gets a moment, and one that has been seen gets for ever.
        starting = isinstance(error, NoSuchCluster) and time.monotonic() < give_up_at
        if not (starting or (latest.record and isinstance(error, BrokerUnreachable | NoSuchCluster))):
            raise error
        latest.fail(error)

    async def read(feed: Feed) -> None:
        # So that the first line has them too.
        latest.collectors.reports = (await read_collectors(settings)).reports
        await latest.read(feed)

    reading = asyncio.create_task(keep_reading(settings, "counters", read, on_failure))
    polling = asyncio.create_task(
        keep_reading(settings, "collectors", latest.collectors.read, lambda error: None)
    )
    showing = asyncio.create_task(
        _show_counters(latest, show, say, interval, count, settings.connect_timeout)
    )
    done, pending = await asyncio.wait([reading, polling, showing], return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.wait(pending or done)
    done.pop().result()


async def _show_counters(
    latest: LatestCounters,
    show: Callable[[LiveCounters], None],
    say: Say,
    interval: float,
    count: int | None,
    patience: float,
) -> None:
    notices = _Notices(say)
    started = due = time.monotonic()
    await latest.changed(3 * patience)
    shown: LiveCounters | None = None
    lines = 0
    while True:
        present, now = latest.present(), time.monotonic()
        if present is None:
            if count and now > started + 3 * patience:
                raise StreamperfError(latest.freshness().message)
        elif now >= due - _SLACK and ((news := _is_news(present, shown)) or present.stale):
            if news:
                show(shown := present)
            lines += 1
            due = (due if now - due < 2 * _SLACK else now) + interval
        notices.update(latest)
        if lines == count:
            return
        await latest.changed(1.0)


def _is_news(present: LiveCounters, shown: LiveCounters | None) -> bool:
    if shown is None:
        return True
    if present.stale:
        return (present.as_of, present.value) != (shown.as_of, shown.value)
    return present.time != shown.time


async def tail_windows(
    settings: Settings, show: Callable[[Window], None], say: Say, count: int | None
) -> None:
    """Show the latest closed window at once, and then each that closes or is revised."""
    newest, lines, lost = None, 0, False
    while True:
        try:
            async with open_feed(settings, "windows") as feed:
                lost = False
                async for window in _windows(feed, newest, say):
                    show(window)
                    newest, lines = max(newest or 0, window.start), lines + 1
                    if lines == count:
                        return
        except BrokerUnreachable as error:
            if not lines:
                raise
            if not lost:
                say(f"disconnected: {error}")
            lost = True
            await asyncio.sleep(RETRY_SECONDS)


async def _windows(feed: Feed, seen: int | None, say: Say) -> AsyncIterator[Window]:
    """The kept windows after `seen`, or else the last one, and then the new ones."""
    kept: dict[int, Window] = {}
    async for _, records in feed.backlog(last=_WINDOWS_BACK):
        kept |= {window.start: window for window in (decode_record(r.value, Window) for r in records)}
    if not kept:
        say("waiting: no window has closed yet. One closes each minute while a worker runs.")
    for start in sorted(kept)[-1:] if seen is None else sorted(start for start in kept if start > seen):
        yield kept[start]
    async for _, records in feed.news():
        for record in records:
            yield decode_record(record.value, Window)
