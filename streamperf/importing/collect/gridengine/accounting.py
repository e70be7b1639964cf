"""The lines of an accounting file from some time on, as it grows and is rotated.

A file is in the order in which records reached the qmaster. That is nearly the order of their ends, but the jobs of a
host that was down come late. No place is stored: one that is lost is found again by time, and a repeat is harmless.
"""

import gzip
import os
import re
import time
import zlib
from collections import deque
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from streamperf.formats.sge.places import with_rotated
from streamperf.formats.sge.record import BadLine, Record, is_skipped, parse_line, whole_seconds

RECENT_LINES = 20_000
# The search for a time goes back until it has passed this much in which nothing ended later.
_SEARCH_BYTES = 2**22
_TAIL_BYTES = 1024
_NUMBER = re.compile(r'^(?:[^:{]*:){5}(\d+):|"job_number":\s*(\d+)')
_TIME = re.compile(rb'(?:^(?:[^:\n]*+:){8,11}?\d{10,13}:\d++:|"end_time":\s*)(\d{10,16})', re.MULTILINE)


class AccountingFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The latest lines, whether they were given or came before the time that was asked for.
        self._recent: deque[str] = deque(maxlen=RECENT_LINES)
        self.damage: list[str] = []
        self._position = 0
        # The bytes before the position. They tell whether it is still the same file.
        self._tail = b""
        self._lines: Iterator[str] | None = None
        self._held: str | None = None
        # Nothing before this time is wanted, until a line after it has been met.
        self._skip_before: float | None = None
        self._is_placed = False

    @property
    def is_in_use(self) -> bool:
        """After a rotation there is no file until the next job ends."""
        return bool(self._recent) or os.path.exists(self.path)

    def lines(self, since: float, until: float | None = None) -> Iterator[str]:
        """The lines not yet given, up to the first that ended after `until`. `since` is where to start if lost."""
        if self._lines is None:
            self._lines = self._read(since)
        try:
            while (line := self._held or next(self._lines, None)) is not None:
                if until is not None or self._skip_before is not None:
                    ended = _moment(line)
                    if until is not None and until < ended <= time.time():
                        self._held = line
                        return
                    if self._skip_before is not None and ended >= self._skip_before:
                        self._skip_before = None
                self._held = None
                self._recent.append(line)
                if self._skip_before is None:
                    yield line
        except OSError:
            self._lines, self._is_placed = None, False
            raise
        self._lines = self._skip_before = None

    def recent_records(self, numbers: Container[str]) -> Iterator[Record]:
        return records_of(numbers, self._recent)

    def read_again(self, since: float) -> Iterator[str]:
        """The lines from well before that time on. It leaves the place of `lines` alone."""
        return AccountingFile(self.path)._read(since)

    def _read(self, since: float) -> Iterator[str]:
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            if self._tail or not self._is_placed:
                yield from self._rotated(since)
            self._position, self._tail, self._is_placed = 0, b"", True
            return
        with file:
            before = os.pread(file.fileno(), len(self._tail), self._position - len(self._tail))
            # A file that was absent or empty may have been written and rotated since.
            if not (self._is_placed and self._tail and before == self._tail):
                yield from self._rotated(since)
                if self._is_placed:
                    self._skip_before = None
                self._position, self._tail, self._is_placed = _search(file, since), b"", True
            file.seek(self._position)
            while (line := file.readline()).endswith(b"\n"):
                self._position += len(line)
                self._tail = (self._tail + line)[-_TAIL_BYTES:]
                if not is_skipped(text := _decode(line)):
                    yield text

    def _rotated(self, since: float) -> Iterator[str]:
        self._skip_before = since
        for path in with_rotated(self.path):
            if path == self.path or path.stat().st_mtime < since:
                continue
            with path.open("rb") as file:
                compressed = path.suffix == ".gz"
                file.seek(0 if compressed else _search(file, since))
                try:
                    for line in gzip.GzipFile(fileobj=file) if compressed else file:
                        if not is_skipped(text := _decode(line)):
                            yield text
                except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                    self.damage = [f"{path} is damaged, and the rest of it is not billed: {error}"]


def records_of(numbers: Container[str], lines: Iterable[str]) -> Iterator[Record]:
    for line in lines:
        if (found := _NUMBER.search(line)) and (found[1] or found[2]) in numbers:
            with suppress(BadLine):
                yield parse_line(line)


def _decode(line: bytes) -> str:
    # A writer that keeps its place in a truncated file leaves zeros before its next line.
    return line.decode(errors="replace").rstrip("\r\n").lstrip("\0")


def _moment(line: str) -> int:
    try:
        return parse_line(line).last_moment
    except BadLine:
        return 0


def _search(file: BinaryIO, since: float) -> int:
    """The start of a line that lies well before all that ended since then."""
    start = os.fstat(file.fileno()).st_size
    while start > 0:
        start = max(0, start - _SEARCH_BYTES)
        file.seek(start)
        block = file.read(_SEARCH_BYTES)
        if start and whole_seconds(max(map(int, _TIME.findall(block)), default=0)) < since:
            return start + block.find(b"\n") + 1
    return 0
