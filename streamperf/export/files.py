"""The latest revision of every attempt, as one sorted file.

The result depends on the set of records alone: not on their order, their revisions or the clock.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from streamperf.errors import StreamperfError
from streamperf.export import table
from streamperf.export.anonymous import Anonymiser
from streamperf.formats import gwf, sge, swf
from streamperf.formats.workload import submit_time
from streamperf.model.records import AttemptRecord
from streamperf.sink.reader import FolderReader

_encode = msgspec.msgpack.Encoder(order="deterministic").encode
_decode = msgspec.msgpack.Decoder(AttemptRecord).decode


class Selection(NamedTuple):
    """Work submitted in [since, until)."""

    since: float | None = None
    until: float | None = None
    anonymise: bool = False


class Export:
    """Records sorted on disk, so that memory does not follow their number."""

    def __init__(self, scratch: sqlite3.Connection, books: FolderReader, selection: Selection) -> None:
        self._scratch = scratch
        self._anonymiser = Anonymiser(scratch) if selection.anonymise else None
        self._cores = books.most_cores()
        self.caveat = books.caveat
        scratch.execute("CREATE TABLE records (submit, number, job, task, rank, attempt, record)")
        rows = map(_sortable, books.attempts())
        since, until = selection.since or 0, float("inf") if selection.until is None else selection.until
        self.size = scratch.executemany(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)",
            (row for row in rows if since <= row[0] < until),
        ).rowcount

    def write(self, format_name: str, file: BinaryIO) -> None:
        if format_name == "parquet":
            table.write_parquet(self._records(), file)
        else:
            file.writelines(map(str.encode, self._lines(format_name)))

    def _lines(self, format_name: str) -> Iterable[str]:
        match format_name:
            case "accounting":
                return chain([sge.HEADER], self._accounting())
            case "gwf":
                return chain([gwf.HEADER], map(gwf.format_row, count(1), self._records()))
            case "swf":
                return swf.write(self._records, self._cores)
            case "csv":
                return table.csv(self._records())
        raise ValueError(f"unknown format {format_name!r}")

    def _records(self) -> Iterator[AttemptRecord]:
        rows = self._scratch.execute(
            "SELECT record FROM records ORDER BY submit, number, job, task, rank, attempt, record"
        )
        records = (_decode(data) for (data,) in rows)
        return map(self._anonymiser.disguise, records) if self._anonymiser else records

    def _accounting(self) -> Iterator[str]:
        """Sorted by what the lines say, because that is all that an import of them keeps."""
        lines = (sge.format_line(record) for record in self._records() if record.attempt is not None)
        self._scratch.execute("CREATE TABLE lines (submit, number, task_number, start, line)")
        self._scratch.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?)", map(_sortable_line, lines))
        return (
            line
            for (line,) in self._scratch.execute(
                "SELECT line FROM lines ORDER BY submit, number, task_number, start, line"
            )
        )


@contextmanager
def open_export(folder: Path, selection: Selection) -> Iterator[Export]:
    # An empty name gives a database in the temporary folder, which vanishes with the process.
    with closing(sqlite3.connect("")) as scratch, _scratch_explained():
        # The folder is left before anything is written, so that a slow reader of the export cannot hold it.
        with FolderReader(folder) as books, _scratch_explained():
            export = Export(scratch, books, selection)
        yield export


@contextmanager
def _scratch_explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StreamperfError(
            f"cannot sort the export: {error}. Set TMPDIR to a folder with twice the room that sink.db takes."
        ) from None


def _sortable(record: AttemptRecord) -> tuple[Any, ...]:
    record.revision = 1
    submit = record.attrs.get("gwf", {}).get("SubmitTime", submit_time(record))
    # An imported row has its place in the file as its number, so ties stay in the order that they had.
    number = record.attrs.get("job_number")
    key = (record.job, record.task, record.rank, record.attempt)
    return submit, number if isinstance(number, int) else 0, *key, _encode(record)


def _sortable_line(line: str) -> tuple[Any, ...]:
    fields = line.split(":")
    return int(fields[8]), int(fields[5]), int(fields[35]), int(fields[9]), line
