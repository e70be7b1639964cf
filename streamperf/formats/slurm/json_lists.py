"""The items of the lists in a JSON object that is too large to hold, each still encoded."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

import msgspec

_LINES_AT_ONCE = 2000
# Slurm indents what is inside an item further than this.
_INSIDE_ITEM = " " * 5
_SPACE = re.compile(rb"\s*")
# msgspec skips a value ten times as fast as ijson, but tells its end only in this error.
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_skip = msgspec.json.Decoder(msgspec.Raw).decode


class Damaged(Exception):
    """Nothing further can be read."""


class JsonLists:
    """With `following`, no line is waited for that an item does not need."""

    def __init__(self, lines: Iterator[str], following: bool) -> None:
        # Of what is read next.
        self.line = 1
        self._lines = lines
        self._following = following
        self._data = b""
        self._at = 0

    def items(self, keys: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Each with its list's key and its first line. Objects may follow one another. Raises Damaged."""
        while self._peek():
            for _ in self._members(b"{", b"}"):
                key = self._value().strip().strip(b'"').decode()
                self._expect(b":")
                if key in keys and self._peek() == b"[":
                    for _ in self._members(b"[", b"]"):
                        yield key, self.line, self._value()
                else:
                    self._value()

    def _members(self, opening: bytes, closing: bytes) -> Iterator[None]:
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == b",":
                self._expect(b",")
                self._peek()
                yield
        self._expect(closing)

    def _value(self) -> bytes:
        while True:
            try:
                _skip(memoryview(self._data)[self._at :])
                return self._take(len(self._data))
            except (msgspec.DecodeError, RecursionError) as error:
                if trailing := _TRAILING.search(str(error)):
                    return self._take(self._at + int(trailing[1]) - 1)
                if "truncated" not in str(error) or not self._read_on():
                    raise Damaged(str(error).partition(" (byte")[0]) from None

    def _expect(self, sign: bytes) -> None:
        if self._peek() != sign:
            raise Damaged(f"`{sign.decode()}` is missing")
        self._at += 1

    def _peek(self) -> bytes:
        """The next character that is no space, or none at the end."""
        while True:
            if space := _SPACE.match(self._data, self._at):
                self._take(space.end())
            if self._at < len(self._data) or not self._read_on():
                return self._data[self._at : self._at + 1]

    def _take(self, end: int) -> bytes:
        taken, self._at = self._data[self._at : end], end
        self.line += taken.count(b"\n")
        return taken

    def _read_on(self) -> bool:
        """Far enough that a long item is not skipped anew for every few lines."""
        rest = self._data[self._at :]
        some = list(islice(self._lines, 1 if self._following else _LINES_AT_ONCE + rest.count(b"\n")))
        while self._following and some and some[-1].startswith(_INSIDE_ITEM):
            some.append(next(self._lines, ""))
        self._data, self._at = rest + "\n".join([*some, ""]).encode(errors="replace"), 0
        return bool(some)
