"""Which partition a job, node or pool lives on."""

from functools import lru_cache

from aiokafka.partitioner import murmur2


@lru_cache(maxsize=16_384)
def partition_of(key: str, partitions: int) -> int:
    """Where Java's default partitioner puts this key."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions
