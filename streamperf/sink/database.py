"""`sink.db`: its schema, opening it, and the one record that says where the folder stands."""

import shlex
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from streamperf.errors import NewerFormat, StreamperfError
from streamperf.sink.files import DATABASE as DATABASE
from streamperf.sink.files import SINK_LOCK, FileEnd, is_on_network, with_text
from streamperf.sink.slices import WHOLE, Slice

FOLDER_VERSION = 2
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_SINCE_VERSION_1 = (
    "CREATE TABLE state (state BLOB NOT NULL)",
    # Text that is committed, and may not have reached its file yet.
    "CREATE TABLE staged (name TEXT PRIMARY KEY, start INTEGER, anchor BLOB, text BLOB)",
    # What happened to each series in `span` seconds from `start`.
    "CREATE TABLE history (span INTEGER, start INTEGER, changes BLOB, PRIMARY KEY (span, start)) WITHOUT ROWID",
)
# See store/segments.py.
SINCE_VERSION_2 = (
    "CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT,"
    " name, rows, weight, size, low, high, file, first, last)",
    "CREATE TABLE small_segments (segment INTEGER PRIMARY KEY, data BLOB)",
    "CREATE TABLE dead (segment INTEGER, serial INTEGER, PRIMARY KEY (segment, serial)) WITHOUT ROWID",
    "CREATE TABLE replaced (file, time)",
    f"PRAGMA user_version = {FOLDER_VERSION}",
)


class Origin(msgspec.Struct, frozen=True):
    """The journal that a folder follows. Kafka gives a topic a new id when it is created again."""

    cluster: str
    topic_id: str


class Gap(msgspec.Struct, frozen=True):
    """Journal offsets [start, end) that retention deleted before the sink read them."""

    partition: int
    start: int
    end: int


class FolderState(msgspec.Struct, kw_only=True):
    id: str
    origin: Origin | None = None
    slice: Slice = WHOLE
    # The last sink to open the folder. Any other must stop.
    writer: str = ""
    written_at: float = 0.0
    # By journal partition: the next offset to read, and the mark of the entry before it.
    offsets: dict[int, int] = {}
    marks: dict[int, int] = {}
    jobs: int = 0
    # How many of each the folder has had, which numbers the next.
    entries: int = 0
    jobs_seen: int = 0
    attempts: int = 0
    gwf_rows: int = 0
    # By file, the lines that a later revision would write differently, or not at all.
    corrected: dict[str, int] = {}
    rejected: dict[str, int] = {}
    # Where the sink left each file.
    ends: dict[str, FileEnd] = {}

    # What is wrong with the folder: see problems.py.
    rebuilding: bool = False
    gaps: list[Gap] = []
    diverged: set[int] = set()
    forgotten: bool = False
    altered: list[str] = []
    rotten: list[str] = []


class NoSinkFolder(StreamperfError):
    """No sink has written to this folder yet."""


class CannotWrite(StreamperfError):
    """The disk is full or failing. Nothing is lost, and trying again is safe."""


class Damaged(StreamperfError):
    def __init__(self, folder: Path, what: str) -> None:
        super().__init__(f"{folder} is damaged: {what}. {rebuild_advice(folder)}")


def rebuild_advice(folder: Path) -> str:
    return (
        "Restore the whole folder from a backup, or have the sink make it again from Kafka: stop the sink, "
        f"run `streamperf rebuild --out {shlex.quote(str(folder))}`, and start the sink."
    )


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """A new database is of this version. An older one stays as it is."""
    db = sqlite3.connect(folder / DATABASE, isolation_level=None, timeout=30, check_same_thread=False)
    try:
        version = version_of(db, folder)
        # The write-ahead log needs memory that all readers share, which other machines do not.
        log = "DELETE" if is_on_network(folder) else "WAL"
        db.executescript(
            f"PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = {log};"
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -16000;"
            "PRAGMA wal_autocheckpoint = 2000; PRAGMA journal_size_limit = 33554432"
        )
        if not version:
            with db:
                for statement in ("BEGIN", *_SINCE_VERSION_1, *SINCE_VERSION_2):
                    db.execute(statement)
                db.execute(
                    "INSERT INTO state VALUES (?)", [msgspec.json.encode(FolderState(id=uuid.uuid4().hex))]
                )
    except BaseException:
        db.close()
        raise
    return db


def close_for_writing(db: sqlite3.Connection, folder: Path) -> None:
    # SQLite's last writer would delete the log files, and a user who may only read could not create them
    # again. So a reader is the last to leave.
    with suppress(sqlite3.Error, StreamperfError), closing(open_for_reading(folder)):
        db.executescript(
            "PRAGMA busy_timeout = 0; PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
        )
        db.close()
    db.close()


def open_for_reading(folder: Path) -> sqlite3.Connection:
    """Of any version up to this one."""
    # Looked at first, since a sink that is just starting writes its files after its database.
    texts = with_text(folder) if (folder / SINK_LOCK).exists() else []
    if (folder / DATABASE).is_file() and (folder / DATABASE).stat().st_size:
        uri = (folder / DATABASE).resolve().as_uri() + "?mode=ro"
        db = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=30, check_same_thread=False)
        version = 0
        try:
            version = version_of(db, folder)
        finally:
            if not version:
                db.close()
        if version:
            return db
    if texts:
        raise Damaged(folder, f"its {DATABASE} is missing or empty")
    raise NoSinkFolder(
        f"{folder} is not a sink's folder: it has no {DATABASE}. "
        "Give the folder that `streamperf run`, `up` or `sink` was given as --out."
    )


def version_of(db: sqlite3.Connection, folder: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FOLDER_VERSION:
        raise NewerFormat(str(folder / DATABASE), version, FOLDER_VERSION)
    return version


def load_state(db: sqlite3.Connection) -> FolderState:
    return msgspec.json.decode(db.execute("SELECT state FROM state").fetchone()[0], type=FolderState)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[FolderState]:
    """Commit what the block does, together with its changes to the state, or nothing."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        state = load_state(db)
        yield state
        db.execute("UPDATE state SET state = ?", [msgspec.json.encode(state)])


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn SQLite's and Polars' complaints about the files into advice."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
            raise Damaged(folder, f"{DATABASE}: {error}") from error
        raise StreamperfError(
            f"cannot use {folder / DATABASE}: {error}. Check its disk and its permissions."
        ) from error
    except Exception as error:
        if type(error).__module__.startswith("polars") and str(error).startswith("parquet"):
            raise Damaged(folder, str(error).splitlines()[0]) from error
        raise
