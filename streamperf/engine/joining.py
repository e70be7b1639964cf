"""One partition of the events: taking records into the core, and committing what comes out."""

import asyncio
import time
from collections.abc import Mapping, Sequence

import msgspec
from aiokafka import ConsumerRecord

from streamperf.core.archive import ArchiveIndex, pack_jobs
from streamperf.core.jobs import Waits
from streamperf.core.jobstore import Changes
from streamperf.core.partition import Checkpoint, Partition
from streamperf.core.progress import PROGRESS_KEY, read_progress
from streamperf.core.rollup import Share, Shares, condense
from streamperf.engine import metrics
from streamperf.engine.batch import Batch, LogEnd
from streamperf.engine.chunks import chunks
from streamperf.engine.reading_clock import ReadingClock
from streamperf.engine.shard import Shard
from streamperf.errors import StreamperfError
from streamperf.kafka import pieces
from streamperf.kafka.control import END_OF_INPUT, NO_EVENTS, REJECTED_HEADER, read_rejection
from streamperf.kafka.placement import partition_of
from streamperf.kafka.topics import INPUT_TOPICS
from streamperf.model.codec import ENCODERS, encode_msgpack
from streamperf.model.events import Event, NodeStatus, PoolWeight, event_key, event_topic
from streamperf.model.intake import Refusal
from streamperf.model.limits import MAX_RECORD_BYTES
from streamperf.model.packing import pack_events
from streamperf.model.records import Rejected
from streamperf.model.rejects import rejected

# A batch that leaves this many events is checkpointed at once, while they are in the processor's cache.
# One with three times as many is checkpointed midway too, which bounds the memory.
CHECKPOINT_EVENTS = 8_000
# With a backlog, fewer and larger checkpoints get through it sooner.
BACKLOG_INTERVAL = 2.0
BACKLOG_SECONDS = 2.0
# An idle partition still stores its clock now and then.
IDLE_INTERVAL = 60.0


class JoinShard(Shard):
    """Joins the jobs, nodes and pools of one partition. All that follows from them is committed as one."""

    inputs = INPUT_TOPICS
    changelog_name = "state"

    def _restore(self, entries: Mapping[bytes, bytes]) -> None:
        settings = self._settings
        self._progress = read_progress(entries, self._resources.partitions)
        self.offsets |= self._progress.offsets
        waits = Waits(settings.grace, settings.job_idle, settings.remember)
        self._partition = Partition(waits, self._progress.clock, ENCODERS[settings.encoding], entries)
        self._index = ArchiveIndex(entries)
        self._clock = ReadingClock(self._progress.clock, self.inputs, time.monotonic())
        self._forwards: dict[tuple[str, int], list[bytes]] = {}
        self._pending_events = 0
        self._lag = 0
        self._shared_as_of = self._progress.clock.arrival
        self._checkpointed_at = time.monotonic() - IDLE_INTERVAL

    async def ingest(self, name: str, batch: Batch) -> None:
        for events, origins, last, refusals in chunks(batch.records):
            for refusal in refusals:
                self._reject(refusal, last)
            await self._apply(events, origins)
            self._clock.advance(name, last.timestamp / 1000, time.monotonic())
            if last.value == NO_EVENTS:
                await self._obey(name, last)
            self.offsets[name] = last.offset + 1
            if self._pending_events >= 3 * CHECKPOINT_EVENTS:
                await self._checkpoint()
        self.offsets[name] = batch.end
        if self._pending_events >= CHECKPOINT_EVENTS:
            await self._checkpoint()

    def skip_expired(self, name: str, offset: int) -> None:
        lost = offset - self.offsets[name]
        reason = f"retention deleted up to {lost:,} records before they were read; import them again"
        place = {"partition": self.number, "offset": self.offsets[name]}
        self._partition.reject(
            rejected(Refusal("expired", reason, b""), time.time(), self._settings.topic(name), **place)
        )
        self._progress.expired += lost
        self.offsets[name] = offset

    async def tick(self, ends: Mapping[str, LogEnd]) -> None:
        self._lag = sum(max(0, end.offset - self.offsets[name]) for name, end in ends.items())
        for name, end in ends.items():
            if end.offset <= self.offsets[name]:
                self._clock.advance(name, end.time, time.monotonic())
        behind = self._lag and time.time() - self._progress.clock.arrival > BACKLOG_SECONDS
        interval = BACKLOG_INTERVAL if behind else self._settings.checkpoint_interval
        if time.monotonic() - self._checkpointed_at >= (interval if self._has_work() else IDLE_INTERVAL):
            await self._checkpoint()

    async def flush(self) -> None:
        if self._has_work():
            await self._checkpoint()

    def idle_share(self) -> Share | None:
        """Where the partition stands, if all that it has read is committed."""
        return None if self.lock.locked() or self._has_work() else self._share()

    def open_jobs(self) -> int:
        return self._partition.open_jobs()

    def _has_work(self) -> bool:
        moved = self.offsets != dict.fromkeys(self.inputs, 0) | self._progress.offsets
        return moved or self._partition.is_due() or self._index.has_older(self._horizon())

    def _horizon(self) -> float:
        return self._progress.clock.reading - self._settings.remember

    async def _apply(self, events: list[Event], origins: Sequence[ConsumerRecord]) -> None:
        partitions = self._resources.partitions
        self._pending_events += len(events) or 1
        keys = self._partition.unknown_jobs(events)
        if not {NodeStatus, PoolWeight}.isdisjoint(map(type, events)):
            keys = [event_key(event) for event in events]
        if misplaced := {key for key in keys if partition_of(key, partitions) != self.number}:
            events, origins = self._forward(misplaced, events, origins)
        for lookup in self._partition.ingest(events, lambda refusal, at: self._report(refusal, origins[at])):
            lookup.found = await self._resources.archive.fetch(self.number, self._index, lookup.keys)
        self._progress.events += len(events)

    def _forward(
        self, misplaced: set[str], events: list[Event], origins: Sequence[ConsumerRecord]
    ) -> tuple[list[Event], list[ConsumerRecord]]:
        """Set aside the events that belong on other partitions, and return the rest."""
        kept, kept_origins = [], []
        for event, origin in zip(events, origins, strict=True):
            if (key := event_key(event)) not in misplaced:
                kept.append(event)
                kept_origins.append(origin)
            elif len(encoded := encode_msgpack(event)) >= MAX_RECORD_BYTES:
                self._reject(
                    Refusal("limit", f"an event may have {MAX_RECORD_BYTES:,} bytes", encoded), origin
                )
            else:
                target = (event_topic(event), partition_of(key, self._resources.partitions))
                self._forwards.setdefault(target, []).append(encoded)
        return kept, kept_origins

    def _reject(self, refusal: Refusal, origin: ConsumerRecord) -> None:
        self._partition.reject(self._report(refusal, origin))

    def _report(self, refusal: Refusal, origin: ConsumerRecord) -> Rejected:
        self._pending_events += 1
        place = {"partition": origin.partition, "offset": origin.offset}
        self._progress.rejected[refusal.kind] = self._progress.rejected.get(refusal.kind, 0) + 1
        return rejected(refusal, origin.timestamp / 1000, origin.topic, **place)

    async def _obey(self, name: str, record: ConsumerRecord) -> None:
        if END_OF_INPUT in record.headers:
            # The marker's offset is committed last, so that a successor would finish the sealing.
            self.offsets[name] = record.offset
            self._partition.end_input(record.timestamp / 1000)
            while self._partition.clock.ending:
                await self._checkpoint()
        elif value := dict(record.headers).get(REJECTED_HEADER):
            try:
                self._partition.reject(read_rejection(value))
            except StreamperfError as error:
                self._reject(Refusal("invalid", str(error), value), record)

    async def _checkpoint(self) -> None:
        """The commit order. `docs/guarantees.md` says what a failure at each step does."""
        metrics.BATCH_SIZE.observe(self._pending_events)
        self._checkpointed_at, self._pending_events = time.monotonic(), 0
        self._progress.offsets = dict(self.offsets)
        checkpoint = self._partition.checkpoint()
        async with self.writer.transaction(self._input_offsets()):
            await asyncio.gather(self._write_outputs(checkpoint), self._write_archive(checkpoint))
            await self._write_state(checkpoint.changes | {PROGRESS_KEY: encode_msgpack(self._progress)})
        metrics.CHECKPOINT_TIME.observe(time.monotonic() - self._checkpointed_at)
        self._resources.on_progress()

    async def _write_outputs(self, checkpoint: Checkpoint) -> None:
        write, journal = self.writer.write, checkpoint.journal
        share = self._share()
        # The roll-up has closed no window past the last share, however long ago that was.
        share.deltas = condense(journal.deltas, self._shared_as_of or share.as_of)
        self._shared_as_of = share.as_of
        forwards, self._forwards = self._forwards, {}
        await asyncio.gather(
            *(write(topic, self.number, messages) for topic, messages in checkpoint.messages.items()),
            *(
                write(*target, ((None, pack.value) for pack in pack_events(events)))
                for target, events in forwards.items()
            ),
            write("journal", self.number, _in_pieces(journal) if journal else ()),
            write(
                "partials", 0, ((None, encode_msgpack(Shares(shares=[part]))) for part in share.in_parts())
            ),
        )

    async def _write_archive(self, checkpoint: Checkpoint) -> None:
        changes: Changes = checkpoint.changes
        first = self._index.next_record
        packs = list(pack_jobs(checkpoint.archive))
        values: list[bytes] = []
        starts = []
        for pack in packs:
            starts.append(len(values))
            values += pieces.split(encode_msgpack(pack))
        if values:
            keyed = ((b"%d" % number, value) for number, value in enumerate(values, first))
            offsets = await self.writer.write("archive", self.number, keyed)
            placed = [(offsets[start], pack) for start, pack in zip(starts, packs, strict=True)]
            self._index.add(
                placed, len(values), self._progress.clock.reading, self._settings.remember / 100, changes
            )
        forgotten = self._index.forget(self._horizon(), changes)
        await self.writer.write("archive", self.number, ((b"%d" % number, None) for number in forgotten))

    def _share(self) -> Share:
        progress = self._progress
        return Share(
            partition=self.number,
            worker=self._resources.worker,
            time=time.time(),
            as_of=progress.clock.arrival,
            lag=self._lag,
            events=progress.events,
            rejected=progress.rejected,
            expired=progress.expired,
        )


def _in_pieces(value: msgspec.Struct) -> list[tuple[None, bytes]]:
    return [(None, piece) for piece in pieces.split(encode_msgpack(value))]
