"""Decoding many stored records at once."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from streamperf.model.codec import decode_record
from streamperf.model.records import AttemptRecord, JobPerf

Record = TypeVar("Record", AttemptRecord, JobPerf)


def decode_all(encoded: Sequence[bytes], kind: type[Record]) -> list[Record]:
    with suppress(msgspec.DecodeError):
        return list(map(msgspec.msgpack.Decoder(kind).decode, encoded))
    # Some are JSON, or of a version that must be refused by name.
    return [decode_record(data, kind) for data in encoded]
