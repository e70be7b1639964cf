"""Fetching sealed jobs from the `archive` topic, by the offsets that its index gives."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaTimeoutError

from streamperf.core.archive import unpack_jobs
from streamperf.core.jobstore import decode_job
from streamperf.core.state import Job
from streamperf.kafka.connection import explaining_silence, open_consumer
from streamperf.kafka.pieces import Joiner
from streamperf.settings import Settings
from streamperf.state.audit import DamagedBooks

# A pack this near ahead is reached sooner by reading on than by asking again.
_READ_ON = 16
_PATIENCE_MS = 30_000


class ArchivePlace(NamedTuple):
    """The packs that may hold a job."""

    job: str
    partition: int
    offsets: list[int]


class Archived(NamedTuple):
    # Of its pack.
    offset: int
    job: bytes


class ArchiveReader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        self._consumer = consumer
        self._topic = topic
        self._lock = asyncio.Lock()

    async def read(self, partition: int, packs: Mapping[str, list[int]]) -> dict[str, Archived]:
        """The last revision of each job that one of its packs holds. Raises DamagedBooks if a pack is gone."""
        found: dict[str, Archived] = {}
        while packs := {job_id: at for job_id, at in packs.items() if at and job_id not in found}:
            wanted = defaultdict(list)
            for job_id, offsets in packs.items():
                wanted[offsets[-1]].append(job_id)
            found |= await self._read_packs(TopicPartition(self._topic, partition), wanted)
            # An earlier pack is needed only where the last was another job's, with the same hash.
            packs = {job_id: offsets[:-1] for job_id, offsets in packs.items()}
        return found

    async def _read_packs(
        self, place: TopicPartition, wanted: Mapping[int, Iterable[str]]
    ) -> dict[str, Archived]:
        found: dict[str, Archived] = {}
        async with self._lock:
            self._consumer.assign([place])
            self._consumer.seek(place, min(wanted))
            try:
                for offset in sorted(wanted):
                    jobs = unpack_jobs(await self._read_pack(place, offset))
                    found |= {name: Archived(offset, jobs[name]) for name in wanted[offset] if name in jobs}
            finally:
                self._consumer.unsubscribe()  # or it would go on polling
        return found

    async def _read_pack(self, place: TopicPartition, offset: int) -> bytes:
        if offset - await self._consumer.position(place) > _READ_ON:
            self._consumer.seek(place, offset)
        joiner = Joiner()
        while fetched := await self._consumer.getmany(timeout_ms=_PATIENCE_MS, max_records=1):
            record = fetched[place][0]
            if record.offset < offset:
                continue
            if record.offset > offset or record.value is None:
                raise DamagedBooks(
                    place.topic, place.partition, f"has lost the sealed jobs at offset {offset}"
                )
            if (pack := joiner.add(record.value)) is not None:
                return pack
            offset += 1
        raise KafkaTimeoutError(f"no answer for offset {offset} of {place}")


@asynccontextmanager
async def open_archive(settings: Settings) -> AsyncIterator[ArchiveReader]:
    # The index names committed records only, and may do so a moment before their commit marker is written.
    options = {
        "isolation_level": "read_uncommitted",
        "max_partition_fetch_bytes": 65_536,
        "fetch_max_wait_ms": 5,
    }
    async with open_consumer(settings, auto_offset_reset="none", **options) as consumer:
        yield ArchiveReader(consumer, settings.topic("archive"))


async def archived_job(settings: Settings, place: ArchivePlace) -> Job | None:
    """A sealed job's latest facts, or None if the archive has no such job."""
    if not place.offsets:
        return None
    with explaining_silence(settings):
        async with open_archive(settings) as archive:
            found = await archive.read(place.partition, {place.job: place.offsets})
    return decode_job(found[place.job].job) if found else None
