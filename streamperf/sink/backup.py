"""Copying a folder while its sink runs."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

from streamperf.errors import StreamperfError
from streamperf.sink import database, files
from streamperf.sink.database import DATABASE, Damaged
from streamperf.sink.slices import slices_in
from streamperf.sink.store.segments import files_in_use, has_rotted

_CHUNK_BYTES = 2**20


def back_up(books: Path, target: Path) -> None:
    if target.exists() and any(target.iterdir()):
        raise StreamperfError(f"{target} is not empty. Give each backup a new folder.")
    for own in slices_in(books):
        _copy_folder(own.folder_in(books), own.folder_in(target))


def _copy_folder(folder: Path, target: Path) -> None:
    """Make `target` a sink's folder that stands where `folder` did at one moment. It appears whole or not at all."""
    with ExitStack() as stack:
        stack.enter_context(database.explained(folder))
        db = stack.enter_context(closing(database.open_for_reading(folder)))
        # The sink waits only while the moment is fixed. The files only grow, so their lengths fix them.
        with files.pausing(folder):
            db.execute("BEGIN")
            database.load_state(db)
            in_store = files_in_use(db, folder) if database.version_of(db, folder) > 1 else []
            present = [name for name in (*files.FILES, files.RUNNING) if (folder / name).exists()]
            sources = {name: stack.enter_context((folder / name).open("rb")) for name in present}
            sizes = {name: os.fstat(source.fileno()).st_size for name, source in sources.items()}

        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=f".{target.name}.partial-", dir=target.parent))
        stack.callback(shutil.rmtree, partial, ignore_errors=True)
        for name, source in sources.items():
            _copy_start(source, partial / name, sizes[name])
        for path in in_store:
            (partial / files.STORE).mkdir(exist_ok=True)
            if has_rotted(Path(shutil.copy(path, partial / files.STORE))):
                raise Damaged(folder, f"{files.STORE}/{path.name} is not as the sink wrote it")
        with database.explained(target), closing(sqlite3.connect(partial / DATABASE)) as copy:
            db.backup(copy)
            # One file, which can be read where nothing can be written.
            copy.execute("PRAGMA journal_mode = DELETE")
        shutil.copymode(folder / DATABASE, partial / DATABASE)
        shutil.copymode(folder, partial)
        for path in (*partial.rglob("*"), partial):
            files.sync_path(path)
        partial.rename(target)
        files.sync_path(target.parent)


def _copy_start(source: BinaryIO, target: Path, size: int) -> None:
    with target.open("wb") as copy:
        os.fchmod(copy.fileno(), os.fstat(source.fileno()).st_mode)
        while size:
            if not (chunk := source.read(min(size, _CHUNK_BYTES))):
                raise StreamperfError(
                    f"{source.name} was truncated while it was being copied. Back up again."
                )
            size -= copy.write(chunk)
