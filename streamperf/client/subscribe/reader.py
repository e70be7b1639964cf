"""Reading the committed records of one derived topic, with a group's progress if there is a group."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import explaining_silence, open_admin, open_consumer
from streamperf.kafka.topics import partition_counts
from streamperf.settings import Settings

log = logging.getLogger(__name__)

COMMIT_SECONDS = 1.0
# Kafka forgets an offset that has not been committed for offsets.retention.minutes, even if it has not moved.
RENEW_SECONDS = 20.0


class Reader:
    """Reads every partition itself, so it starts at once and a slow handler cannot cost it a partition."""

    def __init__(self, consumer: AIOKafkaConsumer, settings: Settings, grouped: bool) -> None:
        self._consumer = consumer
        self._settings = settings
        self._grouped = grouped
        self._ends: dict[TopicPartition, int] | None = None
        self._committed: dict[TopicPartition, int] = {}
        self._committed_at = self._renewed_at = time.monotonic()

    async def start(self, partitions: list[TopicPartition], from_start: bool, until_end: bool) -> None:
        self._consumer.assign(partitions)
        firsts = await self._consumer.beginning_offsets(partitions)
        ends = await self._consumer.end_offsets(partitions)
        starts = dict(firsts if from_start else ends)
        for partition in partitions:
            if self._grouped and (offset := await self._consumer.committed(partition)) is not None:
                if offset < firsts[partition]:
                    log.warning(
                        "streamperf: retention deleted records of %s that this group had not read",
                        partition.topic,
                    )
                # An offset past the end is from a topic that was since deleted and made again.
                starts[partition] = (
                    offset if firsts[partition] <= offset <= ends[partition] else firsts[partition]
                )
            self._consumer.seek(partition, starts[partition])
        self._ends = ends if until_end else None
        # A new group that starts from now must not miss what comes before its next run.
        await self.commit(starts)

    async def read(self, handled: Mapping[TopicPartition, int]) -> list[ConsumerRecord] | None:
        """The next records, or None at the end. `handled` are the offsets to resume from."""
        deadline = time.monotonic() + 3 * self._settings.connect_timeout
        with explaining_silence(self._settings):
            while (unfinished := await self._unfinished()) != []:
                if time.monotonic() > self._committed_at + COMMIT_SECONDS:
                    await self._commit_if_possible(handled)
                fetched = await self._consumer.getmany(*unfinished or (), timeout_ms=100, max_records=500)
                records = [
                    record
                    for partition, batch in fetched.items()
                    for record in batch
                    if self._ends is None or record.offset < self._ends[partition]
                ]
                if records:
                    return records
                if self._ends is not None and time.monotonic() > deadline:
                    raise TimeoutError
        return None

    async def commit(self, handled: Mapping[TopicPartition, int]) -> None:
        self._committed_at = time.monotonic()
        news = {part: offset for part, offset in handled.items() if self._committed.get(part) != offset}
        if self._committed_at > self._renewed_at + RENEW_SECONDS:
            self._renewed_at, news = self._committed_at, self._committed | news
        if self._grouped and news:
            with explaining_silence(self._settings):
                await asyncio.wait_for(self._consumer.commit(news), self._settings.connect_timeout)
            self._committed |= news

    async def _commit_if_possible(self, handled: Mapping[TopicPartition, int]) -> None:
        try:
            await self.commit(handled)
        except StreamperfError as error:
            log.warning("streamperf: the group's progress is not saved yet: %s", error)

    async def _unfinished(self) -> list[TopicPartition] | None:
        """The partitions whose end is still ahead. None if there is no end."""
        if self._ends is None:
            return None
        # The position, unlike the last record's offset, also moves past transaction markers and aborted records.
        return [part for part, end in self._ends.items() if await self._consumer.position(part) < end]


@asynccontextmanager
async def open_reader(
    settings: Settings, name: str, group: str | None, from_start: bool, until_end: bool
) -> AsyncIterator[Reader]:
    with explaining_silence(settings):
        partitions = [
            TopicPartition(settings.topic(name), p) for p in range(await _partitions(settings, name))
        ]
    # The prefix keeps any name clear of the workers' own group.
    group_id = None if group is None else settings.topic(f"subscribers.{group}")
    async with open_consumer(settings, group_id=group_id, auto_offset_reset="earliest") as consumer:
        reader = Reader(consumer, settings, group is not None)
        with explaining_silence(settings):
            async with asyncio.timeout(3 * settings.connect_timeout):
                await reader.start(partitions, from_start, until_end)
        yield reader


async def _partitions(settings: Settings, name: str) -> int:
    """Waits a little, for a cluster that is just starting."""
    deadline = time.monotonic() + settings.connect_timeout
    async with open_admin(settings) as admin:
        while not (count := (await partition_counts(admin, settings)).get(name)):
            if time.monotonic() > deadline:
                raise StreamperfError(
                    f"Kafka at {settings.broker} shows no topic {settings.topic(name)}. "
                    "Check --cluster, or start `streamperf worker`, which creates it."
                )
            await asyncio.sleep(0.25)
    return count
