"""All that the workers know, read from Kafka as of a checkpoint, while they go on."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from itertools import count

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from streamperf.core.archive import ArchiveIndex, unpack_jobs
from streamperf.core.jobstore import decode_job, read_jobs
from streamperf.core.progress import PROGRESS_KEY, read_progress
from streamperf.core.restate import is_job_key, restate
from streamperf.core.state import Job
from streamperf.errors import StreamperfError
from streamperf.kafka.changelog import Changelog, checksum
from streamperf.kafka.connection import explaining_silence, open_admin, open_consumer
from streamperf.kafka.extents import read_extents
from streamperf.kafka.pieces import Joiner
from streamperf.kafka.placement import partition_of
from streamperf.kafka.records import read_partition
from streamperf.kafka.topics import partition_counts
from streamperf.model.codec import ENCODERS
from streamperf.model.journal import JournalEntry
from streamperf.settings import Settings
from streamperf.state.archive_reader import open_archive
from streamperf.state.audit import AUDITED_TOPICS, DamagedBooks, audit, has_lost_journal

# Compaction can overtake a reader, who then misses a key. Only damage looks the same each time.
_READINGS = 3


def reopened_jobs(entries: Iterable[bytes]) -> set[str]:
    """The archive's keys that a changelog with these keys overrides."""
    return {path[1] for path in map(msgspec.msgpack.decode, entries) if path[0] == "job"}


class Snapshot:
    """One partition."""

    def __init__(self, books: "Books", partition: int, entries: dict[bytes, bytes]) -> None:
        self.partition = partition
        self.entries = entries
        self.progress = read_progress(entries, books.partitions)
        self.index = ArchiveIndex(entries)
        # It stands for the journal before this offset, whose last entry has this mark. -1 is unknown.
        self.journal_offset, self.mark = self.progress.journal_offset, self.progress.mark
        self.forgot = self.progress.forgot
        self._books = books

    def is_upgrading(self) -> bool:
        return self.journal_offset < 0 or self.progress.may_have_forgotten

    async def restate(self) -> AsyncIterator[JournalEntry]:
        """Entries that add up to the whole journal before `journal_offset`, rejects aside."""
        encode = ENCODERS[self._books.settings.encoding]
        for entry in restate((), self.entries, encode):
            yield entry
            await asyncio.sleep(0)
        async for pack in self.sealed():
            for entry in restate(pack.items(), {}, encode):
                yield entry

    async def sealed(self) -> AsyncIterator[dict[str, bytes]]:
        """What only the archive has, by key, a pack at a time."""
        reopened = reopened_jobs(self.entries)
        async for pack in self._archived():
            yield {key: value for key, value in pack.items() if key not in reopened}

    async def _archived(self) -> AsyncIterator[dict[str, bytes]]:
        """The last value of each key of the archive."""
        starts = self.index.packs()
        # Values with a later entry in the index, which may be their own or share their key's hash.
        doubtful: dict[str, bytes] = {}
        joiner, first = None, 0
        async for records in self._books.read("archive", self.partition, self.index.offset_range().start):
            for record in records:
                if record.offset in starts:
                    joiner, first = Joiner(), record.offset
                if joiner is None or (pack := joiner.add(record.value or b"")) is None:
                    continue
                starts.remove(first)
                joiner = None
                last: dict[str, bytes] = {}
                for key, value in unpack_jobs(pack).items():
                    offsets = self.index.offsets(key)
                    doubtful.pop(key, None)
                    if first in offsets:
                        (last if first == offsets[-1] else doubtful)[key] = value
                yield last
                if not starts:
                    yield doubtful
                    return
        if starts:
            raise StreamperfError(
                f"partition {self.partition} of {self._books.settings.topic('archive')} lacks the sealed jobs at "
                f"offset {min(starts)}. If one of them was revised meanwhile, trying again will do."
            )


class Books:
    """Use it for one thing at a time."""

    def __init__(self, settings: Settings, consumer: AIOKafkaConsumer, partitions: int) -> None:
        self.settings = settings
        # 0 if there is no such cluster.
        self.partitions = partitions
        self._consumer = consumer

    async def snapshot(self, partition: int, upgraded: bool = False) -> Snapshot:
        """Raises DamagedBooks. With `upgraded`, it waits until a worker has tied the state to the present journal."""
        while (snapshot := await self._audited(partition)).is_upgrading() and upgraded:
            await asyncio.sleep(1)
        return snapshot

    async def _audited(self, partition: int) -> Snapshot:
        for reading in count(1):
            snapshot = Snapshot(self, partition, entries := await self.read_state(partition))
            extents = await read_extents(self._consumer, self.settings, AUDITED_TOPICS, partition)
            try:
                total = checksum(entries, PROGRESS_KEY)
                audit(self.settings, partition, entries, snapshot.progress, total, snapshot.index, extents)
                break
            except DamagedBooks:
                if reading == _READINGS:
                    raise
        if has_lost_journal(snapshot.progress, extents["journal"]):
            snapshot.journal_offset = -1
        return snapshot

    async def jobs(self, where: Callable[[str], bool] = bool) -> AsyncIterator[Job]:
        """Every job, open or sealed, whose id passes `where`."""
        for partition in range(self.partitions):
            snapshot = await self.snapshot(partition)
            for job, _ in read_jobs(snapshot.entries):
                if not job.alias and where(job.id):
                    yield job
            async for pack in snapshot.sealed():
                for key in filter(where, filter(is_job_key, pack)):
                    yield decode_job(pack[key])

    async def find(self, job_ids: Iterable[str]) -> dict[str, Job]:
        """Those of the jobs that are known, open or sealed."""
        placed: dict[int, set[str]] = {}
        for job_id in job_ids if self.partitions else ():
            placed.setdefault(partition_of(job_id, self.partitions), set()).add(job_id)
        found: dict[str, Job] = {}
        async with open_archive(self.settings) as archive:
            for partition, wanted in placed.items():
                snapshot = await self.snapshot(partition)
                found |= {
                    job.id: job
                    for job, _ in read_jobs(snapshot.entries)
                    if job.id in wanted and not job.alias
                }
                packs = {job_id: snapshot.index.offsets(job_id) for job_id in wanted - found.keys()}
                sealed = await archive.read(partition, packs)
                found |= {job_id: decode_job(archived.job) for job_id, archived in sealed.items()}
        return found

    async def read_state(self, partition: int) -> dict[bytes, bytes]:
        """Unchecked."""
        changelog = Changelog()
        async for records in self.read("state", partition):
            changelog.replay(records)
        return changelog.entries()

    def read(self, name: str, partition: int, start: int = 0) -> AsyncIterator[list[ConsumerRecord]]:
        place = TopicPartition(self.settings.topic(name), partition)
        return read_partition(self._consumer, place, 3 * self.settings.connect_timeout, start)


@asynccontextmanager
async def open_books(settings: Settings) -> AsyncIterator[Books]:
    """Creates nothing."""
    with explaining_silence(settings):
        async with open_admin(settings) as admin:
            counts = await partition_counts(admin, settings)
        if counts and (missing := [settings.topic(name) for name in AUDITED_TOPICS if name not in counts]):
            raise StreamperfError(f"Kafka lacks the topic {missing[0]}. `streamperf status` says what to do.")
        async with open_consumer(settings, auto_offset_reset="earliest", fetch_max_wait_ms=20) as consumer:
            yield Books(settings, consumer, counts.get("state", 0))
