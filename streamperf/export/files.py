"""The latest revision of every attempt, as one sorted file.

The result depends on the set of records alone: not on their order, their revisions or the clock.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from streamperf.errors import StreamperfError
from streamperf.export import table
from streamperf.export.anonymous import Anonymiser
from streamperf.formats.writers import accounting, gwf, swf
from streamperf.formats.writers.columns import AttemptColumns
from streamperf.sink import database
from streamperf.sink.reader import FolderReader
from streamperf.sink.store.ordered import OrderedAttempts

_LINE_ORDER = ("submission_time", "job_number", "task_number", "start_time")


class Selection(NamedTuple):
    """Work submitted in [since, until)."""

    since: float | None = None
    until: float | None = None
    anonymise: bool = False


class Export:
    def __init__(self, scratch: sqlite3.Connection, books: FolderReader, selection: Selection) -> None:
        self._scratch = scratch
        self._anonymiser = Anonymiser(scratch) if selection.anonymise else None
        self._attempts = OrderedAttempts(books.attempt_table, selection.since, selection.until)
        self._cores = books.most_cores()
        self.caveat = books.caveat
        self.size = self._attempts.count

    def write(self, format_name: str, file: BinaryIO) -> None:
        match format_name:
            case "accounting":
                self._write_accounting(file)
            case "gwf":
                self._write_gwf(file)
            case "swf":
                file.writelines(swf.swf_file(self._batches, self._cores()))
            case "csv":
                table.write_csv(self._batches(), file)
            case "parquet":
                table.write_parquet(self._batches(), file)
            case _:
                raise ValueError(f"unknown format {format_name!r}")

    def _batches(self) -> Iterator[AttemptColumns]:
        for records in self._attempts:
            yield AttemptColumns(
                list(map(self._anonymiser.disguise, records)) if self._anonymiser else records
            )

    def _write_gwf(self, file: BinaryIO) -> None:
        file.write(gwf.HEADER.encode())
        row_id = 1
        for columns in self._batches():
            file.write(gwf.gwf_rows(columns, row_id))
            row_id += columns.height

    def _write_accounting(self, file: BinaryIO) -> None:
        """Sorted by what the lines say, because that is all that an import of them keeps."""
        self._scratch.execute(f"CREATE TABLE lines ({', '.join(_LINE_ORDER)}, line)")
        for columns in self._batches():
            fields = accounting.accounting_fields(columns).filter(columns["attempt"].is_not_null())
            keys = (fields[name].to_list() for name in _LINE_ORDER)
            lines = accounting.as_lines(fields).splitlines(keepends=True)
            self._scratch.executemany(
                "INSERT INTO lines VALUES (?, ?, ?, ?, ?)", zip(*keys, lines, strict=True)
            )
        file.write(accounting.HEADER.encode())
        ordered = self._scratch.execute(f"SELECT line FROM lines ORDER BY {', '.join(_LINE_ORDER)}, line")
        file.writelines(line for (line,) in ordered)


@contextmanager
def open_export(folder: Path, selection: Selection) -> Iterator[Export]:
    # An empty name gives a database in the temporary folder, which vanishes with the process.
    with closing(sqlite3.connect("")) as scratch:
        # The folder is left before anything is written, so that a slow reader of the export cannot hold it.
        with FolderReader(folder) as books:
            export = Export(scratch, books, selection)
        with database.explained(folder), _scratch_explained():
            yield export


@contextmanager
def _scratch_explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StreamperfError(
            f"cannot sort the export: {error}. Set TMPDIR to a folder with twice the room that the export takes."
        ) from None
