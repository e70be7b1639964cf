"""`sink.db`: its schema, opening it, and the one record that says where the folder stands."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from streamperf.errors import NewerFormat, StreamperfError

DATABASE = "sink.db"
FOLDER_VERSION = 1
# One job in this many is in the sample that answers for percentiles over long ranges.
SAMPLE_EVERY = 32
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_SCHEMA = """
CREATE TABLE state (state BLOB NOT NULL);

-- Text that is committed, and may not have reached its file yet.
CREATE TABLE staged (name TEXT PRIMARY KEY, start INTEGER, anchor BLOB, text BLOB);

-- The latest revision of each attempt. `retired` is the row's serial once new work has taken over its key.
-- `written` is the record that the files show, where that is an earlier one.
CREATE TABLE attempts (
    serial INTEGER PRIMARY KEY, job TEXT, task TEXT, rank INTEGER, attempt INTEGER, retired INTEGER DEFAULT 0,
    withdrawn INTEGER DEFAULT 0, record BLOB, written BLOB,
    UNIQUE (job, task, rank, attempt, retired)
);

-- Clustered by end time, so every index is in that order too, and a page of any filter needs no sort.
-- `last_attempt` is the newest attempt's serial at sealing, which tells apart the jobs that shared an id.
CREATE TABLE jobs (
    end INTEGER, serial INTEGER, job TEXT, job_number TEXT, name TEXT, owner TEXT, status TEXT,
    queued INTEGER, start INTEGER, resp INTEGER, tasks INTEGER, workunits INTEGER, revision INTEGER,
    last_attempt INTEGER, sampled INTEGER,
    PRIMARY KEY (end, serial)
) WITHOUT ROWID;
CREATE INDEX jobs_by_id ON jobs (job);
CREATE INDEX jobs_by_number ON jobs (job_number) WHERE job_number != '';
CREATE INDEX jobs_by_name ON jobs (name) WHERE name != '';
CREATE INDEX jobs_by_owner ON jobs (owner);
CREATE INDEX jobs_by_status ON jobs (status);
CREATE INDEX jobs_sample ON jobs (end, queued, start, resp, sampled) WHERE sampled;
CREATE TABLE perfs (serial INTEGER PRIMARY KEY, perf BLOB);

-- What happened to each series in `span` seconds from `start`.
CREATE TABLE history (span INTEGER, start INTEGER, changes BLOB, PRIMARY KEY (span, start)) WITHOUT ROWID;
"""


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
    # The next offset to read, by journal partition.
    offsets: dict[int, int] = {}
    gaps: list[Gap] = []
    # How many of each the folder has had, which numbers the next.
    entries: int = 0
    jobs: int = 0
    attempts: int = 0
    gwf_rows: int = 0
    # By file, the lines that a later revision would write differently, or not at all.
    corrected: dict[str, int] = {}
    rejected: dict[str, int] = {}


def open_for_writing(folder: Path) -> sqlite3.Connection:
    db = sqlite3.connect(folder / DATABASE, isolation_level=None, timeout=30, check_same_thread=False)
    try:
        version = _version(db, folder)
        db.executescript(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864"
        )
        if not version:
            db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {FOLDER_VERSION};")
            state = FolderState(id=uuid.uuid4().hex)
            db.execute("INSERT INTO state VALUES (?)", [msgspec.json.encode(state)])
            db.commit()
    except BaseException:
        db.close()
        raise
    return db


def open_for_reading(folder: Path) -> sqlite3.Connection:
    if (folder / DATABASE).is_file():
        uri = (folder / DATABASE).resolve().as_uri() + "?mode=ro"
        db = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=30, check_same_thread=False)
        version = 0
        try:
            version = _version(db, folder)
        finally:
            if not version:
                db.close()
        if version:
            return db
    raise NoSinkFolder(
        f"{folder} is not a sink's folder: it has no {DATABASE}. "
        "Give the folder that `streamperf run`, `up` or `sink` was given as --out."
    )


class NoSinkFolder(StreamperfError):
    """No sink has written to this folder yet."""


class CannotWrite(StreamperfError):
    """The disk is full or failing. Nothing is lost, and trying again is safe."""


def _version(db: sqlite3.Connection, folder: Path) -> int:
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
    """Turn SQLite's complaints about the file into advice."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED
        advice = "Restore the folder from a backup." if damaged else "Check its disk and its permissions."
        raise StreamperfError(f"cannot use {folder / DATABASE}: {error}. {advice}") from error
