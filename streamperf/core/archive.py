"""Sealed jobs, packed into the records of a log, and the index that says where each one is.

Only the index is held in memory and in the changelog, at ten bytes a job. So neither a worker's memory nor a
takeover has to grow with the jobs themselves.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from xxhash import xxh32_digest

from streamperf.core.jobstore import Changes
from streamperf.model.codec import decode_record, encode_msgpack

ARCHIVE_VERSION = 1
PACK_BYTES = 64_000
SEGMENT_JOBS = 500

# An entry is the hash of a job's id, then the offset of its pack.
_HASH, _ENTRY = 4, 10
_BUCKETS = 1024


class Pack(msgspec.Struct, kw_only=True):
    v: int = ARCHIVE_VERSION
    jobs: dict[str, bytes]


class Segment(msgspec.Struct, array_like=True):
    """A stretch of the index, which is stored and forgotten as one."""

    # The numbers, and so the keys, of the log's records that it covers.
    first_record: int
    end_record: int
    # On the partition's clock.
    opened_at: float
    extended_at: float
    entries: bytes = b""


def pack_jobs(jobs: Mapping[str, bytes]) -> Iterator[Pack]:
    pack, size = Pack(jobs={}), 0
    for job_id, job in jobs.items():
        pack.jobs[job_id] = job
        size += len(job)
        if size >= PACK_BYTES:
            yield pack
            pack, size = Pack(jobs={}), 0
    if pack.jobs:
        yield pack


def unpack_jobs(data: bytes) -> dict[str, bytes]:
    return decode_record(data, Pack, ARCHIVE_VERSION).jobs


def search_index(entries: Mapping[bytes, bytes], job_id: str) -> list[int]:
    """As `ArchiveIndex.offsets`, for one look at a changelog, without building the index."""
    digest, prefix = xxh32_digest(job_id.encode()), _key(0)[:-1]
    likely = {key: value for key, value in entries.items() if key.startswith(prefix) and digest in value}
    return ArchiveIndex(likely).offsets(job_id)


class ArchiveIndex:
    def __init__(self, entries: Mapping[bytes, bytes]) -> None:
        """Read the index from a partition's changelog."""
        stored = [value for key, value in entries.items() if key.startswith(_key(0)[:-1])]
        self._segments = sorted(
            (msgspec.msgpack.decode(s, type=Segment) for s in stored), key=lambda s: s.first_record
        )
        self._buckets = [bytearray() for _ in range(_BUCKETS)]
        for segment in self._segments:
            self._enter(segment.entries)
        for segment in self._segments[:-1]:
            segment.entries = segment.entries[-_ENTRY:]

    @property
    def next_record(self) -> int:
        return self._segments[-1].end_record if self._segments else 0

    def offsets(self, job_id: str) -> list[int]:
        """The packs that may hold the job. The last that does has its present state."""
        digest = xxh32_digest(job_id.encode())
        bucket = self._buckets[(digest[0] << 8 | digest[1]) % _BUCKETS]
        found = []
        at = bucket.find(digest)
        while at >= 0:
            if at % _ENTRY == 0:
                found.append(int.from_bytes(bucket[at + _HASH : at + _ENTRY]))
            at = bucket.find(digest, at + 1)
        return found

    def add(
        self, packs: Iterable[tuple[int, Pack]], records: int, now: float, span: float, changes: Changes
    ) -> None:
        """Index packs by their offsets. They took `records` records. A segment covers at most `span` seconds."""
        entries = b"".join(
            xxh32_digest(job_id.encode()) + offset.to_bytes(_ENTRY - _HASH)
            for offset, pack in packs
            for job_id in pack.jobs
        )
        self._enter(entries)
        last = self._segments[-1] if self._segments else None
        if last is None or len(last.entries) >= SEGMENT_JOBS * _ENTRY or now > last.opened_at + span:
            if last is not None:
                last.entries = last.entries[-_ENTRY:]  # enough to know where it ends
            last = Segment(self.next_record, self.next_record, now, now)
            self._segments.append(last)
        last.entries += entries
        last.end_record += records
        last.extended_at = now
        changes[_key(last.first_record)] = encode_msgpack(last)

    def has_older(self, horizon: float) -> bool:
        return bool(self._segments) and self._segments[0].extended_at < horizon

    def forget(self, horizon: float, changes: Changes) -> range:
        """Drop the oldest segment if it is from before `horizon`, and return the records to delete."""
        if not self.has_older(horizon):
            return range(0)
        segment = self._segments.pop(0)
        changes[_key(segment.first_record)] = None
        last_offset = segment.entries[_HASH - _ENTRY :]
        for bucket in self._buckets:
            while bucket and bucket[_HASH:_ENTRY] <= last_offset:
                del bucket[:_ENTRY]
        return range(segment.first_record, segment.end_record)

    def _enter(self, entries: bytes) -> None:
        buckets = self._buckets
        for at in range(0, len(entries), _ENTRY):
            buckets[(entries[at] << 8 | entries[at + 1]) % _BUCKETS] += entries[at : at + _ENTRY]


def _key(first_record: int) -> bytes:
    return encode_msgpack(("index", first_record))
