"""Events that wait on disk for a broker.

Each cluster has a folder of segments. A segment is a stream of MessagePack values: `{"v": 1}`, then
`[topic, key, event, crc32 of key and event]` for each event. Only the process that made a segment appends to it, so a
crash can tear nothing but its last record. Whoever holds a segment's lock may send it, and then delete it
or replace it with the events that the broker refused.
"""

import fcntl
import logging
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgpack

from streamperf.errors import NewerFormat
from streamperf.model.codec import encode_msgpack
from streamperf.settings import Settings

log = logging.getLogger(__name__)

SPOOL_VERSION = 1
SEGMENT_BYTES = 1_000_000
# A file counts as at least this much, so that the limit also bounds the number of files.
BLOCK_BYTES = 4096
MAX_CLAIMED_SEGMENTS = 100

_HEADER = encode_msgpack({"v": SPOOL_VERSION})

# An event ready to send: its topic's short name, its key, and its MessagePack.
Parcel = tuple[str, str, bytes]


class Claim(NamedTuple):
    parcels: list[Parcel]
    segments: dict[Path, list[Parcel]]
    # The sender adds those that the broker refuses.
    unsent: set[Parcel]


class Spool:
    """One process's access to a spool that many may share."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._segment: Path | None = None
        self._used = self._uncounted = 0
        self._measured_at = -1.0
        # Segments that this release must leave alone.
        self.refused: dict[Path, Exception] = {}
        # Segments of which the broker refuses every event. They are passed over until this is cleared.
        self.held: set[Path] = set()
        self.folder = _root(settings) / f"{settings.cluster}.spool"

    def keep(self, parcels: Sequence[Parcel]) -> int:
        """Store as many of `parcels` as the limit and the disk allow, in order. Return how many."""
        kept = 0
        try:
            self._make_folder()
            while records := _records(parcels, kept, self._room()):
                self._append(b"".join(records))
                kept += len(records)
        except OSError as error:
            log.warning("streamperf: cannot write to the spool: %s", error)
        self._uncounted += len(parcels) - kept
        if self._uncounted:
            with suppress(OSError):
                self._count_dropped()
        return kept

    @contextmanager
    def claim(self) -> Iterator[Claim]:
        """Lock the oldest segments, about a megabyte in all. If the block raises nothing, only `unsent` stays."""
        claim, size = Claim([], {}, set()), 0
        with ExitStack() as locks:
            for path in self.segments():
                try:
                    data = locks.enter_context(_locked(path, "r+b")).read()
                    parcels, damaged = _read(data, path)
                    if damaged:
                        _set_aside(path, data, len(parcels))
                except (BlockingIOError, FileNotFoundError):
                    continue  # Another process has it.
                except (OSError, NewerFormat) as error:
                    log.warning("streamperf: %s", error)
                    self.refused[path] = error
                    continue
                claim.parcels.extend(parcels)
                claim.segments[path] = parcels
                size += len(data)
                if size >= SEGMENT_BYTES or len(claim.segments) == MAX_CLAIMED_SEGMENTS:
                    break
            yield claim
            for path, parcels in claim.segments.items():
                if left := [parcel for parcel in parcels if parcel in claim.unsent]:
                    self.held.add(path)
                    if len(left) < len(parcels):
                        _create(path, _HEADER + b"".join(map(_record, left)))
                else:
                    path.unlink(missing_ok=True)
                self._measured_at = -1.0

    def segments(self) -> list[Path]:
        """The segments that wait, oldest first."""
        try:
            names = sorted(name for name in os.listdir(self.folder) if name.endswith(".msgpack"))
        except OSError:
            return []
        paths = (self.folder / name for name in names)
        return [path for path in paths if path not in self.refused and path not in self.held]

    def take_dropped(self) -> int:
        """How many events found the spool full, or unwritable, since this was last asked."""
        total = 0
        for path, count in self._tallies():
            with suppress(OSError):
                path.unlink()
                total += count
        with suppress(OSError), _locked(self.folder / "dropped", "r+b", wait=True) as file:
            total += _number(file.read())
            file.truncate(0)
        return total

    def write_failure(self) -> OSError | None:
        """Why a client could not spool now, if it could not."""
        trial = self.folder / f"{os.urandom(6).hex()}.trial"
        try:
            self._make_folder()
            _create(trial, _HEADER)
            trial.unlink()
        except OSError as error:
            return error
        return None

    def _make_folder(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)

    def _count_dropped(self) -> None:
        """The count is in an empty file's name, since a full disk still has room for that. Renaming needs no lock."""
        for path, count in self._tallies():
            with suppress(OSError):
                path.rename(self._tally(count + self._uncounted))
                break
        else:
            self._tally(self._uncounted).touch(mode=0o600)
        self._uncounted = 0

    def _tally(self, count: int) -> Path:
        return self.folder.with_name(f"{self.folder.name}-dropped-{count}-{os.urandom(4).hex()}")

    def _tallies(self) -> list[tuple[Path, int]]:
        paths = self.folder.parent.glob(f"{self.folder.name}-dropped-*-*")
        return [(path, _number(path.name.split("-")[-2].encode())) for path in paths]

    def _room(self) -> int:
        if time.monotonic() > self._measured_at + 1 or self._measured_at < 0:
            self._used = 0
            for entry in os.scandir(self.folder):
                with suppress(FileNotFoundError):
                    if entry.name.endswith(".msgpack"):
                        self._used += max(entry.stat().st_size, BLOCK_BYTES)
            self._measured_at = time.monotonic()
        return self._settings.spool_limit - self._used - len(_HEADER)

    def _append(self, data: bytes) -> None:
        # After a failed write the segment may be torn, so it is ours again only on success.
        path, self._segment = self._segment, None
        if path is None or path in self.held or not _extend(path, data):
            path = self.folder / f"{time.time_ns():020d}-{os.urandom(6).hex()}.msgpack"
            data = _HEADER + data
            _create(path, data)
        self._segment = path
        self._used += len(data)


def _root(settings: Settings) -> Path:
    if settings.spool_dir:
        return Path(os.path.abspath(os.path.expanduser(settings.spool_dir)))
    import platformdirs

    return platformdirs.user_state_path("streamperf")


@contextmanager
def _locked(path: Path, mode: str, wait: bool = False) -> Iterator[BinaryIO]:
    file: BinaryIO
    with path.open(mode, buffering=0) as file:  # type: ignore[assignment]
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        try:
            if not os.fstat(file.fileno()).st_nlink:
                raise FileNotFoundError(path)
            yield file
        finally:
            # Closing would not unlock it while a forked child has the descriptor.
            fcntl.flock(file, fcntl.LOCK_UN)


def _create(path: Path, data: bytes) -> None:
    # Under another name at first, or a sender could take it for empty and delete it.
    draft = path.with_suffix(".new")
    try:
        with draft.open("wb") as file:
            _write(file, data)
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _extend(path: Path, data: bytes) -> bool:
    """Append to a segment, unless it is full, being sent or gone."""
    try:
        with _locked(path, "r+b") as file:
            if (size := file.seek(0, os.SEEK_END)) >= SEGMENT_BYTES:
                return False
            try:
                _write(file, data)
            except OSError:
                file.truncate(size)  # These events count as dropped, so none of them may be sent.
                raise
    except (BlockingIOError, FileNotFoundError):
        return False
    return True


def _write(file: BinaryIO, data: bytes) -> None:
    while data:
        data = data[os.write(file.fileno(), data) :]
    os.fsync(file.fileno())


def _records(parcels: Sequence[Parcel], start: int, room: int) -> list[bytes]:
    """About a segment's worth of the parcels from `start` on, in at most `room` bytes."""
    records, size = [], 0
    for index in range(start, len(parcels)):
        record = _record(parcels[index])
        if size >= SEGMENT_BYTES or size + len(record) > room:
            break
        records.append(record)
        size += len(record)
    return records


def _record(parcel: Parcel) -> bytes:
    topic, key, event = parcel
    return encode_msgpack((topic, key, event, _checksum(key, event)))


def _read(data: bytes, path: Path) -> tuple[list[Parcel], bool]:
    """A segment's whole records, and whether anything other than a short last one is wrong with it."""
    values = msgpack.Unpacker(max_buffer_size=len(data) + 2 * SEGMENT_BYTES)
    values.feed(data)
    parcels: list[Parcel] = []
    damaged = False
    try:
        for value in values:
            match value:
                case ["events" | "nodes" as topic, str(key), bytes(event), crc] if crc == _checksum(
                    key, event
                ):
                    parcels.append((topic, key, event))
                case {"v": int(version)} if not parcels and not damaged:
                    if version > SPOOL_VERSION:
                        raise NewerFormat(f"the spool file {path}", version, SPOOL_VERSION)
                case _:
                    damaged = True
    except (ValueError, TypeError, msgpack.UnpackException):
        damaged = True
    return parcels, damaged


def _checksum(key: str, event: bytes) -> int:
    return zlib.crc32(key.encode() + event)


def _set_aside(path: Path, data: bytes, readable: int) -> None:
    copy = path.with_suffix(".damaged")
    copy.write_bytes(data)
    log.warning("streamperf: only %d events of a spool file can be read. It is kept as %s", readable, copy)


def _number(text: bytes) -> int:
    return int(text) if text.strip().isdigit() else 0
