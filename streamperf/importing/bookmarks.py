"""How far a followed file has been read, and finding that place again after a restart or a rotation."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct
from xxhash import xxh3_64, xxh3_64_hexdigest

from streamperf.importing.streams import DamagedFile, Stream, read_lines

BOOKMARK_VERSION = 1

# What log rotation adds to a name: a number or a date, and perhaps the suffix of a compression.
_ROTATED_SUFFIX = re.compile(r"[._-][0-9][0-9T._-]*(\.(gz|xz|bz2|zst))?")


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
    # Of the last of those lines that was not blank. It is still there when the file's head is cut off.
    last_digest: str = ""
    trimmed: bool = False
    # What the reader learned from the file's head, and needs without it.
    kept: dict[str, str] = {}
    # In a followed folder, the day of the file.
    day: str = ""
    # That of the file's first job, so that retracting a source finds its bookmarks.
    source: str = ""

    def at_start(self) -> "Bookmark":
        """The start of the next file, which inherits the format and the header."""
        return Bookmark(format=self.format, header=self.header)

    def at_trimmed_start(self) -> "Bookmark":
        """The start of what is left of this file."""
        return Bookmark(format=self.format, header=self.header, kept=self.kept, trimmed=True)


def bookmark_key(path: str, source: str | None) -> bytes:
    """Its key in the topic `imports`."""
    return os.fsencode(f"{source or ''}:{os.path.abspath(path)}")


def line_digest(line: str) -> str:
    return xxh3_64_hexdigest(line.encode(errors="surrogateescape"))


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


def holds_last_line(path: str, bookmark: Bookmark) -> bool:
    with suppress(OSError, DamagedFile), Stream(path) as stream:
        return bookmark.last_digest in map(line_digest, islice(read_lines(stream), bookmark.lines))
    return False


def starts_as_marked(path: str, bookmark: Bookmark) -> bool:
    digest = LineDigest()
    with suppress(OSError, DamagedFile), Stream(path) as stream:
        for line in islice(read_lines(stream), bookmark.lines):
            digest.add(line)
    return str(digest) == bookmark.digest
