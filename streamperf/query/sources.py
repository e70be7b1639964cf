"""Where answers come from: Kafka's topics, which are read once or followed, and the sink's folder."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import BrokerUnreachable
from streamperf.model.codec import decode_record
from streamperf.query.cluster import LiveCluster
from streamperf.query.counters import LatestCounters
from streamperf.query.feed import Feed, NoSuchCluster, keep_reading, open_feed
from streamperf.settings import Settings
from streamperf.sink.progress import PROGRESS_VERSION, SinkProgress
from streamperf.sink.reader import FolderReader, NoSinkFolder

log = logging.getLogger(__name__)

T = TypeVar("T")

# Changes wait undecoded until somebody asks, but no more than this many.
MAX_UNSETTLED = 100_000
_SINK_RECORDS = 32


class Unavailable(StreamperfError):
    """The answer needs Kafka, which has not been read yet or cannot be."""


class Sources:
    def __init__(self, settings: Settings, folder: Path | None) -> None:
        self.settings = settings
        self.folder = folder
        self.counters = LatestCounters()
        self.sinks: dict[str, SinkProgress] = {}
        # Whether the first try to read the workers' state is over, for better or worse.
        self.ready = False
        # Why open jobs, nodes and pools are not known, if they are not.
        self.kafka_problem = "the open jobs are still being read from Kafka"
        self._cluster: LiveCluster | None = None
        self._lock = asyncio.Lock()

    async def answer_once(self, question: Callable[[], Awaitable[T]]) -> T:
        """From the folder alone if there is one, else from what Kafka holds now."""
        if self.folder is None:
            async with open_feed(self.settings, "state") as feed:
                await self._load_state(feed)
            async with open_feed(self.settings, "counters") as feed:
                await self.counters.read_last(feed)
        else:
            self.kafka_problem = "without --out, open jobs are found too"
            await self.ask_folder(lambda folder: None)
        return await question()

    async def follow(self) -> None:
        await asyncio.gather(
            keep_reading(self.settings, "counters", self.counters.read, self.counters.fail),
            keep_reading(self.settings, "state", self._follow_state, self._lose_state),
            keep_reading(self.settings, "sinks", self._follow_sinks, self._lose_sinks),
        )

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
