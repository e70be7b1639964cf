"""A partition's sealed jobs: fetching them for the core, and writing them in a checkpoint."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping

from streamperf.core.archive import LARGE_JOB_BYTES, ArchiveIndex, pack_jobs
from streamperf.core.jobstore import Changes
from streamperf.engine.transaction import Writer
from streamperf.kafka import pieces
from streamperf.model.codec import encode_msgpack
from streamperf.state.archive_reader import ArchiveReader

# Of this many fetched jobs the pack is kept in mind, so that their next revision can take its place in the index.
RECENT_JOBS = 30_000


class Archive:
    def __init__(self, reader: ArchiveReader, partition: int, index: ArchiveIndex) -> None:
        self.index = index
        self._reader = reader
        self._partition = partition
        self._fetched_from: OrderedDict[str, int] = OrderedDict()

    async def fetch(self, job_ids: Iterable[str]) -> dict[str, bytes]:
        """The last revision of those of the jobs that have one."""
        packs = {job_id: offsets for job_id in job_ids if (offsets := self.index.offsets(job_id))}
        found = await self._reader.read(self._partition, packs)
        self._fetched_from.update((job_id, archived.offset) for job_id, archived in found.items())
        while len(self._fetched_from) > RECENT_JOBS:
            self._fetched_from.popitem(last=False)
        return {job_id: archived.job for job_id, archived in found.items()}

    async def write(self, writer: Writer, jobs: Mapping[str, bytes], changes: Changes) -> None:
        """Inside a transaction, which must also write what this adds to `changes`."""
        if not jobs:
            return
        superseded = await self._earlier_revisions(jobs)
        records: list[tuple[bytes, bytes]] = []
        starts = []
        for pack in pack_jobs(jobs):
            starts.append((len(records), list(pack.jobs)))
            large = pack.large_job()
            for number, piece in enumerate(pieces.split(encode_msgpack(pack))):
                # Under the same keys, compaction drops a large job's earlier revision.
                key = f"{number} {large}" if large else str(self.index.next_record + len(records))
                records.append((key.encode(), piece))
        offsets = await writer.write("archive", self._partition, records)
        self.index.add([(offsets[at], job_ids) for at, job_ids in starts], superseded, len(records), changes)

    async def _earlier_revisions(self, jobs: Mapping[str, bytes]) -> list[tuple[int, str]]:
        """Their packs' offsets. Of a large job all, since the index must never name a pack that is gone."""
        earlier = []
        for job_id, job in jobs.items():
            if (known := self._fetched_from.pop(job_id, None)) is not None:
                earlier.append((known, job_id))
            if len(job) >= LARGE_JOB_BYTES:
                for offset in self.index.offsets(job_id):
                    if offset != known and await self._reader.read(self._partition, {job_id: [offset]}):
                        earlier.append((offset, job_id))
        return earlier
