"""What every row of a changelog-backed table has in common: an owner's life, from fencing to leaving."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition

from streamperf.core.jobstore import Changes
from streamperf.engine import metrics
from streamperf.engine.batch import Batch, LogEnd
from streamperf.engine.transaction import Writer
from streamperf.kafka.changelog import Changelog
from streamperf.settings import Settings
from streamperf.state.archive_reader import ArchiveReader


class Resources(NamedTuple):
    """What the shards of one worker share."""

    settings: Settings
    partitions: int
    worker: str
    # For records that need no transaction.
    producer: AIOKafkaProducer
    archive: ArchiveReader
    on_progress: Callable[[], None]


class ChangelogGap(ConnectionError):
    """Part of a changelog was skipped, so the restored state cannot be trusted."""


class Shard(ABC):
    """One partition of some input topics, with its state. Hold `lock` to call any coroutine."""

    inputs: ClassVar[tuple[str, ...]]
    changelog_name: ClassVar[str]

    def __init__(self, resources: Resources, number: int, writer: Writer) -> None:
        self.number = number
        self.lock = asyncio.Lock()
        self.is_open = False
        # The next offset of each input topic. They are stored with the state, so the two cannot disagree.
        self.offsets = dict.fromkeys(self.inputs, 0)
        # How far the changelog has been read or written, and where it ended once the former owner was fenced.
        self.changelog_position = 0
        self.changelog_end = 0
        self.writer = writer
        self._resources = resources
        self._settings = resources.settings
        self.changelog = Changelog()
        self.fenced_at = time.monotonic()

    def replay(self, batch: Batch) -> None:
        """Take in the next stretch of the changelog. Raises ChangelogGap if one was left out."""
        if self.is_open or batch.end <= self.changelog_position:
            return
        if batch.start > self.changelog_position:
            raise ChangelogGap(f"{batch.topic} was read from {batch.start}, not {self.changelog_position}")
        self.changelog.replay(batch.records)
        self.changelog_position = batch.end

    def open_if_restored(self) -> None:
        """Call no coroutine but `close` until this has set `is_open`."""
        if not self.is_open and self.changelog_position >= self.changelog_end:
            self._restore(self.changelog.take_entries())
            self.is_open = True
            metrics.TAKEOVER_TIME.observe(time.monotonic() - self.fenced_at)

    async def close(self) -> None:
        self.is_open = False
        await self.writer.close()

    @abstractmethod
    def _restore(self, entries: Mapping[bytes, bytes]) -> None: ...

    @abstractmethod
    async def ingest(self, name: str, batch: Batch) -> None:
        """Take in a batch of the input topic `name`, which starts at `offsets[name]`."""

    @abstractmethod
    def skip_expired(self, name: str, offset: int) -> None:
        """Go on from `offset`, because retention deleted the unread records before it."""

    @abstractmethod
    async def tick(self, ends: Mapping[str, LogEnd]) -> None:
        """Let time pass, and take a checkpoint if one is due."""

    @abstractmethod
    async def flush(self) -> None:
        """Commit all that has been read."""

    def _input_offsets(self) -> dict[TopicPartition, int]:
        topic = self._settings.topic
        return {
            TopicPartition(topic(name), self.number): offset
            for name, offset in self.offsets.items()
            if offset
        }

    async def _write_state(self, changes: Changes) -> None:
        offsets = await self.writer.write(
            self.changelog_name, self.number, self.changelog.records_for(changes)
        )
        self.changelog_position = offsets[-1] + 1
