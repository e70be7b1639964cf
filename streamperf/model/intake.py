"""Input records and plain maps to checked events. A bad event is refused alone."""

import codecs
import json
import math
from typing import Any, NamedTuple, get_args

import msgspec

from streamperf.errors import InvalidEvent
from streamperf.model.attrs import USER_PREFIX, Attrs
from streamperf.model.codec import encode_json, encode_msgpack, is_msgpack
from streamperf.model.events import Event, JobSubmit, NodeStatus, WorkCheckout, WorkDeliver
from streamperf.model.limits import (
    MAX_ATTEMPT_SECONDS,
    MAX_ATTRS_BYTES,
    MAX_FUTURE_SECONDS,
    MAX_GPUS,
    MAX_INT,
    MAX_NAME_BYTES,
    MAX_RECORD_BYTES,
    MAX_REFUSALS,
    MAX_WORKUNITS,
)
from streamperf.model.records import RejectKind

_NAMES = ("job", "task", "node", "pool", "client_id", "step")
_NAME_ATTRS = ("pool", "queue", "owner")
_NAME_LISTS = ("tasks", "nodes")
_NULLABLE = ("cores", "exit_status")
_WITH_ATTRS = frozenset({JobSubmit, WorkCheckout, WorkDeliver})
_WITH_RESOURCES = frozenset({WorkCheckout, NodeStatus})
_MAX_NESTING = 16
_DECODING_ERRORS = (ValueError, OverflowError, msgspec.DecodeError, RecursionError)
_CLASSES = {kind.__struct_config__.tag: kind for kind in get_args(Event)}

_decode_msgpack = msgspec.msgpack.Decoder(Event | list[Event]).decode
_decode_json = msgspec.json.Decoder(Event | list[Event]).decode
_decode_one_msgpack = msgspec.msgpack.Decoder(Event).decode
_decode_one_json = msgspec.json.Decoder(Event).decode
_decode_attrs = msgspec.msgpack.Decoder(Attrs).decode


class OverLimit(InvalidEvent):
    """An event that is well formed, but past a stated limit."""


class Refusal(NamedTuple):
    kind: RejectKind
    reason: str
    data: bytes
    # The event's position, in a record that holds a list.
    position: int | None = None


def decode_events(data: bytes, arrival: float) -> tuple[list[Event], list[Refusal]]:
    """Decode one record: an event or a list of them, as MessagePack or JSON."""
    if len(data) > MAX_RECORD_BYTES:
        return [], [
            Refusal("limit", f"a record may have {MAX_RECORD_BYTES:,} bytes, not {len(data):,}", data)
        ]
    try:
        decoded = _decode_msgpack(data) if is_msgpack(data) else _decode_json(data)
        events: list[Event] = decoded if type(decoded) is list else [decoded]
        _check_all(events, arrival, may_be_long=_may_have_long_text(data))
    except _DECODING_ERRORS:
        return _decode_one_by_one(data, arrival)
    return events, []


def _may_have_long_text(data: bytes) -> bool:
    """Whether some text may be too long for a name. A time in MessagePack starts with two bytes that no text has."""
    at = 0
    while at >= 0 and len(data) - at > MAX_NAME_BYTES:
        at = data.rfind(b"\xcbA", at + 1, at + MAX_NAME_BYTES)
    return at < 0


def decode_singles(records: list[bytes], arrival: float) -> list[Event] | None:
    """A quick way for short records of one good event each. None if they are not all such, or not alike."""
    if max(map(len, records)) > MAX_NAME_BYTES:
        return None
    try:
        events: list[Event] = list(
            map(_decode_one_msgpack if is_msgpack(records[0]) else _decode_one_json, records)
        )
        _check_all(events, arrival, may_be_long=False)
    except _DECODING_ERRORS:
        return None
    return events


def parse_event(fields: object, arrival: float) -> Event:
    """Make a checked event from a plain map, or raise InvalidEvent."""
    if not isinstance(fields, dict):
        raise InvalidEvent(f"an event is a map, not {type(fields).__name__}")
    # Converting to one class is twenty times as fast as to their union.
    kind = _CLASSES.get(str(fields.get("type")), Event)
    try:
        try:
            event: Event = msgspec.convert(_tidied(fields), kind)
        except msgspec.ValidationError:
            event = msgspec.convert(_tidied(_whole(fields)), kind)
        encode_msgpack(event)  # a lone surrogate is a str, but is not text
    except msgspec.ValidationError as error:
        raise _explained(error, fields) from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidEvent(f"the event cannot be encoded: {error}") from None
    _check(event, arrival, True)
    return event


def check_event(event: Event, arrival: float) -> Event:
    """Check an event that was built in Python, where nothing validates the fields."""
    return parse_event({"type": event.__struct_config__.tag, **msgspec.structs.asdict(event)}, arrival)


def _decode_one_by_one(data: bytes, arrival: float) -> tuple[list[Event], list[Refusal]]:
    try:
        items, listed = _split(data)
    except _DECODING_ERRORS as error:
        return [], [Refusal("undecodable", f"neither MessagePack nor JSON: {error}", data)]
    events = []
    refusals: list[Refusal] = []
    for index, item in enumerate(items):
        position = index if listed else None
        try:
            fields = msgspec.msgpack.decode(item) if is_msgpack(data) else json.loads(item)
            events.append(parse_event(fields, arrival))
        except (ValueError, TypeError, msgspec.DecodeError, RecursionError) as error:
            if len(refusals) < MAX_REFUSALS:
                refusals.append(
                    Refusal(
                        "limit" if isinstance(error, OverLimit) else "invalid", str(error), item, position
                    )
                )
    if unreported := len(items) - len(events) - len(refusals):
        reason = f"{unreported:,} more events of this record are bad; {MAX_REFUSALS:,} a record are reported singly"
        refusals.append(Refusal("limit", reason, data))
    return events, refusals


def _split(data: bytes) -> tuple[list[bytes], bool]:
    """The bytes of each event in a record, and whether they were in a list."""
    if is_msgpack(data):
        if 0x90 <= data[0] <= 0x9F or data[0] in (0xDC, 0xDD):
            return [bytes(raw) for raw in msgspec.msgpack.decode(data, type=list[msgspec.Raw])], True
        msgspec.msgpack.decode(data, type=msgspec.Raw)
        return [data], False
    # The standard parser takes the NaN that many encoders write, so that it costs one event and not the list.
    parsed = json.loads(data.removeprefix(codecs.BOM_UTF8).decode())
    if isinstance(parsed, list):
        return [json.dumps(item).encode() for item in parsed], True
    return [data], False


def _tidied(fields: dict[Any, Any]) -> dict[Any, Any]:
    """Numbers given as names become text, and a null stands for an absent field."""
    tidy = {key: value for key, value in fields.items() if value is not None or key in _NULLABLE}
    for key in _NAMES:
        if key in tidy:
            tidy[key] = _as_name(tidy[key])
    for key in _NAME_LISTS:
        if isinstance(tidy.get(key), list | tuple):
            tidy[key] = [_as_name(name) for name in tidy[key]]
    if isinstance(tidy.get("usage"), dict):
        tidy["usage"] = {key: value for key, value in tidy["usage"].items() if value is not None}
    return tidy


def _as_name(value: object) -> object:
    return str(value) if type(value) is int else value


def _whole(value: Any) -> Any:
    """`value` with numbers such as 4.0 made integers, since many tools write every number so."""
    if isinstance(value, dict):
        return {key: item if key == "attrs" else _whole(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_INT else value


def _explained(error: msgspec.ValidationError, fields: dict[Any, Any]) -> InvalidEvent:
    # Only the message's end is msgspec's own: its start may quote a value of any length.
    fault, at, field = str(error).replace("`$.", "`").rpartition(" - at ")
    message = fault[:500] + at + field
    if field == "`type`" and message.startswith("Invalid value"):
        return InvalidEvent(f"unknown event type {str(fields['type'])[:100]!r}")
    if field == "`time`" and isinstance(fields["time"], float | int):
        return InvalidEvent(f"`time` must be Unix seconds from 0 on, not {fields['time']}")
    if field == "`v`" and isinstance(fields["v"], int) and fields["v"] > 1:
        return InvalidEvent(
            f"the event has schema version {fields['v']}, and this streamperf reads 1: upgrade it"
        )
    if message.startswith(f"Expected `str` of length <= {MAX_NAME_BYTES}"):
        return _long_name(field)
    if f"<= {MAX_WORKUNITS} " in message:
        return OverLimit(f"a job may have {MAX_WORKUNITS:,} workunits, and {field} asks for more")
    return InvalidEvent(message)


def _long_name(field: str) -> OverLimit:
    return OverLimit(f"a name may have {MAX_NAME_BYTES:,} bytes, and {field} has more")


def _check_all(events: list[Event], arrival: float, may_be_long: bool) -> None:
    """As `_check` for each, without the call for those that plainly pass."""
    latest = arrival + MAX_FUTURE_SECONDS
    may_be_long = may_be_long and max(map(len, map(encode_msgpack, events)), default=0) > MAX_NAME_BYTES
    for event in events:
        if type(event) is WorkCheckout:
            plain = event.attrs is None and event.resources is None
        elif type(event) is WorkDeliver:
            plain = event.attrs is None and (event.wallclock or 0) <= MAX_ATTEMPT_SECONDS
        else:
            plain = type(event) is not JobSubmit and type(event) is not NodeStatus
        if may_be_long or not plain or event.time > latest:
            _check(event, arrival, may_be_long)


def _check(event: Event, arrival: float, may_be_long: bool) -> None:
    if event.time > arrival + MAX_FUTURE_SECONDS:
        hint = "; it looks like milliseconds, and must be seconds" if 1e11 < event.time < 1e14 else ""
        raise OverLimit(f"`time` {event.time:.0f} is more than one day in the future{hint}")
    fields: Any = event
    kind = type(event)
    if kind in _WITH_ATTRS and fields.attrs is not None:
        fields.attrs = _checked_attrs(fields.attrs)
    if kind is WorkDeliver and (fields.wallclock or 0) > MAX_ATTEMPT_SECONDS:
        raise OverLimit(f"an attempt may last {MAX_ATTEMPT_SECONDS:,} seconds, and `wallclock` is more")
    if kind in _WITH_RESOURCES and fields.resources and fields.resources.get("gpu", 0) > MAX_GPUS:
        raise OverLimit(f"`resources.gpu` may be {MAX_GPUS:,} at most")
    if may_be_long and len(encode_msgpack(event)) > MAX_NAME_BYTES:
        _check_sizes(event)


def _check_sizes(event: Event) -> None:
    """The types count characters, and the limits are in bytes."""
    attrs = getattr(event, "attrs", None) or {}
    names = [(key, getattr(event, key, "")) for key in _NAMES]
    names += [(key, name) for key in _NAME_LISTS for name in getattr(event, key, ())]
    names += [(f"attrs.{key}", str(attrs.get(key, ""))) for key in _NAME_ATTRS]
    for key, name in names:
        if len(name.encode()) > MAX_NAME_BYTES:
            raise _long_name(f"`{key}`")


def _checked_attrs(attrs: dict[str, Any]) -> dict[str, Any] | None:
    """The known keys and the user's, in one order whatever the sender's was. Others are dropped."""
    checked: dict[str, Any]
    try:
        encoded = encode_msgpack(attrs)
        try:
            checked = _decode_attrs(encoded)  # type: ignore[assignment]
        except msgspec.ValidationError:
            known = {key: _whole(value) for key, value in attrs.items() if value is not None}
            checked = _decode_attrs(encode_msgpack(known))  # type: ignore[assignment]
    except (msgspec.ValidationError, OverflowError) as error:
        raise InvalidEvent(str(error).replace("`$.", "`attrs.")) from None
    if len(checked) < len(attrs):
        checked |= {
            key: _plain(key, value, 0)
            for key, value in attrs.items()
            if key.startswith(USER_PREFIX) and value is not None
        }
    if len(encoded) > MAX_ATTRS_BYTES and (size := len(encode_msgpack(checked))) > MAX_ATTRS_BYTES:
        raise OverLimit(f"`attrs` may have {MAX_ATTRS_BYTES:,} bytes, not {size:,}")
    return dict(sorted(checked.items())) or None


def _plain(key: str, value: object, depth: int) -> object:
    """A user's value, provided that both encodings can carry it."""
    if depth < _MAX_NESTING:
        if isinstance(value, list | tuple):
            return [_plain(key, item, depth + 1) for item in value]
        if isinstance(value, dict) and all(isinstance(name, str) for name in value):
            return {name: _plain(key, item, depth + 1) for name, item in sorted(value.items())}
        if value is None or isinstance(value, str):
            return value
        if (isinstance(value, int) and abs(value) <= MAX_INT) or (
            isinstance(value, float) and math.isfinite(value)
        ):
            return value
    raise InvalidEvent(f"`attrs.{key[:100]}` must be plain JSON data, at most {_MAX_NESTING} levels deep")


def preview(data: bytes) -> str:
    """The start of a record as text, with MessagePack shown as JSON."""
    if is_msgpack(data):
        try:
            data = encode_json(msgspec.msgpack.decode(data))
        except (ValueError, TypeError, msgspec.DecodeError, RecursionError):
            return data[:250].hex()
    return data[:500].decode(errors="backslashreplace")
