"""Which of two events with one identity stands."""

from functools import cache
from typing import Any, TypeVar

import msgspec

from streamperf.model.codec import encode_msgpack
from streamperf.model.events import BaseEvent
from streamperf.model.intake import Refusal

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
    winner, beaten = sorted((incumbent, challenger), key=_precedence)
    loser: E | None = beaten
    if winner.version != beaten.version:
        # A corrected fact may still clash with another of its own version.
        peers = [event for event in holder.overruled or () if beaten is challenger and _peers(event, beaten)]
        loser = max(beaten, min(peers, key=_precedence), key=_precedence) if peers else None
    holder.overruled = [*(holder.overruled or ()), beaten][-MAX_OVERRULED:]
    if loser is None:
        return winner, None
    reason = (
        f"another {loser.__struct_config__.tag} with the same identity and version takes precedence; "
        "to correct an event, send it with a higher `version`"
    )
    return winner, Refusal("conflict", reason, encode_msgpack(loser))


def _precedence(event: BaseEvent) -> tuple[int, float, bytes]:
    return -event.version, event.time, _canonical(event)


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
    if hasattr(one, "job"):
        return getattr(one, "attempt", None) == getattr(other, "attempt", None)
    return one.time == other.time
