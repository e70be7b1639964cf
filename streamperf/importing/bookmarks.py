"""How far a followed file has been read, and finding that place again after a restart or a rotation."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct
from xxhash import xxh3_64

from streamperf.importing.streams import DamagedFile, Stream, read_lines

BOOKMARK_VERSION = 1

# What log rotation adds to a name: a number or a date, and perhaps `.gz`.
_ROTATED_SUFFIX = re.compile(r"[._-][0-9][0-9T._-]*(\.gz)?")


class Bookmark(Struct, frozen=True, kw_only=True):
    """Everything that the first `lines` lines of a file gave has been published."""

    v: int = BOOKMARK_VERSION
    lines: int = 0
    # Of those lines. It names the file, whose name and inode may change.
    digest: str = ""
    inode: int = 0
    format: str | None = None
    # The latest header seen, for a successor that has none.
    header: tuple[str, ...] = ()

    def at_start(self) -> "Bookmark":
        """The start of the next file, which inherits the format and the header."""
        return Bookmark(format=self.format, header=self.header)


class LineDigest:
    def __init__(self) -> None:
        self.lines = 0
        self._hash = xxh3_64()

    def add(self, line: str) -> None:
        self.lines += 1
        self._hash.update(line.encode(errors="surrogateescape") + b"\n")

    def __str__(self) -> str:
        return self._hash.hexdigest()


def find_marked(path: str, bookmark: Bookmark) -> str | None:
    """The file that `bookmark` was made in: `path`, or whatever that has been renamed or copied to."""
    if not bookmark.lines:
        return None
    name = Path(path)
    stem = name.name.partition(".")[0]
    candidates = [file for file in _files_beside(name) if file[0].name.startswith(stem)]
    candidates.sort(key=lambda file: (file[1].st_ino != bookmark.inode, file[0] != name, -file[1].st_mtime))
    found = next((file for file, _ in candidates if starts_as_marked(str(file), bookmark)), None)
    if found is None:
        return None
    return path if found == name else str(found)


def rotated_next(path: str, status: os.stat_result) -> str | None:
    """The oldest rotated copy of `path` that was written after the file with this status."""
    name = Path(path)
    later = [
        (found.st_mtime_ns, str(file))
        for file, found in _files_beside(name)
        if found.st_mtime_ns > status.st_mtime_ns and _is_rotation_of(name, file.name)
    ]
    return min(later)[1] if later else None


def _is_rotation_of(name: Path, other: str) -> bool:
    return other.startswith(name.name) and bool(_ROTATED_SUFFIX.fullmatch(other, len(name.name)))


def _files_beside(name: Path) -> list[tuple[Path, os.stat_result]]:
    try:
        entries = list(name.parent.iterdir())
    except PermissionError:
        entries = [name]
    files = []
    for file in entries:
        with suppress(OSError):
            if file.is_file():
                files.append((file, file.stat()))
    return files


def starts_as_marked(path: str, bookmark: Bookmark) -> bool:
    digest = LineDigest()
    with suppress(OSError, DamagedFile), Stream(path) as stream:
        for line in islice(read_lines(stream), bookmark.lines):
            digest.add(line)
    return str(digest) == bookmark.digest
