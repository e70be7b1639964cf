"""Finding accounting files, and reading them in blocks of whole lines."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from streamperf.errors import StreamperfError
from streamperf.formats.sge.places import own_files

_GZIP_MAGIC = b"\x1f\x8b"


def default_file(out: Path | str) -> Path:
    """The sink's file, else Grid Engine's."""
    if out:
        return Path(out, "accounting")
    if root := os.environ.get("SGE_ROOT"):
        # A cluster that was upgraded has both, and writes the newer one.
        both = own_files(root)
        return max(filter(Path.exists, both), key=lambda path: path.stat().st_mtime, default=both[0])
    raise StreamperfError(
        "no accounting file is named. Give -f FILE or the sink's folder with --out DIR, or set SGE_ROOT."
    )


def blocks(path: Path, size: int) -> Iterator[bytes]:
    """About `size` bytes at a time. Only the last block can end within a line."""
    with path.open("rb") as raw:
        compressed = raw.peek(2).startswith(_GZIP_MAGIC)
        file = gzip.GzipFile(fileobj=raw) if compressed else raw
        try:
            if file.peek(3).startswith(codecs.BOM_UTF8):
                file.read(3)
            while block := file.read(size if compressed else _to_line_end(raw, size)):
                if not block.endswith(b"\n"):
                    block += file.readline()
                yield block
                if not block.endswith(b"\n"):
                    # What a writer appends from now on is the rest of that line.
                    return
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise StreamperfError(f"{path} is a damaged gzip file: {error}") from None


def _to_line_end(file: io.BufferedReader, size: int) -> int:
    """How much to read so as to end with a line, which saves copying the block to complete it."""
    if not file.seekable():
        return size
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline())
    file.seek(start)
    return size


def decode(line: bytes) -> str:
    return line.decode(errors="replace")
