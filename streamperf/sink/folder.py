"""The sink's folder, and the commit that puts every line into its files exactly once.

A batch is staged in one database transaction, with its offsets. Then its text is appended, synced and
unstaged. Whatever interrupts that, the next commit first finishes the staged text from where it stopped.
"""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Self

from streamperf.errors import StreamperfError
from streamperf.model.journal import JournalEntry
from streamperf.sink import database, files
from streamperf.sink.batch import HEADERS, BatchWriter
from streamperf.sink.database import DATABASE, CannotWrite, FolderState, Gap, Origin
from streamperf.sink.files import FILES, Append

OpenFiles = Mapping[str, FileIO]

# A batch passes through SQLite's log and its database on the way to the files, and takes room in each.
_ROOM_PER_BYTE = 5
_SPARE_ROOM = 256 * 1024


class Folder:
    """The one writer of a folder. Entering takes its lock, and finishes what a crash left undone."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def __enter__(self) -> Self:
        with ExitStack() as stack, self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            self._refuse_foreign_files()
            if not files.try_lock(stack.enter_context(files.open_lock(self.path / files.SINK_LOCK))):
                raise StreamperfError(
                    f"another sink is writing to {self.path}. Stop it first, or give this one its own --out."
                )
            self._commit_lock = stack.enter_context(files.open_lock(self.path / files.COMMIT_LOCK))
            self._db = database.open_for_writing(self.path)
            stack.callback(self._close_database)
            self.commit([], {})
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @property
    def state(self) -> FolderState:
        return database.load_state(self._db)

    def commit(self, entries: Sequence[JournalEntry], offsets: Mapping[int, int]) -> None:
        """Add these entries, and note the next offset to read on each of these journal partitions.

        After CannotWrite, `state` says whether the batch was taken. A taken batch is finished by the next
        commit. One with no entries does only that, and replaces files that were rotated away.
        """
        with self._writing(), files.locked(self._commit_lock):
            self._recover()
            with self._open_files() as opened:
                if entries or offsets or any(HEADERS[name] and not opened[name].tell() for name in FILES):
                    self._finish(opened, self._stage(opened, entries, offsets))

    def reserve_commit(self) -> bool:
        """Whether the next commit can start at once. If so, no backup or rotation can get in before it."""
        return files.try_lock(self._commit_lock)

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
                f"{self.path} holds {holds}. Check --broker and --cluster, or give this cluster a new --out."
            )
        with self._writing(), database.transaction(self._db) as state:
            state.origin, state.offsets, state.gaps = origin, {}, []

    def skip(self, gaps: Sequence[Gap]) -> None:
        """Go on after offsets that can no longer be read, and remember that they are missing."""
        with self._writing(), database.transaction(self._db) as state:
            state.gaps += gaps
            state.offsets |= {gap.partition: gap.end for gap in gaps}

    def _stage(
        self, opened: OpenFiles, entries: Sequence[JournalEntry], offsets: Mapping[int, int]
    ) -> list[Append]:
        with database.transaction(self._db) as state:
            state.offsets |= offsets
            return self._plan(opened, BatchWriter(self._db, state).store(entries))

    def _plan(self, opened: OpenFiles, texts: Mapping[str, bytes]) -> list[Append]:
        planned = (files.plan_append(opened[name], name, text, HEADERS[name]) for name, text in texts.items())
        appends = [append for append in planned if append.text]
        self._require_room(sum(len(append.text) for append in appends) * _ROOM_PER_BYTE)
        self._db.executemany("INSERT INTO staged VALUES (?, ?, ?, ?)", appends)
        return appends

    def _finish(self, opened: OpenFiles, appends: Sequence[Append]) -> None:
        for append in appends:
            self._append(opened[append.name], append)
        for append in appends:
            self._sync(opened[append.name], append)
        if appends:
            self._unstage()

    def _append(self, file: FileIO, append: Append) -> None:
        files.write_all(file, append.text)

    def _sync(self, file: FileIO, append: Append) -> None:
        os.fsync(file.fileno())
        if not append.start:
            files.sync_path(self.path)

    def _unstage(self) -> None:
        self._db.execute("DELETE FROM staged WHERE true")

    def _recover(self) -> None:
        staged = [Append(*row) for row in self._db.execute("SELECT * FROM staged")]
        if not staged:
            return
        rest = {
            append.name: files.settle(self.path, append).removeprefix(HEADERS[append.name])
            for append in staged
        }
        files.sync_path(self.path)
        with self._open_files() as opened:
            with database.transaction(self._db):
                self._unstage()
                appends = self._plan(opened, rest)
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
    def _writing(self) -> Iterator[None]:
        advice = "Nothing is lost: free some space or repair the disk."
        with database.explained(self.path):
            try:
                yield
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS):
                    raise
                raise CannotWrite(f"cannot write to {self.path}: {error.strerror}. {advice}") from error
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                    raise
                raise CannotWrite(f"cannot write to {self.path}: {error}. {advice}") from error

    def _refuse_foreign_files(self) -> None:
        present = [
            name for name in FILES if (self.path / name).exists() and (self.path / name).stat().st_size
        ]
        if present and not (self.path / DATABASE).exists():
            raise StreamperfError(
                f"{self.path} has {', '.join(present)} but no {DATABASE}, so the sink cannot tell which lines "
                "are written already. Restore the folder from a backup, or give a new --out."
            )

    def _close_database(self) -> None:
        # SQLite's last writer would delete the log files, and a user who may only read could not create them
        # again. So a reader is the last to leave.
        with suppress(sqlite3.Error, StreamperfError), closing(database.open_for_reading(self.path)):
            self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
            self._db.close()
        self._db.close()
