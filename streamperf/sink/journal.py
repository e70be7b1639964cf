"""Reading the journal in batches of whole entries, from where a folder stands."""

import time
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from streamperf.errors import NewerFormat, StreamperfError
from streamperf.kafka.pieces import Joiner
from streamperf.model.codec import decode_record
from streamperf.model.journal import JOURNAL_VERSION, JournalEntry
from streamperf.sink.database import FolderState, Gap

# A commit costs several syncs, so it is worth waiting a moment for more.
LINGER = 0.2
BATCH_BYTES = 8 * 2**20


@dataclass
class Batch:
    entries: list[JournalEntry] = field(default_factory=list)
    # Only of the partitions that moved.
    offsets: dict[int, int] = field(default_factory=dict)


class JournalReader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, partitions: int) -> None:
        self._consumer = consumer
        self._partitions = [TopicPartition(topic, number) for number in range(partitions)]
        consumer.assign(self._partitions)

    async def gaps(self, state: FolderState) -> list[Gap]:
        """What retention has deleted that the folder still needs."""
        starts = await self._consumer.beginning_offsets(self._partitions)
        ends = await self._consumer.end_offsets(self._partitions)
        gaps = []
        for partition in self._partitions:
            offset = state.offsets.get(partition.partition, 0)
            if offset > ends[partition]:
                raise StreamperfError(
                    f"the folder has read {partition.topic} partition {partition.partition} up to offset "
                    f"{offset}, but it now ends at {ends[partition]}: Kafka has lost records, or was restored. "
                    "Restore a backup of the folder that is no newer than Kafka's data, or give a new --out."
                )
            if offset < starts[partition]:
                gaps.append(Gap(partition.partition, offset, starts[partition]))
        return gaps

    def seek(self, state: FolderState) -> None:
        self._offsets = {p.partition: state.offsets.get(p.partition, 0) for p in self._partitions}
        self._joiners = {number: Joiner() for number in self._offsets}
        self._held: dict[int, list[JournalEntry]] = {}
        self._after_gap = {gap.partition for gap in state.gaps if gap.end == self._offsets[gap.partition]}
        for partition in self._partitions:
            self._consumer.seek(partition, self._offsets[partition.partition])

    async def read(self, timeout: float) -> Batch:
        """The next entries, or none after `timeout` seconds."""
        batch, size = Batch(), 0
        deadline = time.monotonic() + timeout
        while size < BATCH_BYTES and (left := deadline - time.monotonic()) > 0:
            fetched = await self._consumer.getmany(timeout_ms=left * 1000, max_records=4)
            for record in (record for records in fetched.values() for record in records):
                deadline = min(deadline, time.monotonic() + LINGER)
                size += len(record.value or b"")
                if entries := self._add(record):
                    batch.entries += entries
                    batch.offsets[record.partition] = record.offset + 1
        for partition in self._partitions:
            # The position is past transaction markers and aborted records too, so it reaches the log's end.
            position, number = await self._consumer.position(partition), partition.partition
            if position > self._offsets[number] and not self._joiners[number].midway:
                batch.offsets[number] = position
        self._offsets |= batch.offsets
        return batch

    def _add(self, record: ConsumerRecord) -> list[JournalEntry]:
        """The entries that are complete with this record."""
        joiner = self._joiners[record.partition]
        entries = self._held.pop(record.partition, [])
        if record.key is not None:
            # An importer's entry is one piece, and can land between a worker's pieces. It waits for the last.
            entries.append(_decode(Joiner().add(record.value or b"") or b"", record))
        elif (whole := joiner.add(record.value or b"")) is not None:
            try:
                entries.append(_decode(whole, record))
            except _Unreadable:
                # Retention can delete the first pieces of an entry and leave the last.
                if record.partition not in self._after_gap:
                    raise
            self._after_gap.discard(record.partition)
        if joiner.midway:
            self._held[record.partition] = entries
            return []
        return entries


class _Unreadable(StreamperfError):
    pass


def _decode(value: bytes, last: ConsumerRecord) -> JournalEntry:
    try:
        return decode_record(value, JournalEntry, JOURNAL_VERSION)
    except NewerFormat:
        raise
    except StreamperfError as error:
        raise _Unreadable(
            f"{last.topic} partition {last.partition}, offset {last.offset}: {error}. Only streamperf may write "
            "to this topic. To go on, delete its records up to that one, and start the sink with --accept-gaps."
        ) from None
