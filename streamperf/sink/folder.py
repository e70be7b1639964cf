"""The sink's folder, and the commit that puts every line into its files exactly once.

A batch is staged in one database transaction, with its offsets. Then its text is appended, synced and
unstaged. Whatever interrupts that, the next commit first finishes the staged text from where it stopped.
"""

import errno
import logging
import os
import random
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path
from typing import Self

from streamperf.errors import StreamperfError
from streamperf.model.journal import JournalEntry
from streamperf.sink import database, files
from streamperf.sink.batch import HEADERS, BatchWriter
from streamperf.sink.database import DATABASE, CannotWrite, FolderState, Gap, Origin, rebuild_advice
from streamperf.sink.files import FILES, Append
from streamperf.sink.lease import Lease
from streamperf.sink.prepared import Prepared
from streamperf.sink.problems import rewrite_advice
from streamperf.sink.slices import WHOLE, Slice, slices_in
from streamperf.sink.store import segments

log = logging.getLogger(__name__)

OpenFiles = Mapping[str, FileIO]

# A batch passes through SQLite's log and its database on the way to the files, and takes room in each.
_ROOM_PER_BYTE = 3
_SWEEP_SECONDS = 60.0
_FILES_A_SWEEP = 3
_SPARE_ROOM = 256 * 1024


class Folder:
    """The one writer of a folder. Entering takes its lock, and finishes what a crash left undone."""

    def __init__(
        self, path: str | os.PathLike[str], alive: Callable[[], None] = lambda: None, checking: bool = True
    ) -> None:
        """`alive` is called often during an upgrade. Without `checking`, entering does not look at the text files."""
        self.path = Path(path)
        self._alive = alive
        self._checking = checking

    def __enter__(self) -> Self:
        with ExitStack() as stack, self._explained():
            self.path.mkdir(parents=True, exist_ok=True)
            slices_in(self.path, WHOLE)
            self._refuse_foreign_files()
            self._lease = stack.enter_context(Lease(self.path, self._alive))
            self.db = self._lease.db
            self._swept = -_SWEEP_SECONDS
            if self._checking:
                self.commit([], {})
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @property
    def state(self) -> FolderState:
        with database.explained(self.path):
            return database.load_state(self.db)

    def commit(
        self,
        entries: Sequence[JournalEntry] | Prepared,
        offsets: Mapping[int, int],
        marks: Mapping[int, int] | None = None,
    ) -> None:
        """Add these entries, and note the next offset and the last mark of each of these journal partitions.

        After CannotWrite, `state` says whether the batch was taken. A taken batch is finished by the next
        commit. One with no entries does only that, and replaces files that were rotated away.
        """
        batch = entries if isinstance(entries, Prepared) else Prepared(entries)
        with self._writing() as state:
            if state.rebuilding:
                return
            self._recover()
            with self._open_files() as opened:
                self._check_files(opened)
                if (
                    batch.entries
                    or offsets
                    or any(HEADERS[name] and not opened[name].tell() for name in FILES)
                ):
                    self._finish(opened, self._stage(opened, batch, offsets, marks or {}))
            if time.monotonic() - self._swept > _SWEEP_SECONDS:
                self._swept = time.monotonic()
                self._look_after_store(state)

    def _look_after_store(self, state: FolderState) -> None:
        paths = segments.files_in_use(self.db, self.path)
        segments.sweep(self.db, self.path)
        checked = {
            *random.sample(paths, min(len(paths), _FILES_A_SWEEP)),
            *(p for p in paths if p.name in state.rotten),
        }
        if (rotten := sorted(path.name for path in checked if segments.has_rotted(path))) != state.rotten:
            with database.transaction(self.db) as state:
                state.rotten = rotten

    def reserve_commit(self) -> bool:
        """Whether the next commit can start at once. If so, no backup or rotation can get in before it."""
        return self._lease.locks.reserve_commit()

    @contextmanager
    def changing(self) -> Iterator[FolderState]:
        """A transaction that adds no lines."""
        with self._writing(), database.transaction(self.db) as state:
            yield state

    def claim(self, own: Slice) -> None:
        """Tie the folder to these partitions. One with others' jobs too would count them twice."""
        state = self.state
        if state.slice == own:
            return
        if state.origin or state.entries:
            raise StreamperfError(
                f"{self.path} holds {state.slice}, not {own}. Check --slice, and give as --out the folder that "
                "the slices are in."
            )
        with self.changing() as state:
            state.slice = own

    def follow(self, origin: Origin) -> None:
        """Tie the folder to a journal. Offsets and counters mean nothing beside those of another."""
        state = self.state
        if state.origin == origin:
            return
        if state.origin and state.origin.cluster != origin.cluster:
            holds = f"the books of cluster {state.origin.cluster}, not {origin.cluster}"
        elif state.origin:
            holds = f"the books of an earlier cluster {origin.cluster}: this is another Kafka, or its topics are new"
        else:
            holds = "the results of `run --in-process`"
        if state.entries:
            raise StreamperfError(
                f"{self.path} holds {holds}. Check --broker and --cluster. If they are right, "
                "give this cluster a new --out, or empty this one with `streamperf rebuild`."
            )
        with self.changing() as state:
            state.origin, state.offsets, state.marks, state.gaps = origin, {}, {}, []

    def skip(self, gaps: Sequence[Gap]) -> None:
        """Go on after offsets that can no longer be read, and remember that they are missing."""
        with self.changing() as state:
            state.gaps += gaps
            state.marks |= {gap.partition: -1 for gap in gaps}
            state.offsets |= {gap.partition: gap.end for gap in gaps}

    def _stage(
        self,
        opened: OpenFiles,
        batch: Prepared,
        offsets: Mapping[int, int],
        marks: Mapping[int, int],
    ) -> list[Append]:
        with database.transaction(self.db) as state:
            state.offsets |= offsets
            state.marks |= marks
            state.diverged -= marks.keys()
            state.written_at = time.time()
            writer = BatchWriter(self.db, self.path, state)
            writer.store(batch)
            return self._plan(opened, writer.texts(batch), state)

    def _plan(self, opened: OpenFiles, texts: Mapping[str, bytes], state: FolderState) -> list[Append]:
        planned = (files.plan_append(opened[name], name, text, HEADERS[name]) for name, text in texts.items())
        appends = [append for append in planned if append.text]
        self._require_room(sum(len(append.text) for append in appends) * _ROOM_PER_BYTE)
        self.db.executemany("INSERT INTO staged VALUES (?, ?, ?, ?)", map(Append.packed, appends))
        state.ends |= {append.name: append.end for append in appends}
        return appends

    def _finish(self, opened: OpenFiles, appends: Sequence[Append]) -> None:
        for append in appends:
            self._append(opened[append.name], append)
        for append in appends:
            self._sync(opened[append.name], append)
        if appends:
            with database.transaction(self.db) as state:
                self._unstage()
                # Rotation may have emptied a file just before the append.
                state.ends |= {append.name: files.end_of(opened[append.name]) for append in appends}

    def _check_files(self, opened: OpenFiles) -> None:
        """Each must end where the sink left it, or have been rotated."""
        ends = self.state.ends
        for name, file in opened.items():
            left, found = ends.get(name, files.NO_TEXT), files.end_of(file)
            if found == left:
                continue
            grown = files.end_of(file, left.size) == left
            if grown and files.has_lines_after(file, left.size):
                raise StreamperfError(
                    f"{self.path / name} has lines that {DATABASE} does not know, so going on could write them "
                    f"twice. Was only {DATABASE} restored? {rewrite_advice(self.path)}"
                )
            with database.transaction(self.db) as state:
                state.ends[name] = found
                if not grown and found.size:
                    self._note_altered(state, name)

    def _note_altered(self, state: FolderState, name: str) -> None:
        log.warning("%s is not as the sink left it. %s", self.path / name, rewrite_advice(self.path))
        state.altered = sorted({*state.altered, name})

    def _append(self, file: FileIO, append: Append) -> None:
        files.write_all(file, append.text)

    def _sync(self, file: FileIO, append: Append) -> None:
        os.fsync(file.fileno())
        if not append.start:
            files.sync_path(self.path)

    def _unstage(self) -> None:
        self.db.execute("DELETE FROM staged WHERE true")

    def _recover(self) -> None:
        staged = list(map(Append.unpacked, self.db.execute("SELECT * FROM staged")))
        if not staged:
            return
        settled = [(append, files.settle(self.path, append)) for append in staged]
        files.sync_path(self.path)
        with self._open_files() as opened:
            with database.transaction(self.db) as state:
                self._unstage()
                texts = {}
                for append, rest in settled:
                    if rest is None and opened[append.name].tell():
                        self._note_altered(state, append.name)
                    texts[append.name] = (append.text if rest is None else rest).removeprefix(
                        HEADERS[append.name]
                    )
                appends = self._plan(opened, texts, state)
            self._finish(opened, appends)

    @contextmanager
    def _open_files(self) -> Iterator[OpenFiles]:
        # Opened by name for each commit, so that rotation needs no signal.
        with ExitStack() as stack:
            yield {name: stack.enter_context(files.open_log(self.path / name)) for name in FILES}

    def _require_room(self, size: int) -> None:
        """Stop before the disk is full, rather than in the middle of a line."""
        if size and shutil.disk_usage(self.path).free < size + _SPARE_ROOM:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def _writing(self) -> Iterator[FolderState]:
        with self._explained(), self._lease.writing() as state:
            yield state

    @contextmanager
    def _explained(self) -> Iterator[None]:
        advice = "Nothing is lost: free some space or repair the disk."
        with database.explained(self.path):
            try:
                yield
            except OSError as error:
                if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise StreamperfError(
                        f"the file system of {self.path} cannot lock files. Give --out a folder on a local disk."
                    ) from error
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS):
                    raise
                raise CannotWrite(f"cannot write to {self.path}: {error.strerror}. {advice}") from error
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                    raise CannotWrite(
                        f"another process keeps {self.path / DATABASE} locked. End it."
                    ) from error
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                    raise
                raise CannotWrite(f"cannot write to {self.path}: {error}. {advice}") from error

    def _refuse_foreign_files(self) -> None:
        present = files.with_text(self.path)
        if present and not ((self.path / DATABASE).exists() and (self.path / DATABASE).stat().st_size):
            raise StreamperfError(
                f"{self.path} has {', '.join(present)} but no {DATABASE}, or an empty one, so the sink cannot tell "
                f"which lines are written already. If it is no sink's folder, give a new --out. "
                + rebuild_advice(self.path)
            )
