"""One partition of the events: taking records into the core, and committing what comes out."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace

from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from streamperf.core.archive import ArchiveIndex
from streamperf.core.jobs import Waits
from streamperf.core.jobstore import Changes
from streamperf.core.outputs import Message
from streamperf.core.partition import Checkpoint, Partition
from streamperf.core.progress import PROGRESS_KEY, STATE_VERSION, read_progress
from streamperf.core.rollup import Share, Shares, condense
from streamperf.engine import metrics
from streamperf.engine.adoption import PERF_TOPICS, adopt_topics
from streamperf.engine.archiving import Archive
from streamperf.engine.batch import Batch, LogEnd
from streamperf.engine.caution import Caution
from streamperf.engine.chunks import chunks
from streamperf.engine.presence import FUTURE
from streamperf.engine.reading_clock import ReadingClock
from streamperf.engine.recalling import marks_of_forgotten
from streamperf.engine.shard import Shard
from streamperf.errors import StreamperfError
from streamperf.kafka import pieces
from streamperf.kafka.bundles import BareRecord
from streamperf.kafka.control import END_OF_INPUT, NO_EVENTS, REJECTED_HEADER, read_rejection
from streamperf.kafka.expansion import OVERSIZED, OVERSIZED_REASON
from streamperf.kafka.placement import partition_of
from streamperf.kafka.topics import INPUT_TOPICS
from streamperf.model.codec import ENCODERS, encode_msgpack
from streamperf.model.events import Event, NodeRetract, NodeStatus, PoolWeight, event_key, event_topic
from streamperf.model.intake import Refusal
from streamperf.model.journal import JournalEntry
from streamperf.model.limits import MAX_RECORD_BYTES
from streamperf.model.packing import pack_events
from streamperf.model.records import Rejected
from streamperf.model.rejects import rejected
from streamperf.state.audit import DamagedBooks, audit, audit_journal, has_lost_journal
from streamperf.state.books import reopened_jobs
from streamperf.state.notes import PartitionNote

# A batch that leaves this many events is checkpointed at once, while they are in the processor's cache.
# One with three times as many is checkpointed midway too, which bounds the memory.
CHECKPOINT_EVENTS = 8_000
CHECKPOINT_BYTES = 16 * 2**20
# With a backlog, fewer and larger checkpoints get through it sooner.
BACKLOG_INTERVAL = 2.0
BACKLOG_SECONDS = 2.0
# An idle partition still stores its clock now and then.
IDLE_INTERVAL = 60.0


class JoinShard(Shard):
    """Joins the jobs, nodes and pools of one partition. All that follows from them is committed as one."""

    inputs = INPUT_TOPICS
    changelog_name = "state"
    companions = ("archive", "journal", *PERF_TOPICS)

    async def _restore(self, entries: Mapping[bytes, bytes]) -> None:
        settings = self._settings
        self._progress = progress = read_progress(entries, self._resources.partitions)
        index = ArchiveIndex(entries)
        await self._audit(entries, index)
        if progress.v < STATE_VERSION:
            progress.v = STATE_VERSION
            packs = index.offset_range()
            progress.may_have_forgotten = (packs.start if packs else self.extents["archive"].end) > 0
        lost_journal = has_lost_journal(progress, self.extents["journal"])
        adopt_topics(settings, progress, self.extents, self._resources.presence.now())
        self.offsets |= progress.offsets
        self._archive = Archive(self._resources.archive, self.number, index)
        self._clock = ReadingClock(progress.clock, self.inputs, time.monotonic())
        self._mend_clock()
        waits = Waits(settings.grace, settings.job_idle, settings.remember)
        self._partition = Partition(waits, progress.clock, ENCODERS[settings.encoding], entries)
        self._forwards: dict[tuple[str, int], list[bytes]] = {}
        self._pending_events = self._pending_bytes = self._lag = 0
        self._shared_as_of = progress.clock.arrival
        self._checkpointed_at = time.monotonic() - IDLE_INTERVAL
        # By input topic and offset. A record's bytes take the place of None once it is read.
        self._set_aside: dict[tuple[str, int], bytes | None] = {
            (order.topic, order.offset): None
            for order in self._resources.set_aside
            if order.partition == self.number and order.topic_id == self.extents[order.topic].topic_id
        }
        # The try is on record before anything is read that could end it.
        self._caution = Caution(progress, {name: self.extents[name].end for name in self.inputs})
        progress.moved_at = progress.moved_at or self._resources.presence.now()
        async with self.writer.transaction(self._noted_offsets()):
            if lost_journal:  # a broken chain tells a sink at once, even one that starts from nothing
                progress.mark = _new_mark()
                await self._write_journal(JournalEntry())
            await self._write_state(self._state_records({}))
        if progress.may_have_forgotten:
            await self._recall(reopened_jobs(entries))

    async def _recall(self, held: set[str]) -> None:
        on_progress = self._resources.on_progress
        async for marks in marks_of_forgotten(self._settings, self.number, held, self._archive, on_progress):
            async with self.writer.transaction(self._noted_offsets()):
                changes: Changes = {}
                self._progress.forgot |= bool(marks)
                await self._archive.write(self.writer, marks, changes)
                await self._write_state(self._state_records(changes))
        self._progress.may_have_forgotten = False
        async with self.writer.transaction(self._noted_offsets()):
            await self._write_state(self._state_records({}))

    async def _audit(self, entries: Mapping[bytes, bytes], index: ArchiveIndex) -> None:
        settings, progress, checksum = self._settings, self._progress, self.changelog.checksum(PROGRESS_KEY)
        try:
            audit(settings, self.number, entries, progress, checksum, index, self.extents)
            await audit_journal(settings, self.number, progress, self.extents["journal"])
        except DamagedBooks:
            # To a worker that has been replaced meanwhile, its successor's checkpoints look the same.
            await self.writer.prove_ownership(self._noted_offsets())
            raise

    def _mend_clock(self) -> None:
        if self._progress.clock.arrival > (now := self._resources.presence.now()) + FUTURE:
            self._clock.rewind(now)
            self._shared_as_of = now

    async def ingest(self, name: str, batch: Batch) -> None:
        records = (
            [self._unless_set_aside(name, r) for r in batch.records] if self._set_aside else batch.records
        )
        self._pending_bytes += sum([len(record.value or b"") for record in records])
        while records and (stride := self._caution.stride()):
            step, records = records[:stride], records[stride:]
            await self._step_cautiously(name, step)
        await self._take_in(name, records)
        self.offsets[name] = batch.end
        if self._pending_events >= CHECKPOINT_EVENTS or self._pending_bytes >= CHECKPOINT_BYTES:
            await self._checkpoint()

    async def _step_cautiously(self, name: str, records: Sequence[BareRecord]) -> None:
        async with self._resources.cautious:
            if len(records) == 1:
                await self.flush()
                self._progress.suspect = f"{name}:{self.number}:{records[0].offset}"
                async with self.writer.transaction(self._noted_offsets()):
                    await self._write_state(self._state_records({}))
            await self._take_in(name, records)
            if len(records) == 1:
                self._progress.suspect = ""
            await self._checkpoint()

    def _unless_set_aside(self, name: str, record: BareRecord) -> BareRecord:
        if (name, record.offset) not in self._set_aside:
            return record
        self._set_aside[name, record.offset] = record.value or b""
        return SimpleNamespace(offset=record.offset, timestamp=record.timestamp, value=NO_EVENTS)

    async def _take_in(self, name: str, records: Sequence[BareRecord]) -> None:
        for events, origins, last, refusals in chunks(records):
            for refusal in refusals:
                self._reject(refusal, name, last)
            await self._apply(name, events, origins)
            self._clock.advance(name, last.timestamp / 1000, time.monotonic())
            if last.value == NO_EVENTS:
                await self._obey(name, last)
            self.offsets[name] = last.offset + 1
            if self._pending_events >= 3 * CHECKPOINT_EVENTS:
                await self._checkpoint()

    def skip_expired(self, name: str, offset: int) -> None:
        lost = offset - self.offsets[name]
        reason = f"retention deleted up to {lost:,} records before they were read; import them again"
        place = {"partition": self.number, "offset": self.offsets[name]}
        self._partition.reject(
            rejected(
                Refusal("expired", reason, b""),
                self._resources.presence.now(),
                self._settings.topic(name),
                **place,
            )
        )
        self._progress.expired += lost
        self.offsets[name] = offset

    async def tick(self, ends: Mapping[str, LogEnd]) -> None:
        presence = self._resources.presence
        self._mend_clock()
        self._lag = sum(max(0, end.offset - self.offsets[name]) for name, end in ends.items())
        for name, end in ends.items():
            if end.offset <= self.offsets[name]:
                self._clock.advance(name, presence.at(end.time), time.monotonic())
        behind = self._lag and presence.now() - self._progress.clock.arrival > BACKLOG_SECONDS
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
        return self.offsets != self._progress.offsets or self._partition.is_due()

    async def _apply(self, name: str, events: list[Event], origins: Sequence[BareRecord]) -> None:
        partitions = self._resources.partitions
        self._pending_events += len(events) or 1
        keys = unknown = self._partition.unknown_jobs(events)
        if not {NodeStatus, NodeRetract, PoolWeight}.isdisjoint(map(type, events)):
            keys = [event_key(event) for event in events]
        if misplaced := {key for key in keys if partition_of(key, partitions) != self.number}:
            events, origins = self._forward(misplaced, name, events, origins)
            unknown = self._partition.unknown_jobs(events)
        for lookup in self._partition.ingest(
            events, lambda refusal, at: self._report(refusal, name, origins[at]), unknown
        ):
            lookup.found = await self._archive.fetch(lookup.keys)
        self._progress.events += len(events)

    def _forward(
        self, misplaced: set[str], name: str, events: list[Event], origins: Sequence[BareRecord]
    ) -> tuple[list[Event], list[BareRecord]]:
        """Set aside the events that belong on other partitions, and return the rest."""
        kept, kept_origins = [], []
        for event, origin in zip(events, origins, strict=True):
            if (key := event_key(event)) not in misplaced:
                kept.append(event)
                kept_origins.append(origin)
            elif len(encoded := encode_msgpack(event)) >= MAX_RECORD_BYTES:
                self._reject(
                    Refusal("limit", f"an event may have {MAX_RECORD_BYTES:,} bytes", encoded), name, origin
                )
            else:
                target = (event_topic(event), partition_of(key, self._resources.partitions))
                self._forwards.setdefault(target, []).append(encoded)
        return kept, kept_origins

    def _reject(self, refusal: Refusal, name: str, origin: BareRecord) -> None:
        self._partition.reject(self._report(refusal, name, origin))

    def _report(self, refusal: Refusal, name: str, origin: BareRecord) -> Rejected:
        self._pending_events += 1
        place = {"partition": self.number, "offset": origin.offset}
        self._progress.rejected[refusal.kind] = self._progress.rejected.get(refusal.kind, 0) + 1
        return rejected(refusal, origin.timestamp / 1000, self._settings.topic(name), **place)

    async def _obey(self, name: str, record: BareRecord) -> None:
        if (unread := self._set_aside.pop((name, record.offset), None)) is not None:
            self._reject(Refusal("set_aside", "the operator set this record aside", unread), name, record)
        elif OVERSIZED in record.headers:
            self._reject(Refusal("limit", OVERSIZED_REASON, b""), name, record)
        elif END_OF_INPUT in record.headers:
            # The marker's offset is committed last, so that a successor would finish the sealing.
            self.offsets[name] = record.offset
            self._partition.end_input(record.timestamp / 1000)
            while self._partition.clock.ending:
                await self._checkpoint()
        elif value := dict(record.headers).get(REJECTED_HEADER):
            try:
                self._partition.reject(read_rejection(value))
            except StreamperfError as error:
                self._reject(Refusal("invalid", str(error), value), name, record)

    async def _checkpoint(self) -> None:
        """The commit order. `docs/guarantees.md` says what a failure at each step does."""
        metrics.BATCH_SIZE.observe(self._pending_events)
        self._checkpointed_at, self._pending_events, self._pending_bytes = time.monotonic(), 0, 0
        self._caution.advance(self.offsets, self._resources.presence.now())
        checkpoint = self._partition.checkpoint()
        async with self.writer.transaction(self._noted_offsets()):
            await asyncio.gather(
                self._write_outputs(checkpoint),
                self._archive.write(self.writer, checkpoint.archive, checkpoint.changes),
            )
            await self._write_state(self._state_records(checkpoint.changes))
        metrics.CHECKPOINT_TIME.observe(time.monotonic() - self._checkpointed_at)
        self._resources.on_progress()

    async def _write_outputs(self, checkpoint: Checkpoint) -> None:
        write, journal = self.writer.write, checkpoint.journal
        share = self._share()
        # The roll-up has closed no window past the last share, however long ago that was.
        share.deltas = condense(journal.deltas, self._shared_as_of or share.as_of)
        self._shared_as_of = share.as_of
        share.sent = self._progress.sent = share.sent + len(share.deltas)
        forwards, self._forwards = self._forwards, {}
        await asyncio.gather(
            *(write(topic, self.number, messages) for topic, messages in checkpoint.messages.items()),
            *(
                write(*target, ((None, pack.value) for pack in pack_events(events)))
                for target, events in forwards.items()
            ),
            *([self._write_journal(journal)] if journal else []),
            write(
                "partials", 0, ((None, encode_msgpack(Shares(shares=[part]))) for part in share.in_parts())
            ),
        )

    async def _write_journal(self, entry: JournalEntry) -> None:
        progress = self._progress
        entry.follows, entry.mark = progress.mark, _new_mark()
        values = pieces.split(encode_msgpack(entry))
        offsets = await self.writer.write("journal", self.number, ((None, value) for value in values))
        progress.mark, progress.journal_offset = entry.mark, offsets[-1] + 1

    def _state_records(self, changes: Changes) -> Iterator[Message]:
        """The progress comes last, which tells a reader that the checkpoint is whole."""
        yield from self.changelog.records_for(changes)
        self._progress.checksum = self.changelog.checksum(PROGRESS_KEY)
        yield from self.changelog.records_for({PROGRESS_KEY: encode_msgpack(self._progress)})

    def _noted_offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        progress = self._progress
        note = PartitionNote(moved_at=progress.moved_at, tries=progress.tries, suspect=progress.suspect)
        note.losses = list(progress.losses.values())
        return self._input_offsets(note)

    def _share(self) -> Share:
        progress = self._progress
        return Share(
            partition=self.number,
            worker=self._resources.presence.note.name,
            time=self._resources.presence.now(),
            as_of=progress.clock.arrival,
            lag=self._lag,
            events=progress.events,
            rejected=progress.rejected,
            expired=progress.expired,
            sent=progress.sent,
        )


def _new_mark() -> int:
    return secrets.randbits(62) + 1
