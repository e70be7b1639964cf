"""The append-only files, and working out after a crash how much of an append got there."""

import fcntl
import gzip
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import psutil
from cramjam import lz4
from xxhash import xxh3_64_intdigest

log = logging.getLogger(__name__)

PERF, ACCOUNTING, GWF, REJECTED = FILES = ("perf.jsonl", "accounting", "workload.gwf", "rejected.jsonl")
DATABASE = "sink.db"
STORE = "store"
# The attempts that were still running when `run` ended.
RUNNING = "running.json"
SINK_LOCK = "sink.lock"
# Held during each commit. Whoever else holds it sees files that stand still.
COMMIT_LOCK = "commit.lock"

_ANCHOR_BYTES = 1024
_NETWORK_FILE_SYSTEMS = (
    *(
        "nfs",
        "cifs",
        "smb",
        "lustre",
        "gpfs",
        "beegfs",
        "ceph",
        "glusterfs",
        "panfs",
        "wekafs",
        "afs",
        "sshfs",
        "9p",
    ),
)


class Append(NamedTuple):
    """`text` belongs at `start` in the file whose bytes before that are `anchor`.

    Content names the file, because neither its name nor its inode survives rotation, copying or a restore.
    """

    name: str
    start: int
    anchor: bytes
    text: bytes

    def packed(self) -> tuple[str, int, bytes, bytes]:
        """As a row of the table `staged`."""
        return self.name, self.start, self.anchor, bytes(lz4.compress_block(self.text))

    @classmethod
    def unpacked(cls, row: tuple[str, int, bytes, bytes]) -> "Append":
        return cls(*row[:3], bytes(lz4.decompress_block(row[3])))

    @property
    def end(self) -> "FileEnd":
        last = (self.anchor + self.text[-_ANCHOR_BYTES:])[-_ANCHOR_BYTES:]
        return FileEnd(self.start + len(self.text), xxh3_64_intdigest(last))


class FileEnd(NamedTuple):
    """A file's length, and a digest of its last bytes."""

    size: int
    digest: int


NO_TEXT = Append("", 0, b"", b"").end


def end_of(file: FileIO, size: int | None = None) -> FileEnd:
    """As the file stands, or as it stood when it had this size."""
    size = os.fstat(file.fileno()).st_size if size is None else size
    length = min(size, _ANCHOR_BYTES)
    return FileEnd(size, xxh3_64_intdigest(os.pread(file.fileno(), length, size - length)))


def has_lines_after(file: FileIO, start: int) -> bool:
    """Comments and empty lines do not count."""
    with open(file.name, "rb") as text:
        text.seek(start)
        return any(line.strip() and not line.startswith(b"#") for line in text)


def is_the_sinks(path: Path) -> bool:
    path = path.resolve()
    owned = path.name in (*FILES, RUNNING, SINK_LOCK, COMMIT_LOCK) or path.name.startswith(DATABASE)
    in_store = path.parent.name == STORE and (path.parent.parent / DATABASE).exists()
    return in_store or (owned and (path.parent / DATABASE).exists())


def with_text(folder: Path) -> list[str]:
    return [name for name in FILES if (folder / name).exists() and (folder / name).stat().st_size]


def json_lines(objects: list[bytes]) -> bytes:
    text = b"\n".join([*objects, b""])
    if not text.isascii():
        # JSON allows these raw, but many readers end a line at them.
        for separator in "\x85\u2028\u2029":
            text = text.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return text


def open_log(path: Path) -> FileIO:
    return FileIO(os.fspath(path), "a+")


def plan_append(file: FileIO, name: str, text: bytes, header: bytes) -> Append:
    start = os.fstat(file.fileno()).st_size
    length = min(start, _ANCHOR_BYTES)
    anchor = os.pread(file.fileno(), length, start - length)
    if not start:
        text = header + text
    elif text and not anchor.endswith(b"\n"):
        text = b"\n" + text
    return Append(name, start, anchor, text)


def write_all(file: FileIO, text: bytes) -> None:
    rest = memoryview(text)
    while rest:
        rest = rest[file.write(rest) :]


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def settle(folder: Path, append: Append) -> bytes | None:
    """Complete the line that an interrupted append stopped in, and return the lines that are in no file yet.

    None says that the file is gone.
    """
    live = folder / append.name
    # Rotation makes names such as accounting.1, accounting-20260131.gz and perf.1.jsonl.
    rotated = sorted(path for path in folder.glob(live.stem + "?*") if path != live and path.is_file())
    found = [(done, path) for path in (live, *rotated) if (done := _arrived(path, append)) is not None]
    if not found:
        log.warning(
            "%s was taken out of %s in the middle of a commit, so its last lines may come again in the new file",
            append.name,
            folder,
        )
        return None
    done, path = max(found, key=lambda match: match[0])
    if path.suffix == ".gz":
        return append.text[append.text.rfind(b"\n", 0, done) + 1 :]
    whole = append.text.index(b"\n", done - 1) + 1 if done else 0
    if path == live or whole > done:
        with open_log(path) as file:
            if os.fstat(file.fileno()).st_size > append.start + done and done < len(append.text):
                file.truncate(append.start + done)
            write_all(file, append.text[done:whole])
            os.fsync(file.fileno())
    return append.text[whole:]


def _arrived(path: Path, append: Append) -> int | None:
    """How many bytes of the text this file has, or None if it is not the file that they were meant for."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            file.seek(append.start - len(append.anchor))
            if file.read(len(append.anchor)) != append.anchor:
                return None
            tail = file.read(len(append.text))
    except (FileNotFoundError, PermissionError, gzip.BadGzipFile, EOFError, zlib.error):
        return None
    if tail == append.text:
        return len(tail)
    # A power cut can leave zeros where data had not reached the disk.
    tail = tail.partition(b"\0")[0]
    return len(tail) if append.text.startswith(tail) else None


def open_lock(path: Path) -> FileIO:
    # Anyone who can open a lock can hold it, so the world cannot. NFS locks only what is open for writing.
    return FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o660), "r+")


def is_at(path: Path, file: FileIO) -> bool:
    """Whether the open file still has this name."""
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False


@contextmanager
def pausing(folder: Path) -> Iterator[None]:
    """Keep the sink between commits. Read access is enough."""
    with FileIO(os.open(folder / COMMIT_LOCK, os.O_RDONLY | os.O_CREAT, 0o660)) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def is_on_network(folder: Path) -> bool:
    path = folder.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype.removeprefix("fuse.").startswith(_NETWORK_FILE_SYSTEMS)


def try_lock(lock: FileIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(lock: FileIO) -> Iterator[None]:
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(lock, fcntl.LOCK_UN)
