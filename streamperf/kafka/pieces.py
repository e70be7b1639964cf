"""Values too large for one record, as several records of one transaction.

In a log they are consecutive, and the first byte of each says whether more follow. In a table compaction keeps no
such order, so each has a numbered key, and the value's own key holds their count. Both of those start with a byte
that MessagePack never uses.
"""

from collections.abc import Mapping

from streamperf.model.limits import MAX_VALUE_BYTES

_LAST, _MORE, _NUMBERED = b"\x00", b"\x01", b"\xc1"


def _cut(value: bytes) -> list[memoryview]:
    return [memoryview(value)[at : at + MAX_VALUE_BYTES] for at in range(0, len(value) or 1, MAX_VALUE_BYTES)]


def split(value: bytes) -> list[bytes]:
    *pieces, last = _cut(value)
    return [*(_MORE + piece for piece in pieces), _LAST + last]


def split_keyed(key: bytes, value: bytes) -> dict[bytes, bytes]:
    """The records of a large value in a table. Its own key comes last."""
    pieces = dict(zip(piece_keys(key, len(value)), map(bytes, _cut(value)), strict=True))
    return pieces | {key: _NUMBERED + len(pieces).to_bytes(4)}


def join_keyed(records: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """A table's whole values."""
    values = {key: value for key, value in records.items() if not key.startswith(_NUMBERED)}
    for key, value in values.items():
        if value.startswith(_NUMBERED):
            numbers = range(int.from_bytes(value[1:]))
            values[key] = b"".join(records.get(_piece_key(key, number), b"") for number in numbers)
    return values


def piece_keys(key: bytes, size: int) -> list[bytes]:
    """The other keys that a value of this size takes in a table."""
    count = -(-size // MAX_VALUE_BYTES) if size > MAX_VALUE_BYTES else 0
    return [_piece_key(key, number) for number in range(count)]


def _piece_key(key: bytes, number: int) -> bytes:
    return _NUMBERED + number.to_bytes(4) + key


class Joiner:
    """Puts the pieces read from one partition together again."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    @property
    def midway(self) -> bool:
        return bool(self._pieces)

    def add(self, piece: bytes) -> bytes | None:
        """The whole value, if this was its last piece."""
        self._pieces.append(piece[1:])
        if piece.startswith(_MORE):
            return None
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)
