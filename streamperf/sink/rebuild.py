"""Making a folder again: its store from what Kafka keeps, and its text files from the store."""

import shutil
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from uuid import uuid4

import polars as pl

from streamperf.errors import NewerFormat, StreamperfError
from streamperf.formats.writers import accounting, gwf
from streamperf.formats.writers.columns import AttemptColumns
from streamperf.model.codec import encode_json
from streamperf.model.journal import JournalEntry
from streamperf.model.records import JobPerf
from streamperf.sink import database, files
from streamperf.sink.batch import HEADERS, BatchWriter
from streamperf.sink.database import FolderState
from streamperf.sink.files import ACCOUNTING, DATABASE, FILES, GWF, PERF, REJECTED, RUNNING, SINK_LOCK, STORE
from streamperf.sink.folder import Folder
from streamperf.sink.lease import Locks
from streamperf.sink.prepared import Prepared
from streamperf.sink.store.attempts import ATTEMPTS, WRITTEN, standing
from streamperf.sink.store.jobs import JOBS
from streamperf.sink.store.ordered import OrderedAttempts
from streamperf.sink.store.records import decode_all
from streamperf.sink.store.segments import Table

_FROM_THE_STORE = (PERF, ACCOUNTING, GWF)


def empty_for_refill(path: Path) -> Path:
    """Have the next sink fill the folder from Kafka. What it held moves to the folder that is returned."""
    if not any((path / name).exists() for name in (DATABASE, SINK_LOCK, PERF)):
        raise StreamperfError(f"{path} is not a sink's folder. A sink fills a new --out by itself.")
    with Locks(path) as locks, locks.committing():
        old = _state_of(path)
        if old and old.entries and not (old.origin or old.rebuilding):
            raise StreamperfError(f"{path} holds the results of `run --in-process`, which no Kafka has.")
        # In this order, whatever a kill leaves is either whole or plainly damaged.
        aside = _set_aside(path, (STORE, *FILES, RUNNING, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm"))
        db = database.open_for_writing(path)
        try:
            with database.transaction(db) as state:
                state.rebuilding = True
                # So that `status` knows it for the same sink.
                state.id, state.slice = (old.id, old.slice) if old else (state.id, state.slice)
        finally:
            database.close_for_writing(db, path)
    return aside


def start_refill(folder: Folder) -> None:
    """Drop whatever an interrupted one has stored."""
    with folder.changing() as state:
        for table in ("segments", "small_segments", "dead", "history", "staged"):
            folder.db.execute(f"DELETE FROM {table}")
        fresh = FolderState(
            id=state.id, origin=state.origin, slice=state.slice, writer=state.writer, rebuilding=True
        )
        for field in FolderState.__struct_fields__:
            setattr(state, field, getattr(fresh, field))


def refill(folder: Folder, entries: Sequence[JournalEntry]) -> None:
    with folder.changing() as state:
        BatchWriter(folder.db, folder.path, state).store(Prepared(entries, with_text=False), restating=True)


def rewrite_files(path: Path, progress: Callable[[int, int], None]) -> Path:
    """Returns where the old files are. `progress` gets the records that are done, and their total."""
    database.open_for_reading(path).close()
    with Folder(path, checking=False) as folder:
        if folder.state.rebuilding:
            raise StreamperfError(
                f"{path} is still to be filled from Kafka. Start its sink, which writes the files."
            )
        with folder.changing() as state:
            # Until the end, in case of a kill.
            state.altered = list(_FROM_THE_STORE)
            folder.db.execute("DELETE FROM staged")
        aside, done = _set_aside(path, _FROM_THE_STORE), 0
        _trim_rejects(path, state, aside)
        for count in write_files(folder):
            progress(done := done + count, state.jobs + state.attempts)
    return aside


def write_files(folder: Folder) -> Generator[int, None, None]:
    """Write the latest revision of everything over the text files. Yields how many records each step took."""
    with folder.changing() as state, ExitStack() as stack:
        opened = {name: stack.enter_context(files.open_log(folder.path / name)) for name in FILES}
        for name in _FROM_THE_STORE:
            opened[name].truncate(0)
            files.write_all(opened[name], HEADERS[name])
        state.gwf_rows = 0
        attempts = Table(folder.db, folder.path, ATTEMPTS)
        for count, texts in _texts(Table(folder.db, folder.path, JOBS), attempts, state):
            for name, text in texts.items():
                files.write_all(opened[name], text)
            yield count
        _forget_lines(attempts)
        for name in (*FILES, "."):
            files.sync_path(folder.path / name)
        state.ends = {name: files.end_of(file) for name, file in opened.items()}
        state.corrected, state.altered, state.rebuilding = {}, [], False


def _texts(jobs: Table, attempts: Table, state: FolderState) -> Iterator[tuple[int, dict[str, bytes]]]:
    # A job's last line counts, so the generations of an id must stay in order.
    later = pl.col("generation") > 0
    for segment in jobs.segments:
        yield _perf_lines(jobs.scan([segment]).filter(~later).sort("serial"))
    for generation in jobs.scan().filter(later).select("generation").unique().collect().to_series().sort():
        yield _perf_lines(jobs.scan().filter(generation=generation))
    for records in OrderedAttempts(attempts):
        columns, first = AttemptColumns(records), state.gwf_rows + 1
        state.gwf_rows += len(records)
        yield (
            len(records),
            {ACCOUNTING: accounting.accounting_lines(columns), GWF: gwf.gwf_rows(columns, first)},
        )


def _perf_lines(rows: pl.LazyFrame) -> tuple[int, dict[str, bytes]]:
    perfs = decode_all(rows.select("record").collect().to_series().to_list(), JobPerf)
    return len(perfs), {PERF: files.json_lines(list(map(encode_json, perfs)))}


def _forget_lines(attempts: Table) -> None:
    """Each row's lines are now those of its record, and a withdrawn one has none."""
    outdated = pl.col("written_gwf").is_not_null()
    cleared = [pl.lit(None, kind).alias(name) for name, kind in WRITTEN.items()]
    for segment in list(attempts.segments):
        if attempts.scan([segment]).select(outdated.any()).collect().item():
            attempts.rewrite(segment, standing(attempts.scan([segment])).with_columns(cleared).collect())


def _trim_rejects(path: Path, state: FolderState, aside: Path) -> None:
    """The store has no rejects. Those that the sink has yet to read would come twice."""
    left = state.ends.get(REJECTED, files.NO_TEXT)
    with files.open_log(path / REJECTED) as file:
        if files.end_of(file) != left == files.end_of(file, left.size):
            shutil.copy(path / REJECTED, aside)
            file.truncate(left.size)


def _set_aside(path: Path, names: Sequence[str]) -> Path:
    aside = path / f"replaced-{time.strftime('%Y%m%d-%H%M%S')}-{uuid4().hex[:4]}"
    aside.mkdir()
    for name in names:
        with suppress(FileNotFoundError):
            (path / name).rename(aside / name)
    return aside


def _state_of(path: Path) -> FolderState | None:
    try:
        with database.explained(path), closing(database.open_for_reading(path)) as db:
            return database.load_state(db)
    except NewerFormat:
        raise
    except StreamperfError:
        return None
