"""Which partition a job, node or pool lives on."""

from functools import cache, lru_cache
from struct import Struct

_SEED, _MIXER, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


@lru_cache(maxsize=16_384)
def partition_of(key: str, partitions: int) -> int:
    """Where Java's default partitioner puts this key."""
    return (_murmur2(key.encode()) & 0x7FFFFFFF) % partitions


def _murmur2(data: bytes) -> int:
    """aiokafka's goes byte by byte, which would be a twentieth of a small job's whole cost."""
    count, rest = divmod(len(data), 4)
    state = _SEED ^ len(data)
    for word in _words(count).unpack_from(data):
        word = word * _MIXER & _WORD
        state = (state * _MIXER ^ (word ^ word >> 24) * _MIXER) & _WORD
    if rest:
        state = (state ^ int.from_bytes(data[-rest:], "little")) * _MIXER & _WORD
    state = (state ^ state >> 13) * _MIXER & _WORD
    return state ^ state >> 15


@cache
def _words(count: int) -> Struct:
    return Struct(f"<{count}I")
