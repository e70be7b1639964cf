"""Values too large for one record, as consecutive records of one transaction.

The first byte of each record says whether more follow.
"""

from streamperf.model.limits import MAX_VALUE_BYTES

_LAST, _MORE = b"\x00", b"\x01"


def split(value: bytes) -> list[bytes]:
    starts = range(0, len(value) or 1, MAX_VALUE_BYTES)
    return [(_LAST if at == starts[-1] else _MORE) + value[at : at + MAX_VALUE_BYTES] for at in starts]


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
