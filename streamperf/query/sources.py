"""Where answers come from: Kafka's topics, which are read once or followed, and the sink's folder."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import BrokerUnreachable
from streamperf.model.codec import decode_record
from streamperf.query.alerts import LatestAlerts
from streamperf.query.cluster import LiveCluster
from streamperf.query.collectors import read_collectors
from streamperf.query.counters import LatestCounters
from streamperf.query.feed import Feed, NoSuchCluster, keep_reading, open_feed
from streamperf.query.reach import BEHIND_AFTER, JournalMark, JournalMarks, Reach
from streamperf.settings import Settings
from streamperf.sink.progress import PROGRESS_VERSION, SinkProgress
from streamperf.sink.reader import FolderReader, NoSinkFolder

log = logging.getLogger(__name__)

T = TypeVar("T")

# Changes wait undecoded until somebody asks, but no more than this many.
MAX_UNSETTLED = 100_000
_SINK_RECORDS = 32
_POLL_SECONDS = 0.1


class Unavailable(StreamperfError):
    """The answer needs Kafka, which has not been read yet or cannot be."""


class Sources:
    def __init__(self, settings: Settings, folder: Path | None) -> None:
        self.settings = settings
        self.folder = folder
        self.counters = LatestCounters()
        self.alerts = LatestAlerts()
        self.collectors = self.counters.collectors
        self.following = False
        self.sinks: dict[str, SinkProgress] = {}
        # Whether the first try to read the workers' state is over, for better or worse.
        self.ready = False
        # Why open jobs, nodes and pools are not known, if they are not.
        self.kafka_problem = "the open jobs are still being read from Kafka"
        self._cluster: LiveCluster | None = None
        self._journal = JournalMarks(self.counters)
        self._lock = asyncio.Lock()

    async def answer_once(self, question: Callable[[], Awaitable[T]]) -> T:
        """From the folder alone if there is one, else from what Kafka holds now."""
        if self.folder is None:
            await self._read_once(open_jobs=True)
        else:
            self.kafka_problem = "without --out, open jobs are found too"
            await self.ask_folder(lambda folder: None)
        return await question()

    async def read_folders_cluster(self, open_jobs: bool) -> None:
        """Read the cluster that the folder was written from, unless it is being followed."""
        if (origin := await self.ask_folder(lambda folder: folder.state.origin)) is None:
            raise Unavailable("this folder has not been written from a Kafka")
        if not self.following:
            self.settings = replace(self.settings, cluster=origin.cluster)
            try:
                await self._read_once(open_jobs)
            except NoSuchCluster:
                raise self._not_the_folders_kafka() from None

    async def follow(self) -> None:
        self.following = True
        readers = {
            "counters": (self.counters.read, self.counters.fail),
            "state": (self._follow_state, self._lose_state),
            "alerts": (self.alerts.read, self.alerts.fail),
            "collectors": (self.collectors.read, lambda error: None),
            "sinks": (self._follow_sinks, self._lose_sinks),
            "journal": (self._journal.read, self._journal.fail),
        }
        await asyncio.gather(*(keep_reading(self.settings, name, *how) for name, how in readers.items()))

    async def sink_reach(self) -> Reach:
        """Raises NoSinkFolder."""
        return await self.ask_folder(self._journal.reach)

    async def journal_mark(self) -> JournalMark:
        """Where the folder's journal ends now."""
        async with open_feed(self.settings, "journal") as feed:
            mark = await self._journal.take(feed)
        if not await self.ask_folder(lambda folder: mark.is_of(folder.state)):
            raise self._not_the_folders_kafka()
        return mark

    async def sink_reaches(self, mark: JournalMark) -> bool:
        """Gives a sink that is not known to be behind a moment to get there."""
        deadline = time.monotonic() + BEHIND_AFTER * (not (await self.sink_reach()).behind)
        while not await self.ask_folder(lambda folder: mark.is_in(folder.state)):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return True

    async def ask_cluster(self, question: Callable[[LiveCluster], T]) -> T:
        """Answered in a thread, so that the live values flow meanwhile. The cluster stands still for it."""
        async with self._lock:
            if (cluster := self._cluster) is None:
                raise Unavailable(self.kafka_problem)
            await asyncio.to_thread(cluster.settle)
            return await asyncio.to_thread(question, cluster)

    async def ask_folder(self, question: Callable[[FolderReader], T]) -> T:
        def answer() -> T:
            if self.folder is None:
                raise NoSinkFolder("no sink's folder was given")
            with FolderReader(self.folder) as folder:
                return question(folder)

        return await asyncio.to_thread(answer)

    def _not_the_folders_kafka(self) -> Unavailable:
        return Unavailable(
            f"this folder was not written from the Kafka at {self.settings.broker}. Name its own with --broker"
        )

    async def _read_once(self, open_jobs: bool) -> None:
        if open_jobs:
            async with open_feed(self.settings, "state") as feed:
                await self._load_state(feed)
        self.collectors.reports = (await read_collectors(self.settings)).reports
        async with open_feed(self.settings, "counters") as feed:
            await self.counters.read_last(feed)

    async def _load_state(self, feed: Feed) -> LiveCluster:
        cluster = LiveCluster(feed.partitions)
        async for partition, records in feed.backlog():
            cluster.state.add(partition, records)
        await asyncio.to_thread(cluster.settle)
        self._cluster, self.kafka_problem, self.ready = cluster, "", True
        return cluster

    async def _follow_state(self, feed: Feed) -> None:
        cluster = await self._load_state(feed)
        log.info("following cluster %s at %s", self.settings.cluster, self.settings.broker)
        async for partition, records in feed.news():
            async with self._lock:
                cluster.state.add(partition, records)
                if cluster.state.pending > MAX_UNSETTLED:
                    await asyncio.to_thread(cluster.settle)

    def _lose_state(self, error: StreamperfError) -> None:
        if str(error) != self.kafka_problem:
            log.warning("%s", error)
        self._cluster, self.kafka_problem, self.ready = None, str(error), True

    async def _follow_sinks(self, feed: Feed) -> None:
        for fetches in (feed.backlog(last=_SINK_RECORDS), feed.news()):
            async for _, records in fetches:
                for value in filter(None, (record.value for record in records)):
                    progress = decode_record(value, SinkProgress, PROGRESS_VERSION)
                    self.sinks[progress.id] = progress

    def _lose_sinks(self, error: StreamperfError) -> None:
        self.sinks.clear()
        if not isinstance(error, BrokerUnreachable | NoSuchCluster):
            log.warning("the sinks' health is not known: %s", error)
