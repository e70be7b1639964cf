"""Which partition a job, node or pool lives on."""

from functools import lru_cache
from struct import unpack_from

_SEED, _MIX, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


@lru_cache(maxsize=16_384)
def partition_of(key: str, partitions: int) -> int:
    """Where Java's default partitioner puts this key: by murmur2, which aiokafka computes byte by byte."""
    data = key.encode()
    words, rest = divmod(len(data), 4)
    state = _SEED ^ len(data)
    for word in unpack_from(f"<{words}I", data):
        word = word * _MIX & _WORD
        state = (state * _MIX ^ (word ^ word >> 24) * _MIX) & _WORD
    if rest:
        state = (state ^ int.from_bytes(data[-rest:], "little")) * _MIX & _WORD
    state = (state ^ state >> 13) * _MIX & _WORD
    return int((state ^ state >> 15) & 0x7FFFFFFF) % partitions
