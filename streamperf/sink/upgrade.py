"""A folder of version 1, which had a row of SQLite for each record, into the store.

It is one transaction, so a kill at any point leaves the old folder whole.
"""

import logging
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from streamperf.model.codec import decode_record, encode_msgpack
from streamperf.model.records import AttemptRecord, JobPerf, WorkPerf
from streamperf.sink import database, files
from streamperf.sink.database import FOLDER_VERSION, FolderState
from streamperf.sink.store.attempts import ATTEMPTS
from streamperf.sink.store.history import MINUTES, SPANS, decode_changes
from streamperf.sink.store.jobs import JOBS, job_rows
from streamperf.sink.store.records import decode_all
from streamperf.sink.store.revisions import StoredAttempt, attempt_table_rows
from streamperf.sink.store.segments import Table

log = logging.getLogger(__name__)

_BYTES_AT_ONCE = 8 * 2**20
_REPORT_SECONDS = 2.0
_copying = threading.Lock()


def upgrade(db: sqlite3.Connection, folder: Path, alive: Callable[[], None] = lambda: None) -> None:
    """The caller holds both of the folder's locks."""
    if database.version_of(db, folder) < FOLDER_VERSION:
        with database.transaction(db) as state:
            for statement in database.SINCE_VERSION_2:
                db.execute(statement)
            _convert(db, db, folder, state, _Progress(f"upgrading {folder}", state, alive))
            for table in ("attempts", "jobs", "perfs"):
                db.execute(f"DROP TABLE {table}")
            db.execute("DELETE FROM history WHERE span < ?", [SPANS[1]])
            for name in files.with_text(folder):
                with files.open_log(folder / name) as file:
                    state.ends[name] = files.end_of(file)
            for append in [files.Append(*row) for row in db.execute("SELECT * FROM staged")]:
                state.ends[append.name] = append.end
                db.execute("REPLACE INTO staged VALUES (?, ?, ?, ?)", append.packed())
    # Only this gives the old tables' room back, and lets the setting take effect that does so from then on.
    if not db.execute("PRAGMA auto_vacuum").fetchone()[0]:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")


def open_upgraded(folder: Path) -> tuple[Path, sqlite3.Connection]:
    """For reading. An old folder is upgraded, or a temporary copy is if the folder is another's or in use."""
    db = database.open_for_reading(folder)
    if database.version_of(db, folder) == FOLDER_VERSION:
        return folder, db
    with closing(db):
        state = database.load_state(db)
    if not _upgrade_in_place(folder):
        with _copying:
            folder = Path(_upgraded_copy(folder.absolute(), state.id, state.entries).name)
    return folder, database.open_for_reading(folder)


def _upgrade_in_place(folder: Path) -> bool:
    path = folder / files.DATABASE
    if path.stat().st_uid != os.geteuid() or not (os.access(path, os.W_OK) and os.access(folder, os.W_OK)):
        return False
    with (
        files.open_lock(folder / files.COMMIT_LOCK) as commit_lock,
        files.locked(commit_lock),
        files.open_lock(folder / files.SINK_LOCK) as sink_lock,
    ):
        if files.try_lock(sink_lock):
            db = database.open_for_writing(folder)
            try:
                upgrade(db, folder)
            finally:
                database.close_for_writing(db, folder)
        with closing(database.open_for_reading(folder)) as db:
            return database.version_of(db, folder) == FOLDER_VERSION


@lru_cache(maxsize=2)
def _upgraded_copy(folder: Path, *moment: object) -> tempfile.TemporaryDirectory[str]:
    copy = tempfile.TemporaryDirectory(prefix="streamperf-")
    with (
        closing(database.open_for_reading(folder)) as old,
        closing(database.open_for_writing(Path(copy.name))) as new,
        database.transaction(new) as state,
    ):
        old.execute("BEGIN")
        stored = database.load_state(old)
        for field in FolderState.__struct_fields__:
            setattr(state, field, getattr(stored, field))
        days = old.execute("SELECT * FROM history WHERE span >= ?", [SPANS[1]])
        new.executemany("INSERT INTO history VALUES (?, ?, ?)", days)
        doing = f"reading {folder} through a copy, until its sink is upgraded"
        _convert(old, new, Path(copy.name), state, _Progress(doing, state, lambda: None))
    return copy


class _Progress:
    def __init__(self, doing: str, state: FolderState, alive: Callable[[], None]) -> None:
        self._doing, self._alive = doing, alive
        self._done, self._total = 0, state.attempts + state.jobs
        self._said = -_REPORT_SECONDS
        self.advance(0)

    def advance(self, records: int) -> None:
        self._alive()
        self._done += records
        if time.monotonic() - self._said >= _REPORT_SECONDS:
            self._said = time.monotonic()
            log.warning("%s: %s of %s records", self._doing, f"{self._done:,}", f"{self._total:,}")


class _Stages:
    """Version 1 had stage times and file sizes only in a WorkPerf, which speaks of its workunit's last attempt."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute(
            "CREATE TABLE stages (work, deliver, perf, PRIMARY KEY (work, deliver)) WITHOUT ROWID"
        )

    def close(self) -> None:
        self._db.close()

    def note(self, perfs: list[JobPerf]) -> None:
        self._db.executemany(
            "REPLACE INTO stages VALUES (?, ?, ?)",
            (
                (key, work.deliver, encode_msgpack(work))
                for perf in perfs
                for key, work in perf.work_stats.items()
                if work.runtime != work.clientresp
                or any(
                    (
                        work.time_data_in,
                        work.time_data_out,
                        work.size_predata,
                        work.size_infile,
                        work.out_infile,
                    )
                )
            ),
        )

    def added_to(self, attempt: StoredAttempt) -> StoredAttempt:
        record = attempt.record
        key = (f"{record.job}_{record.task}_{record.rank}", record.deliver)
        query = "SELECT perf FROM stages WHERE work = ? AND deliver = ?"
        for (data,) in self._db.execute(query, key) if self._db.total_changes else ():
            work = msgspec.msgpack.decode(data, type=WorkPerf)
            if work.checkout == (record.checkout or 0):
                record.time_data_in, record.time_data_out = work.time_data_in, work.time_data_out
                record.runtime, record.size_predata = work.runtime, work.size_predata
                record.size_infile, record.size_outfile = work.size_infile, work.out_infile
                attempt.data = encode_msgpack(record)
        return attempt


def _convert(
    old: sqlite3.Connection, new: sqlite3.Connection, folder: Path, state: FolderState, progress: _Progress
) -> None:
    attempts, jobs, minutes = (Table(new, folder, layout) for layout in (ATTEMPTS, JOBS, MINUTES))
    with closing(_Stages()) as stages:
        for rows in _chunks(
            old.execute("SELECT perf, serial, last_attempt FROM jobs JOIN perfs USING (serial)")
        ):
            encoded, serials, last_attempts = zip(*rows, strict=True)
            jobs.add(job_rows(perfs := decode_all(encoded, JobPerf), encoded, serials, last_attempts))
            stages.note(perfs)
            progress.advance(len(rows))
        for rows in _chunks(
            old.execute("SELECT record, serial, withdrawn, written FROM attempts ORDER BY serial")
        ):
            records = decode_all([row[0] for row in rows], AttemptRecord)
            stored = [_attempt(record, *row) for record, row in zip(records, rows, strict=True)]
            attempts.add(attempt_table_rows(list(map(stages.added_to, stored))))
            progress.advance(len(rows))
    for rows in _chunks(old.execute("SELECT changes, start FROM history WHERE span = 60")):
        changes = [
            (at, series, *change) for data, at in rows for series, change in decode_changes(data).items()
        ]
        minutes.add(pl.DataFrame(changes, schema=MINUTES.schema, orient="row"))
        progress.advance(0)
    state.jobs_seen = state.jobs


def _attempt(
    record: AttemptRecord, data: bytes, serial: int, withdrawn: int, written: bytes | None
) -> StoredAttempt:
    attempt = StoredAttempt(decode_record(written, AttemptRecord) if written else record, data, serial)
    if written or withdrawn:
        attempt.keep_lines()
    attempt.record, attempt.withdrawn = record, bool(withdrawn)
    return attempt


def _chunks(rows: sqlite3.Cursor) -> Iterator[list[Any]]:
    """By the size of each row's first value."""
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        if (size := size + len(row[0])) >= _BYTES_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
