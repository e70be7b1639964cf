"""What every row of a changelog-backed table has in common: an owner's life, from fencing to leaving."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from streamperf.core.outputs import Message
from streamperf.engine import metrics
from streamperf.engine.batch import Batch, LogEnd
from streamperf.engine.presence import Presence
from streamperf.engine.transaction import Writer
from streamperf.kafka.changelog import Changelog
from streamperf.kafka.extents import Extent, read_extents
from streamperf.settings import Settings
from streamperf.state.archive_reader import ArchiveReader
from streamperf.state.notes import PartitionNote, SetAside


class Resources(NamedTuple):
    """What the shards of one worker share."""

    settings: Settings
    partitions: int
    presence: Presence
    archive: ArchiveReader
    # For asking what topics hold, open transactions included. It reads nothing.
    inspector: AIOKafkaConsumer
    set_aside: list[SetAside]
    # Held over a cautious step, so that a death in it can be blamed on it.
    cautious: asyncio.Lock
    on_progress: Callable[[], None]


class ChangelogGap(ConnectionError):
    """Part of a changelog was skipped, so the restored state cannot be trusted."""


class TopicChanged(ConnectionError):
    """A topic is not what it was. The next takeover will find out whether that matters."""


class Shard(ABC):
    """One partition of some input topics, with its state. Hold `lock` to call any coroutine."""

    inputs: ClassVar[tuple[str, ...]]
    changelog_name: ClassVar[str]
    # Other topics that the state refers to.
    companions: ClassVar[tuple[str, ...]] = ()

    def __init__(self, resources: Resources, number: int, writer: Writer) -> None:
        self.number = number
        self.lock = asyncio.Lock()
        self.is_open = self._closed = False
        # The next offset of each input topic. They are stored with the state, so the two cannot disagree.
        self.offsets = dict.fromkeys(self.inputs, 0)
        # How far the changelog has been read or written, and where it ended once the former owner was fenced.
        self.changelog_position = 0
        self.changelog_end = 0
        # Of all its topics, as they were then.
        self.extents: dict[str, Extent] = {}
        self.writer = writer
        self._resources = resources
        self._settings = resources.settings
        self.changelog = Changelog()
        self.fenced_at = time.monotonic()

    async def survey(self) -> None:
        """Call this first."""
        names = (self.changelog_name, *self.inputs, *self.companions)
        self.extents = await read_extents(self._resources.inspector, self._settings, names, self.number)
        _, self.changelog_position, self.changelog_end = self.extents[self.changelog_name]

    def replay(self, batch: Batch) -> None:
        """Take in the next stretch of the changelog. Raises ChangelogGap if one was left out."""
        if self.is_open or batch.end <= self.changelog_position:
            return
        if batch.start > self.changelog_position:
            raise ChangelogGap(f"{batch.topic} was read from {batch.start}, not {self.changelog_position}")
        self.changelog.replay(batch.records)
        self.changelog_position = batch.end

    def is_ready_to_open(self) -> bool:
        return not (self.is_open or self._closed) and self.changelog_position >= self.changelog_end

    async def open(self) -> None:
        """Call no other coroutine but `close` until this has set `is_open`."""
        await self._restore(self.changelog.take_entries())
        self.is_open = not self._closed
        metrics.TAKEOVER_TIME.observe(time.monotonic() - self.fenced_at)

    async def close(self) -> None:
        self.is_open, self._closed = False, True
        await self.writer.close()

    @abstractmethod
    async def _restore(self, entries: Mapping[bytes, bytes]) -> None: ...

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

    def _input_offsets(self, note: PartitionNote) -> dict[TopicPartition, OffsetAndMetadata]:
        return {
            TopicPartition(self._settings.topic(name), self.number): OffsetAndMetadata(
                offset, note.encode() if name == self.inputs[0] else ""
            )
            for name, offset in self.offsets.items()
        }

    async def _write_state(self, records: Iterable[Message]) -> None:
        offsets = await self.writer.write(self.changelog_name, self.number, records)
        if offsets[0] < self.changelog_position:
            raise TopicChanged(f"topic {self._settings.topic(self.changelog_name)} has lost checkpoints")
        self.changelog_position = offsets[-1] + 1
