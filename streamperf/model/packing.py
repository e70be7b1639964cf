"""Packing the events of one partition into records that each hold a list."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Raw

from streamperf.model.codec import encode_msgpack
from streamperf.model.events import Event

# Large enough to make the cost per record vanish, and small enough for a worker to decode at once.
RECORD_TARGET_BYTES = 64_000


class Pack(NamedTuple):
    value: bytes
    # Which of the events it holds.
    span: slice


def pack_events(events: Sequence[Event | bytes]) -> Iterator[Pack]:
    """In order. An event may be given as MessagePack. Only an event that is alone passes the target."""
    items = [Raw(event) if type(event) is bytes else event for event in events]
    start, count = 0, 500
    while start < len(items):
        # Encoding a list whole is much faster than event by event, so each try sets the length of the next.
        count = min(count, len(items) - start)
        value = encode_msgpack(items[start : start + count])
        fitting = max(1, int(count * 0.95 * RECORD_TARGET_BYTES / len(value)))
        if len(value) <= RECORD_TARGET_BYTES or count == 1:
            yield Pack(value, slice(start, start + count))
            start += count
        count = fitting
