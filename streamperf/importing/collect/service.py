"""The role that polls a scheduler and publishes what changed."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from streamperf.errors import InvalidEvent, StreamperfError
from streamperf.health import Vitals
from streamperf.importing.batches import BATCH_EVENTS, Batch
from streamperf.importing.checking import check_events
from streamperf.importing.collect.books import read_books
from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.poller import Poller
from streamperf.importing.collect.registry import check_commands, connect
from streamperf.importing.collect.scheduler import Scheduler, SchedulerError
from streamperf.importing.publishing import batch_records
from streamperf.kafka.connection import BrokerUnreachable, open_producer
from streamperf.kafka.records import Record, send_records
from streamperf.kafka.stopping import run_until_stopped
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import encode_json, encode_msgpack
from streamperf.model.collectors import CollectorReport
from streamperf.model.events import Event
from streamperf.model.intake import Refusal
from streamperf.model.rejects import rejected
from streamperf.query.collectors import read_collectors
from streamperf.settings import Settings
from streamperf.text import printable
from streamperf.units import moment

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0
# The books are read again soon after the start, since the workers may not have had all that a killed collector
# sent, and from then on for what importers and other collectors left open.
_FIRST_AUDIT_SECONDS = 60.0
_AUDIT_SECONDS = 1800.0


class Collection(NamedTuple):
    scheduler: str
    interval: float
    since: float | None = None
    source: str | None = None
    # Told what share of a backfill is done.
    progress: Callable[[float], None] = lambda share: None


async def run_collector(settings: Settings, collection: Collection, health: str | None = None) -> None:
    """Run until SIGTERM or SIGINT."""
    check_commands(collection.scheduler)
    vitals = Vitals(settings.stall_timeout)
    vitals.start(health)
    commands = Commands(settings.stall_timeout / 2, vitals.beat)
    try:
        await run_until_stopped(_Collector(settings, collection, commands, vitals).run(), asyncio.Event())
    finally:
        commands.close()


class _Collector:
    _producer: AIOKafkaProducer
    _partitions: int

    def __init__(
        self, settings: Settings, collection: Collection, commands: Commands, vitals: Vitals
    ) -> None:
        self._settings = settings
        self._collection = collection
        self._commands = commands
        self._vitals = vitals
        self._status = ""
        self._noted: set[str] = set()

    async def run(self) -> None:
        while True:
            try:
                await self._collect()
            except (BrokerUnreachable, SchedulerError) as error:
                self._say(str(error), ready=False)
            except (KafkaError, TimeoutError) as error:
                self._say(f"Kafka at {self._settings.broker} takes no events ({error!r})", ready=False)
            await self._sleep(_RETRY_SECONDS)

    async def _collect(self) -> None:
        """After a failure of Kafka's, all starts anew as it does after a kill."""
        self._partitions = await ensure_topics(self._settings)
        scheduler = await asyncio.to_thread(
            connect, self._collection.scheduler, self._commands, self._collection.source
        )
        report = await self._first_report(scheduler)
        poller = Poller(scheduler, report.through, report.polled or 0.0)
        async with open_producer(self._settings, max_batch_size=2**18) as self._producer:
            if self._collection.since is not None:
                await self._backfill(poller, report)
            audit_at, audit_wait = 0.0, _FIRST_AUDIT_SECONDS
            while True:
                if time.monotonic() >= audit_at:
                    poller.adopt(await read_books(self._settings, scheduler.source, self._vitals.beat))
                    audit_at, audit_wait = time.monotonic() + audit_wait, _AUDIT_SECONDS
                await self._round(poller, poller.poll(), report)
                await self._sleep(max(report.interval - report.took, report.interval / 10))

    async def _first_report(self, scheduler: Scheduler[Any]) -> CollectorReport:
        """It goes on from where the source's collectors got to."""
        reports = (await read_collectors(self._settings)).reports.values()
        earlier = [report for report in reports if report.source == scheduler.source]
        ours = self._collection.scheduler, scheduler.cluster
        if other := next((one for one in earlier if (one.scheduler, one.cluster) != ours), None):
            raise StreamperfError(
                f"the source {scheduler.source} is {other.scheduler} {other.cluster}, collected on {other.host}, "
                f"and this is {' '.join(ours)}. Each would end the other's jobs, so give another --source. "
                f"If the cluster was only renamed, first run this with --source {scheduler.source} --forget."
            )
        since = through = await asyncio.to_thread(scheduler.now)
        if earlier:
            furthest = max(earlier, key=lambda report: report.through)
            since, through = furthest.since, furthest.through
        if (wanted := self._collection.since) is not None and wanted < since:
            since = through = wanted
        elif wanted is not None and earlier:
            log.info(
                "%s is booked since %s already; --forget would start over", scheduler.source, moment(since)
            )
        return CollectorReport(
            source=scheduler.source,
            scheduler=self._collection.scheduler,
            cluster=scheduler.cluster,
            host=socket.gethostname(),
            time=time.time(),
            interval=self._collection.interval,
            polled=max((report.polled for report in earlier if report.polled), default=None),
            since=since,
            through=through,
        )

    async def _backfill(self, poller: Poller, report: CollectorReport) -> None:
        start = report.through
        while True:
            await self._round(poller, poller.backfill(), report, is_poll=False)
            if not (poller.errors or poller.is_behind):
                return self._collection.progress(1.0)
            self._collection.progress((report.through - start) / max(poller.now - start, 1))
            # The scheduler's database gets as much rest as it had work.
            await self._sleep(report.interval if poller.errors else min(report.took / 2, report.interval))

    async def _round(
        self,
        poller: Poller,
        batches: Iterator[Sequence[Event]],
        report: CollectorReport,
        is_poll: bool = True,
    ) -> None:
        began = time.time()
        while (batch := await asyncio.to_thread(self._gather, batches, report.source)).rows:
            await self._send(batch_records(batch, self._settings, self._partitions))
        report.time = time.time()
        report.took = round(report.time - began, 3)
        report.through, report.backfilling = poller.through, poller.is_behind and not poller.errors
        report.error, report.notes = "; ".join(poller.errors), poller.scheduler.notes
        if is_poll and not poller.errors:
            report.polled = began
        key = encode_json([report.source, report.host])
        await self._send(iter([Record("collectors", 0, encode_json(report), key)]))
        for note in report.notes:
            if note not in self._noted:
                self._noted.add(note)
                log.warning("%s", printable(note))
        doing = f"collecting {report.source} every {report.interval:g} s"
        if not is_poll:
            doing = f"backfilling {report.source} since {moment(report.since)}"
        self._say(report.error or doing, not report.error)

    def _gather(self, batches: Iterator[Sequence[Event]], source: str) -> Batch:
        batch = Batch()
        for events in batches:
            batch.rows += 1
            try:
                batch.events += check_events(events)
            except InvalidEvent:
                for event in events:
                    _add_or_reject(event, batch, source)
            if len(batch.events) >= BATCH_EVENTS:
                break
        return batch

    async def _send(self, records: Iterator[Record]) -> None:
        self._vitals.beat()
        async with asyncio.timeout(self._settings.stall_timeout / 2):
            await send_records(self._producer, self._settings, records)
        self._vitals.beat()

    async def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self._vitals.beat()
            await asyncio.sleep(min(left, 1))

    def _say(self, status: str, ready: bool) -> None:
        if status != self._status:
            log.log(logging.INFO if ready else logging.WARNING, "%s", printable(status))
        self._status, self._vitals.ready = status, ready


def _add_or_reject(event: Event, batch: Batch, source: str) -> None:
    try:
        batch.events += check_events([event])
    except InvalidEvent as error:
        log.warning("rejected an event: %s", printable(error))
        data = b""
        with suppress(OverflowError):
            data = encode_msgpack(event)
        batch.rejected.append(rejected(Refusal("invalid", printable(error), data), time.time(), source))
