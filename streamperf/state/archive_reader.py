"""Fetching sealed jobs from the `archive` topic, by the offsets that its index gives."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaTimeoutError

from streamperf.core.archive import ArchiveIndex, unpack_jobs
from streamperf.core.jobstore import decode_job
from streamperf.core.state import Job
from streamperf.kafka.connection import explaining_silence, open_consumer
from streamperf.kafka.pieces import Joiner
from streamperf.settings import Settings

# A pack this near ahead is reached sooner by reading on than by asking again.
_READ_ON = 16
_PATIENCE_MS = 30_000


class ArchivePlace(NamedTuple):
    """The packs that may hold a job."""

    job: str
    partition: int
    offsets: list[int]


class ArchiveReader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        self._consumer = consumer
        self._topic = topic
        self._lock = asyncio.Lock()

    async def fetch(self, partition: int, index: ArchiveIndex, job_ids: Iterable[str]) -> dict[str, bytes]:
        """The latest archived state of those of the jobs that have one."""
        return await self.read(partition, {job: at for job in job_ids if (at := index.offsets(job))})

    async def read(self, partition: int, packs: dict[str, list[int]]) -> dict[str, bytes]:
        wanted: dict[int, list[str]] = {}
        for job_id, offsets in packs.items():
            for offset in offsets:
                wanted.setdefault(offset, []).append(job_id)
        found: dict[str, bytes] = {}
        if wanted:
            place = TopicPartition(self._topic, partition)
            async with self._lock:
                self._consumer.assign([place])
                self._consumer.seek(place, min(wanted))
                try:
                    for offset in sorted(wanted):
                        jobs = unpack_jobs(await self._read_pack(place, offset))
                        found.update((job_id, jobs[job_id]) for job_id in wanted[offset] if job_id in jobs)
                finally:
                    self._consumer.unsubscribe()  # or it would go on polling
        return found

    async def _read_pack(self, place: TopicPartition, offset: int) -> bytes:
        if offset - await self._consumer.position(place) > _READ_ON:
            self._consumer.seek(place, offset)
        joiner = Joiner()
        while fetched := await self._consumer.getmany(timeout_ms=_PATIENCE_MS, max_records=1):
            record = fetched[place][0]
            if record.offset >= offset and (pack := joiner.add(record.value)) is not None:
                return pack
        raise KafkaTimeoutError(f"no answer for offset {offset} of {place}")


@asynccontextmanager
async def open_archive(settings: Settings) -> AsyncIterator[ArchiveReader]:
    # The index names committed records only, and may do so a moment before their commit marker is written.
    options = {
        "isolation_level": "read_uncommitted",
        "max_partition_fetch_bytes": 65_536,
        "fetch_max_wait_ms": 5,
    }
    async with open_consumer(settings, auto_offset_reset="earliest", **options) as consumer:
        yield ArchiveReader(consumer, settings.topic("archive"))


async def archived_job(settings: Settings, place: ArchivePlace) -> Job | None:
    """A sealed job's latest facts, or None if the archive has no such job."""
    if not place.offsets:
        return None
    with explaining_silence(settings):
        async with open_archive(settings) as archive:
            found = await archive.read(place.partition, {place.job: place.offsets})
    return decode_job(found[place.job]) if found else None
