"""Which of two events with one identity stands."""

from functools import cache, reduce
from typing import Any, TypeVar

import msgspec

from streamperf.model.codec import encode_msgpack
from streamperf.model.events import BaseEvent, WorkMeasure
from streamperf.model.intake import Refusal
from streamperf.model.limits import MAX_ATTEMPT_SECONDS

E = TypeVar("E", bound=BaseEvent)

# Losers are kept so that each is reported once, in whatever order and however often they come.
MAX_OVERRULED = 64

_encode_sorted = msgspec.msgpack.Encoder(order="sorted").encode
_fields = cache(msgspec.structs.fields)


def is_repeat(holder: Any, incumbent: E, challenger: E) -> bool:
    return challenger == incumbent or challenger in (holder.overruled or ())


def arbitrate(holder: Any, incumbent: E, challenger: E) -> tuple[E, Refusal | None]:
    """The winner, and the refusal of a loser unless it was merely corrected by a higher version.

    The loser joins `holder.overruled`.
    """
    winner, beaten = _ranked(incumbent, challenger)
    loser: E | None = beaten
    if winner.version != beaten.version:
        # A corrected fact may still clash with another of its own version.
        peers = [event for event in holder.overruled or () if beaten is challenger and _peers(event, beaten)]
        loser = _ranked(beaten, reduce(lambda a, b: _ranked(a, b)[0], peers))[1] if peers else None
    holder.overruled = [*(holder.overruled or ()), beaten][-MAX_OVERRULED:]
    if loser is None:
        return winner, None
    reason = (
        f"another {loser.__struct_config__.tag} with the same identity and version takes precedence; "
        "to correct an event, send it with a higher `version`"
    )
    return winner, Refusal("conflict", reason, encode_msgpack(loser))


def _ranked(one: E, other: E) -> tuple[E, E]:
    if one.version != other.version:
        first = one.version > other.version
    elif one.time != other.time:
        # A time that is earlier by longer than any attempt lasts is 0, or in the wrong unit.
        first = (one.time < other.time) == (abs(one.time - other.time) <= MAX_ATTEMPT_SECONDS)
    else:
        first = _canonical(one) <= _canonical(other)
    return (one, other) if first else (other, one)


def _canonical(event: BaseEvent) -> bytes:
    """MessagePack with sorted keys, and without the fields that have their default values."""
    stated = {
        field.name: value
        for field in _fields(type(event))
        if (value := getattr(event, field.name)) != field.default
    }
    return _encode_sorted(stated | {"type": event.__struct_config__.tag})


def _peers(one: BaseEvent, other: BaseEvent) -> bool:
    """Whether two events kept by one holder have the same identity and version."""
    if type(one) is not type(other) or one.version != other.version:
        return False
    if isinstance(one, WorkMeasure) and isinstance(other, WorkMeasure):
        return (one.time, one.step) == (other.time, other.step)
    if hasattr(one, "job"):
        return getattr(one, "attempt", None) == getattr(other, "attempt", None)
    return one.time == other.time
