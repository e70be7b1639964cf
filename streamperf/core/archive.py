"""Sealed jobs, packed into the records of a log, and the index that says where each one is.

Only the index is held in memory and in the changelog, at ten bytes a job. It is stored as pages, which a takeover
need not parse, and a tail of segments with the changes since the pages were written.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from xxhash import xxh32_digest

from streamperf.core.jobstore import Changes
from streamperf.model.codec import decode_record, encode_msgpack

ARCHIVE_VERSION = 2
PACK_BYTES = 64_000
# A job this large has a pack to itself, which its next revision replaces.
LARGE_JOB_BYTES = 16_000
SEGMENT_JOBS = 500
# The pages are written again once the tail has this many changes, and an eighth as many as there are jobs.
TAIL_JOBS = 100_000

# An entry is the hash of a job's id, then the offset of its pack.
_HASH, _ENTRY = 4, 10
_PLACE = struct.Struct(f"{_HASH}x{_ENTRY - _HASH}s")
_PAGES = 2048
_NO_PAGE = encode_msgpack(b"")
_decode_page = msgspec.msgpack.Decoder(bytes).decode
_SEGMENT_PREFIX = encode_msgpack(("index", 0))[:-1]


class Pack(msgspec.Struct, kw_only=True):
    v: int = ARCHIVE_VERSION
    jobs: dict[str, bytes]

    def large_job(self) -> str | None:
        job_id, job = next(iter(self.jobs.items()))
        return job_id if len(job) >= LARGE_JOB_BYTES else None


class Segment(msgspec.Struct, array_like=True):
    """A stretch of the index's tail."""

    # The numbers of the log's records that it covers.
    first_record: int
    end_record: int
    # Unused, but stored: version 1 of the state forgot segments by these times.
    opened_at: float = 0.0
    extended_at: float = 0.0
    entries: bytes = b""
    # Earlier entries, whose jobs were archived again.
    dropped: bytes = b""


def pack_jobs(jobs: Mapping[str, bytes]) -> Iterator[Pack]:
    pack, size = Pack(jobs={}), 0
    for job_id, job in jobs.items():
        if len(job) >= LARGE_JOB_BYTES:
            yield Pack(jobs={job_id: job})
            continue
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
    digest = xxh32_digest(job_id.encode())
    likely = {k: value for k, value in entries.items() if k.startswith(_SEGMENT_PREFIX) and digest in value}
    page = _page_key(_page_of(digest))
    return ArchiveIndex(likely | {page: entries.get(page, _NO_PAGE)}).offsets(job_id)


class ArchiveIndex:
    def __init__(self, entries: Mapping[bytes, bytes]) -> None:
        """Read the index from a partition's changelog."""
        stored = (value for key, value in entries.items() if key.startswith(_SEGMENT_PREFIX))
        segments = sorted(
            (msgspec.msgpack.decode(value, type=Segment) for value in stored), key=lambda s: s.first_record
        )
        self._pages = [_decode_page(entries.get(_page_key(number), _NO_PAGE)) for number in range(_PAGES)]
        self._size = sum(map(len, self._pages)) // _ENTRY
        self._tail = [segment.first_record for segment in segments]
        self._tail_size = 0
        self._last = segments[-1] if segments else Segment(0, 0)
        self._change(b"".join(s.entries for s in segments), b"".join(s.dropped for s in segments))

    def __len__(self) -> int:
        return self._size

    @property
    def next_record(self) -> int:
        return self._last.end_record

    def offset_range(self) -> range:
        """From the first pack that it names to the last."""
        pages = [page for page in self._pages if page]
        first = min((int.from_bytes(page[_HASH:_ENTRY]) for page in pages), default=0)
        return range(first, max((int.from_bytes(page[_HASH - _ENTRY :]) + 1 for page in pages), default=0))

    def packs(self) -> set[int]:
        """The offsets of all the packs that it names."""
        places = {place for page in self._pages for (place,) in _PLACE.iter_unpack(page)}
        return set(map(int.from_bytes, places))

    def offsets(self, job_id: str) -> list[int]:
        """The packs that may hold the job, in order. The last that does has its present state."""
        digest = xxh32_digest(job_id.encode())
        page = self._pages[_page_of(digest)]
        if digest not in page:
            return []
        return [int.from_bytes(page[at + _HASH : at + _ENTRY]) for at in _places(page, digest)]

    def add(
        self,
        packs: Iterable[tuple[int, Iterable[str]]],
        superseded: Iterable[tuple[int, str]],
        records: int,
        changes: Changes,
    ) -> None:
        """Index the jobs of new packs, which took `records` records, by their offsets. Drop the `superseded`."""
        entries = b"".join(_entries(offset, job_ids) for offset, job_ids in packs)
        dropped = b"".join(_entries(offset, [job_id]) for offset, job_id in superseded)
        self._change(entries, dropped)
        if len(self._last.entries) >= SEGMENT_JOBS * _ENTRY:
            self._last = Segment(self.next_record, self.next_record)
        self._last.end_record += records
        if self._tail_size >= max(TAIL_JOBS, self._size // 8):
            changes.update(
                (_page_key(number), encode_msgpack(page)) for number, page in enumerate(self._pages)
            )
            changes.update((_segment_key(first_record), None) for first_record in self._tail)
            self._tail, self._tail_size = [], 0
            self._last = Segment(self.next_record, self.next_record)
        else:
            self._last.entries += entries
            self._last.dropped += dropped
        if self._tail[-1:] != [self._last.first_record]:
            self._tail.append(self._last.first_record)
        changes[_segment_key(self._last.first_record)] = encode_msgpack(self._last)

    def _change(self, entries: bytes, dropped: bytes) -> None:
        added: defaultdict[int, bytearray] = defaultdict(bytearray)
        for at in range(0, len(entries), _ENTRY):
            added[(entries[at] << 8 | entries[at + 1]) % _PAGES] += entries[at : at + _ENTRY]
        # Unlike a bytearray, a page that is made anew has no room to spare.
        for number, news in added.items():
            self._pages[number] += news
        self._size += len(entries) // _ENTRY
        self._tail_size += (len(entries) + len(dropped)) // _ENTRY
        for at in range(0, len(dropped), _ENTRY):
            entry = dropped[at : at + _ENTRY]
            page = self._pages[number := _page_of(entry)]
            if (place := next(_places(page, entry), None)) is not None:
                self._pages[number] = page[:place] + page[place + _ENTRY :]
                self._size -= 1


def _entries(offset: int, job_ids: Iterable[str]) -> bytes:
    place = offset.to_bytes(_ENTRY - _HASH)
    return b"".join([xxh32_digest(job_id.encode()) + place for job_id in job_ids])


def _places(page: bytes, start: bytes) -> Iterator[int]:
    """Where the entries lie that begin with `start`."""
    at = page.find(start)
    while at >= 0:
        if at % _ENTRY == 0:
            yield at
        at = page.find(start, at + 1)


def _page_of(digest: bytes) -> int:
    return (digest[0] << 8 | digest[1]) % _PAGES


def _page_key(number: int) -> bytes:
    return encode_msgpack(("known", number))


def _segment_key(first_record: int) -> bytes:
    return encode_msgpack(("index", first_record))
