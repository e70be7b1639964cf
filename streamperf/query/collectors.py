"""Whether each collected source is still heard from."""

from collections.abc import Iterable
from typing import Literal

from aiokafka import ConsumerRecord
from msgspec import Struct
from msgspec.structs import replace

from streamperf.model.codec import decode_record
from streamperf.model.collectors import REPORT_VERSION, CollectorReport
from streamperf.query.feed import Feed, NoSuchCluster, open_feed
from streamperf.settings import Settings
from streamperf.units import duration

MISSED_POLLS = 3
# A busy login node may hold a collector up for this long.
_SLACK_SECONDS = 10.0
# A piece of a backfill takes longer than a poll.
_BACKFILL_SECONDS = 300.0


class CollectorRow(Struct, kw_only=True):
    """One source. `age` is the seconds since its last good poll; `message` says what is wrong, and what to do."""

    source: str
    scheduler: str
    host: str
    state: Literal["live", "backfilling", "failing", "stale"]
    age: float
    interval: float
    stale_after: float
    message: str
    notes: list[str]


class Collectors:
    def __init__(self) -> None:
        self.reports: dict[bytes, CollectorReport] = {}
        # Whether rows repeat the scheduler's own words, which may name anyone's job.
        self.quoting = True

    async def read_backlog(self, feed: Feed) -> None:
        self.reports = {}
        async for _, records in feed.backlog():
            self._add(records)

    async def read(self, feed: Feed) -> None:
        """Follow the topic, as `keep_reading` wants."""
        await self.read_backlog(feed)
        async for _, records in feed.news():
            self._add(records)

    def rows(self, now: float) -> list[CollectorRow]:
        """One for each source. Of several collectors, the one that polled last speaks for it."""
        reports = sorted(self.reports.values(), key=lambda report: (report.polled or 0, report.time))
        best = {report.source: report for report in reports}
        if not self.quoting:
            error = "it cannot read its scheduler. `streamperf status` says why."
            best = {name: replace(one, error=one.error and error, notes=[]) for name, one in best.items()}
        return [_row(best[source], now) for source in sorted(best)]

    def beginnings(self) -> dict[str, float]:
        """Since when the runs of each source are collected."""
        latest_first = sorted(self.reports.values(), key=lambda report: -report.since)
        return {report.source: report.since for report in latest_first}

    def _add(self, records: Iterable[ConsumerRecord]) -> None:
        # Only the last of each key is worth decoding.
        for key, value in {record.key: record.value for record in records}.items():
            if value is None:
                self.reports.pop(key, None)
            else:
                self.reports[key] = decode_record(value, CollectorReport, REPORT_VERSION)


async def read_collectors(settings: Settings) -> Collectors:
    collectors = Collectors()
    try:
        async with open_feed(settings, "collectors") as feed:
            await collectors.read_backlog(feed)
    except NoSuchCluster:
        pass  # the topics may be older than collectors
    return collectors


def _row(report: CollectorReport, now: float) -> CollectorRow:
    age = max(0.0, now - (report.polled or report.through))
    silence = now - report.time
    stale_after = MISSED_POLLS * max(report.interval, 2 * report.took) + _SLACK_SECONDS
    state: Literal["live", "backfilling", "failing", "stale"] = "live"
    message = ""
    if silence > (max(stale_after, _BACKFILL_SECONDS) if report.backfilling else stale_after):
        command = f"streamperf collect {report.scheduler} --source {report.source}"
        state = "stale"
        message = (
            f"The collector of {report.source} on {report.host} has been silent for {duration(silence)}. "
            f"Start `{command}` again, or add --retire if the source is gone for good."
        )
    elif report.error:
        state, message = "failing", f"The collector of {report.source} on {report.host}: {report.error}"
    elif report.backfilling:
        state = "backfilling"
        message = f"The collector of {report.source} has {duration(now - report.through)} left to backfill."
    return CollectorRow(
        source=report.source,
        scheduler=report.scheduler,
        host=report.host,
        state=state,
        age=round(age, 3),
        interval=report.interval,
        stale_after=round(stale_after, 3),
        message=message,
        notes=report.notes,
    )
