"""Derived records and stored formats to and from bytes."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from streamperf.errors import NewerFormat, StreamperfError

T = TypeVar("T")
Encoder = Callable[[Any], bytes]

encode_msgpack: Encoder = msgspec.msgpack.Encoder().encode
encode_json: Encoder = msgspec.json.Encoder().encode
ENCODERS = {"msgpack": encode_msgpack, "json": encode_json}


class _Versioned(msgspec.Struct):
    v: int


def is_msgpack(data: bytes) -> bool:
    """Whether `data` starts as a MessagePack map or array does. No JSON text starts so."""
    return bool(data) and (0x80 <= data[0] <= 0x9F or 0xDC <= data[0] <= 0xDF)


def decode_record(data: bytes, kind: type[T], known_version: int = 1) -> T:
    """Decode a map with a `v`, in either encoding. A newer version is refused."""
    packed = is_msgpack(data)
    try:
        record: Any = _decoder(kind, packed)(data)  # type: ignore[arg-type]
    except msgspec.DecodeError as error:
        try:
            record = _decoder(_Versioned, packed)(data)
        except msgspec.DecodeError:
            record = None
        if record is None or record.v <= known_version:
            raise StreamperfError(f"cannot read a {kind.__name__} record: {error}") from None
    if record.v > known_version:
        raise NewerFormat(f"a {kind.__name__} record", record.v, known_version)
    return record  # type: ignore[no-any-return]


@cache
def _decoder(kind: type, packed: bool) -> Callable[[bytes], Any]:
    return msgspec.msgpack.Decoder(kind).decode if packed else msgspec.json.Decoder(kind).decode
