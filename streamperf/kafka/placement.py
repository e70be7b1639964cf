"""Which partition a job, node or pool lives on, and packing events into records."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec
from aiokafka.partitioner import murmur2

from streamperf.model.codec import encode_msgpack

# Large enough to make the cost per record vanish, and small enough for a worker to take in one bite.
RECORD_TARGET_BYTES = 64_000


@lru_cache(maxsize=16_384)
def partition_of(key: str, partitions: int) -> int:
    """Where Java's default partitioner puts this key."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions


def pack_events(encoded: Iterable[bytes]) -> Iterator[bytes]:
    """Join the MessagePack events of one partition into records that each hold a list."""
    batch: list[msgspec.Raw] = []
    size = 0
    for event in encoded:
        if batch and size + len(event) > RECORD_TARGET_BYTES:
            yield encode_msgpack(batch)
            batch, size = [], 0
        batch.append(msgspec.Raw(event))
        size += len(event)
    if batch:
        yield encode_msgpack(batch)
