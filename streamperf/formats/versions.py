"""Versions for facts that a scheduler's log states more than once, and not always alike."""

from typing import TypeVar

from xxhash import xxh3_64_intdigest

from streamperf.model.codec import encode_msgpack
from streamperf.model.events import BaseEvent

E = TypeVar("E", bound=BaseEvent)

_TIME_BITS = 32
_LAST_SECOND = 2**_TIME_BITS - 1
_LENGTH_BITS = 9
_DIGEST_BITS = 19
# A version is a precedence, shifted by this, and bits that break a tie.
PRECEDENCE_SHIFT = _LENGTH_BITS + _DIGEST_BITS


def versioned(event: E, precedence: int) -> E:
    """Set the version so that the higher precedence (35 bits at most) wins, and then the fuller event.

    The rest is a digest, so that two tellings of one fact do not tie, and are not reported as a conflict.
    """
    try:
        content = encode_msgpack(event)
    except OverflowError:
        # The check that every imported event meets refuses it, with its line.
        return event
    fullness = min(len(content) // 2, 2**_LENGTH_BITS - 1)
    digest = xxh3_64_intdigest(content) >> (64 - _DIGEST_BITS)
    event.version = ((precedence << _LENGTH_BITS | fullness) << _DIGEST_BITS) | digest
    return event


def latest(time: float, then: int = 0) -> int:
    """The precedence of the later time, and at one time of the higher `then`, from 0 to 3."""
    return max(0, min(int(time), _LAST_SECOND)) << 2 | then


def earliest(time: float, then: int = 0) -> int:
    """The precedence of the earlier time, and at one time of the higher `then`, from 0 to 3."""
    return latest(_LAST_SECOND - int(time), then)


def ranked(authority: int, time: float) -> int:
    """The precedence of the higher authority, from 0 to 7, and within one of the later time."""
    return authority << _TIME_BITS | latest(time) >> 2


def revised(event: E) -> E:
    """Mark an event that tells more than the first release's reader did, and is not `versioned`.

    Imported again, it then replaces that telling. With the same version the two would be a conflict.
    """
    event.version += 1
    return event


def text_version(text: str) -> int:
    """The low bits of a version, as `versioned` sets them, from the line that tells of the fact. This is cheaper."""
    fullness = min(len(text) // 8, 2**_LENGTH_BITS - 1)
    return fullness << _DIGEST_BITS | xxh3_64_intdigest(text.encode(errors="replace")) >> (64 - _DIGEST_BITS)
