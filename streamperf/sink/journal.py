"""Reading the journal in batches of whole entries, from where a folder stands."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from streamperf.errors import NewerFormat, StreamperfError
from streamperf.kafka.pieces import Joiner
from streamperf.model.codec import decode_record
from streamperf.model.journal import JOURNAL_VERSION, JournalEntry
from streamperf.sink.database import FolderState, Gap

# A commit costs several syncs, so it is worth waiting a moment for more.
LINGER = 0.2
BATCH_BYTES = 6 * 2**20


@dataclass
class Batch:
    entries: list[JournalEntry] = field(default_factory=list)
    # Only of the partitions that moved.
    offsets: dict[int, int] = field(default_factory=dict)
    marks: dict[int, int] = field(default_factory=dict)
    size: int = 0


class Diverged(StreamperfError):
    """The folder has read entries of this partition that Kafka no longer has, or lacks some."""

    def __init__(self, partition: int, how: str) -> None:
        super().__init__(f"{how}: Kafka has lost records, or was restored.")
        self.partition = partition


class JournalReader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, partitions: Iterable[int]) -> None:
        self._consumer = consumer
        self._partitions = [TopicPartition(topic, number) for number in partitions]
        consumer.assign(self._partitions)

    async def starts(self) -> dict[int, int]:
        starts = await self._consumer.beginning_offsets(self._partitions)
        return {partition.partition: start for partition, start in starts.items()}

    async def gaps(self, state: FolderState) -> list[Gap]:
        """What retention has deleted that the folder still needs."""
        starts, ends = await self.starts(), await self._consumer.end_offsets(self._partitions)
        gaps = []
        for partition in self._partitions:
            number = partition.partition
            offset = state.offsets.get(number, 0)
            read = f"the folder has read {partition.topic} partition {number} up to offset {offset}"
            if offset > ends[partition]:
                raise Diverged(number, f"{read}, but it now ends at {ends[partition]}")
            # Only the chain of marks could show that the right Kafka is back.
            if number in state.diverged and state.marks.get(number, -1) < 0:
                raise Diverged(number, f"{read}, but it has since been shorter")
            if offset < starts[number]:
                gaps.append(Gap(number, offset, starts[number]))
        return gaps

    def seek(self, state: FolderState) -> None:
        self._offsets = {p.partition: state.offsets.get(p.partition, 0) for p in self._partitions}
        self._marks = {
            number: state.marks.get(number, -1 if at else 0) for number, at in self._offsets.items()
        }
        self._joiners = {number: Joiner() for number in self._offsets}
        self._held: dict[int, list[JournalEntry]] = {}
        self._after_gap = {gap.partition for gap in state.gaps if gap.end == self._offsets[gap.partition]}
        for partition in self._partitions:
            self._consumer.seek(partition, self._offsets[partition.partition])

    async def read(self, timeout: float) -> Batch:
        """The next entries, or none after `timeout` seconds."""
        batch = Batch()
        deadline = time.monotonic() + timeout
        while batch.size < BATCH_BYTES and (left := deadline - time.monotonic()) > 0:
            fetched = await self._consumer.getmany(timeout_ms=left * 1000, max_records=4)
            for record in (record for records in fetched.values() for record in records):
                deadline = min(deadline, time.monotonic() + LINGER)
                batch.size += len(record.value or b"")
                if entries := self._add(record):
                    batch.entries += entries
                    batch.offsets[record.partition] = record.offset + 1
                    if record.key is None:
                        batch.marks[record.partition] = self._marks[record.partition]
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
                entries.append(self._chained(_decode(whole, record), record))
            except _Unreadable:
                # Retention can delete the first pieces of an entry and leave the last.
                if record.partition not in self._after_gap:
                    raise
            self._after_gap.discard(record.partition)
        if joiner.midway:
            self._held[record.partition] = entries
            return []
        return entries

    def _chained(self, entry: JournalEntry, record: ConsumerRecord) -> JournalEntry:
        last = self._marks[record.partition]
        if last != entry.follows and min(last, entry.follows) >= 0:
            place = f"{record.topic} partition {record.partition}, offset {record.offset}"
            raise Diverged(
                record.partition, f"the entry at {place} does not follow the last that the folder has"
            )
        self._marks[record.partition] = entry.mark
        return entry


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
            "to this topic. To go on, delete its records up to that one, and run `streamperf rebuild`."
        ) from None
