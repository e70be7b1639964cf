"""The latest revision of every attempt, as one sorted file.

The result depends on the set of records alone: not on their order, their revisions or the clock.
"""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from streamperf.errors import StreamperfError
from streamperf.export import table
from streamperf.export.anonymous import Anonymiser
from streamperf.formats.writers import accounting, gwf, swf
from streamperf.formats.writers.columns import AttemptColumns
from streamperf.sink import database
from streamperf.sink.reader import FolderReader
from streamperf.sink.store.ordered import BATCH_ROWS, OrderedAttempts, ranges_of

_LINE_ORDER = ("submission_time", "job_number", "task_number", "start_time")
_LINE_GROUP = 5000


class Selection(NamedTuple):
    """Work submitted in [since, until)."""

    since: float | None = None
    until: float | None = None
    anonymise: bool = False


class Export:
    def __init__(self, scratch: sqlite3.Connection, books: FolderReader, selection: Selection) -> None:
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
                # It reads them twice.
                batches = list(self._batches()).copy if self.size <= BATCH_ROWS else self._batches
                file.writelines(swf.swf_file(batches, self._cores()))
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
        file.write(accounting.HEADER.encode())
        if not self.size:
            return
        with tempfile.TemporaryDirectory(prefix="streamperf-export-") as folder:
            parts: list[Path] = []
            for columns in self._batches():
                parts.append(Path(folder, str(len(parts))))
                _keyed_lines(columns).write_parquet(parts[-1], compression="lz4", row_group_size=_LINE_GROUP)
            lines = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
            for within in ranges_of(lines, _LINE_ORDER[0])[1]:
                file.writelines(lines.filter(within).sort(*_LINE_ORDER, "line").collect()["line"].to_list())


def _keyed_lines(columns: AttemptColumns) -> pl.DataFrame:
    fields = accounting.accounting_fields(columns).filter(columns["attempt"].is_not_null())
    lines = pl.Series("line", accounting.as_lines(fields).splitlines(keepends=True), pl.Binary)
    return fields.select(*_LINE_ORDER, lines).sort(_LINE_ORDER[0])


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
            f"cannot keep the export's names: {error}. Set TMPDIR to a folder with more room."
        ) from None
