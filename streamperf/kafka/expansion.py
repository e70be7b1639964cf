"""A bound on what compressed batches expand to. aiokafka has none, and 39 kB of zstd can hold 1.2 GB."""

import mmap
import threading
import zlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import cramjam
from aiokafka import codec
from aiokafka.consumer import fetcher
from aiokafka.record._crecords import default_records
from aiokafka.record.memory_records import MemoryRecords

from streamperf.kafka.control import NO_EVENTS

# What stands in for a batch that was too large to expand: an empty list of events, with this header.
OVERSIZED = ("streamperf-control", b"oversized")
MAX_BATCH_BYTES = 16 * 2**20
MAX_BATCH_RECORDS = 200_000
# The rest of a partition's fetch is left for the next, once it has expanded to this.
_FETCH_BYTES = 8 * 2**20
# What a record takes in memory, beside its own bytes.
_RECORD_BYTES = 200
OVERSIZED_REASON = (
    f"a compressed batch may expand to {MAX_BATCH_BYTES:,} bytes and {MAX_BATCH_RECORDS:,} records. "
    "None of its records was read: publish them in smaller batches"
)


class _Oversized(Exception):
    pass


class _Scratch(threading.local):
    def __init__(self) -> None:
        # Only the part that was written takes memory.
        self.buffer = mmap.mmap(-1, MAX_BATCH_BYTES + 1)
        self.expanded = 0


_scratch = _Scratch()


def bound_expansion() -> None:
    """From now on, every consumer of this process gets one empty record, marked OVERSIZED, for such a batch."""
    decoders = {
        "gzip_decode": lambda data: zlib.decompressobj(31).decompress(data, MAX_BATCH_BYTES + 1),
        "snappy_decode": codec.snappy_decode,  # it cannot expand more than 22 times
        "lz4_decode": lambda data: _through_scratch(cramjam.lz4.decompress_into, data),
        "zstd_decode": lambda data: _through_scratch(cramjam.zstd.decompress_into, data),
    }
    for name, decode in decoders.items():
        setattr(default_records, name, _measured(decode))
    fetcher.MemoryRecords = _BoundedRecords


def _through_scratch(decompress_into: Callable[[bytes, Any], int], data: bytes) -> bytes:
    try:
        return _scratch.buffer[: decompress_into(bytes(data), _scratch.buffer)]
    except cramjam.DecompressionError:  # the broker has checked the batch, so only room can be lacking
        raise _Oversized from None


def _measured(decode: Callable[[bytes], bytes]) -> Callable[[bytes], bytes]:
    def measured(data: bytes) -> bytes:
        _scratch.expanded = len(expanded := decode(data))
        if len(expanded) > MAX_BATCH_BYTES:
            raise _Oversized
        return expanded

    return measured


class _BoundedRecords:
    """One partition's part of a fetch."""

    def __init__(self, data: bytes) -> None:
        self._batches = MemoryRecords(data)
        self.size_in_bytes = self._batches.size_in_bytes
        self._room = _FETCH_BYTES

    def has_next(self) -> bool:
        return self._room > 0 and self._batches.has_next()

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if not getattr(batch, "compression_type", 0):
            return batch
        # The checksum is of the compressed bytes, which expanding lets go.
        if not batch.validate_crc():
            return batch
        try:
            if batch.last_offset_delta >= MAX_BATCH_RECORDS:
                raise _Oversized
            records = iter(batch)
        except _Oversized:
            self._room = 0
            return _CheckedBatch(batch, iter([_placeholder(batch)]))
        self._room -= _scratch.expanded + _RECORD_BYTES * batch.last_offset_delta
        return _CheckedBatch(batch, records)


class _CheckedBatch:
    def __init__(self, batch: Any, records: Iterator[Any]) -> None:
        self._batch, self._records = batch, records

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        return self._records

    def validate_crc(self) -> bool:
        return True


def _placeholder(batch: Any) -> SimpleNamespace:
    return SimpleNamespace(
        offset=batch.next_offset - 1,
        timestamp=batch.max_timestamp,
        timestamp_type=batch.timestamp_type,
        key=None,
        value=NO_EVENTS,
        checksum=None,
        headers=[OVERSIZED],
    )
