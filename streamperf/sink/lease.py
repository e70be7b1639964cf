"""Being a folder's one writer, and noticing when that is no longer so."""

import os
import sqlite3
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path
from typing import Self

from streamperf.errors import StreamperfError
from streamperf.sink import database, files
from streamperf.sink.database import Damaged, FolderState
from streamperf.sink.files import COMMIT_LOCK, DATABASE, SINK_LOCK
from streamperf.sink.store import segments
from streamperf.sink.upgrade import upgrade


class Locks:
    """The sink's lock, held throughout, and the commit lock. A lock that someone removes is made again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[str, FileIO] = {}

    def __enter__(self) -> Self:
        try:
            # A reader that is upgrading the folder holds both, and is waited for.
            if not files.try_lock(self._lock(SINK_LOCK)):
                with files.locked(self._lock(COMMIT_LOCK)):
                    self.require_sink_lock()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for lock in self._open.values():
            lock.close()

    def require_sink_lock(self) -> None:
        if not files.try_lock(self._lock(SINK_LOCK)):
            raise another_sink(self._folder)

    def reserve_commit(self) -> bool:
        return files.try_lock(self._lock(COMMIT_LOCK))

    @contextmanager
    def committing(self) -> Iterator[None]:
        with files.locked(self._lock(COMMIT_LOCK)):
            self.require_sink_lock()
            yield

    def _lock(self, name: str) -> FileIO:
        if name in self._open and not files.is_at(self._folder / name, self._open[name]):
            self._open.pop(name).close()
        if name not in self._open:
            self._open[name] = files.open_lock(self._folder / name)
        return self._open[name]


class Lease:
    """The database, open for writing. A lock can be removed, so the database names its writer too."""

    def __init__(self, folder: Path, alive: Callable[[], None]) -> None:
        self._folder = folder
        self._alive = alive
        self._name = uuid.uuid4().hex
        self._held = True

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.locks = stack.enter_context(Locks(self._folder))
            with self.locks.committing():
                self.db: sqlite3.Connection = database.open_for_writing(self._folder)
                stack.callback(self._close)
                upgrade(self.db, self._folder, self._alive)
                if (verdict := self.db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise Damaged(self._folder, f"{DATABASE}: {verdict.splitlines()[-1]}")
                segments.files_in_use(self.db, self._folder)
                with database.transaction(self.db) as state:
                    state.writer = self._name
                self._seen = self._identity()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @contextmanager
    def writing(self) -> Iterator[FolderState]:
        """All writing happens in here. It gives the state as it was on entering."""
        self._held = False
        # Checked before the locks are, which would be made again in a folder that has been put in our place.
        if self._identity()[:2] != self._seen[:2]:
            raise self._replaced()
        with self.locks.committing():
            state = database.load_state(self.db)
            if state.writer != self._name:
                raise another_sink(self._folder)
            if self._identity() != self._seen:
                raise self._replaced()
            self._held = True
            try:
                yield state
            finally:
                self._seen = self._identity()

    def _identity(self) -> tuple[int, ...]:
        """Only the writer changes the database's main file."""
        try:
            found = os.stat(self._folder / DATABASE)
        except FileNotFoundError:
            return ()
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns

    def _replaced(self) -> StreamperfError:
        return StreamperfError(
            f"{self._folder / DATABASE} was removed, replaced or changed under the running sink. "
            "Start the sink again: it checks the folder, and says how to mend it if need be."
        )

    def _close(self) -> None:
        if self._held:
            database.close_for_writing(self.db, self._folder)
        else:
            self.db.close()


def another_sink(folder: Path) -> StreamperfError:
    return StreamperfError(
        f"another sink is writing to {folder}. Stop it first, or give this one its own --out."
    )
