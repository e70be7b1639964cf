"""What later records do to stored ones, and which of the files' lines that leaves out of date."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import polars as pl
from xxhash import xxh3_64_intdigest

from streamperf.formats.writers import accounting, gwf
from streamperf.formats.writers.columns import AttemptColumns
from streamperf.model.codec import decode_record
from streamperf.model.records import AttemptRecord, JobPerf
from streamperf.sink.store.attempts import WRITTEN, job_hashes, stored_rows
from streamperf.sink.store.jobs import job_rows
from streamperf.sink.store.segments import Table, in_groups

# Of the accounting line, which a workunit without attempts lacks, and of the GWF row.
Digests = tuple[int | None, int | None]
_NO_LINES: Digests = (None, None)


@dataclass(slots=True)
class StoredAttempt:
    record: AttemptRecord
    data: bytes
    serial: int
    # Where the row is, if it is from an earlier commit.
    segment: int | None = None
    withdrawn: bool = False
    # The record that the files show, or its lines' digests, unless it is the present one.
    written: AttemptRecord | Digests | None = None
    written_lost: bool = False

    def keep_lines(self) -> None:
        """The record is about to change, and its lines will not."""
        if self.written is None:
            self.written, self.written_lost = self.record, self.record.status == "lost"


@dataclass(slots=True)
class StoredJob:
    record: JobPerf
    data: bytes
    serial: int
    last_attempt: int
    segment: int | None = None


Stored = TypeVar("Stored", StoredAttempt, StoredJob)


class KnownRows(Generic[Stored]):
    """The rows of some jobs, by id and then by the rest of their key, the oldest first."""

    def __init__(self, rows: Iterator[Stored]) -> None:
        self._rows: dict[str, dict[tuple[Any, ...], list[Stored]]] = {}
        self._changed: dict[int, Stored] = {}
        # The stored rows that change or go, as they were.
        self.before: list[Stored] = []
        for row in rows:
            self._file(row)

    def add(self, row: Stored) -> None:
        self._file(row)
        self._changed[row.serial] = row

    def take(
        self, job: str, part: tuple[Any, ...], generation: int, below: float = float("inf")
    ) -> Stored | None:
        """The latest row with this key, to be changed. With a revision that is not below, it is another job's."""
        rows = self._rows.get(job, {}).get(part, [])
        row = next((row for row in reversed(rows) if row.record.generation == generation), None)
        if row is None or row.record.revision >= below:
            return None
        if row.serial not in self._changed:
            self.before.append(copy(row))
            self._changed[row.serial] = row
        return row

    def retract(self, job: str) -> list[Stored]:
        gone = [row for rows in self._rows.pop(job, {}).values() for row in rows]
        self.before += [copy(row) for row in gone if self._changed.pop(row.serial, None) is None]
        return gone

    def changed(self) -> list[Stored]:
        return list(self._changed.values())

    def replaced(self) -> list[tuple[int, int]]:
        return [(row.segment, row.serial) for row in self.before if row.segment is not None]

    def _file(self, row: Stored) -> None:
        self._rows.setdefault(row.record.job, {}).setdefault(part_of(row.record), []).append(row)


def part_of(record: AttemptRecord | JobPerf) -> tuple[Any, ...]:
    return (record.task, record.rank, record.attempt) if isinstance(record, AttemptRecord) else ()


def rows_of_jobs(table: Table, ids: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Every row of these jobs, and very rarely another's, the oldest first."""
    wanted = pl.col("job_hash").is_in(job_hashes(ids).implode())
    parts = [table.find(wanted, group) for group in in_groups(table.segments, 2_000_000)] if ids else []
    found = [part for part in parts if part.height]
    kept = ("record", "serial", "segment", "last_attempt", *WRITTEN)
    for rows in [pl.concat(found).sort("serial")] if found else []:
        yield from rows.select(name for name in kept if name in rows).iter_rows(named=True)


def stored_attempt(row: dict[str, Any]) -> StoredAttempt:
    return StoredAttempt(
        decode_record(row["record"], AttemptRecord),
        row["record"],
        row["serial"],
        row["segment"],
        bool(row["withdrawn"]),
        None if row["written_gwf"] is None else (row["written_accounting"], row["written_gwf"]),
        bool(row["written_lost"]),
    )


def stored_job(row: dict[str, Any]) -> StoredJob:
    perf = decode_record(row["record"], JobPerf)
    return StoredJob(perf, row["record"], row["serial"], row["last_attempt"], row["segment"])


def attempt_table_rows(attempts: Sequence[StoredAttempt]) -> pl.DataFrame:
    written = _written(attempts)
    columns = AttemptColumns([attempt.record for attempt in attempts])
    rows = stored_rows(
        columns, [a.data for a in attempts], pl.Series([a.serial for a in attempts], dtype=pl.Int64)
    )
    marks: tuple[list[Any], ...] = (
        [attempt.withdrawn or None for attempt in attempts],
        [attempt.written_lost or None for attempt in attempts],
        *([digests and digests[file] for digests in written] for file in (0, 1)),
    )
    return rows.with_columns(
        pl.Series(name, values, kind) for (name, kind), values in zip(WRITTEN.items(), marks, strict=True)
    )


def job_table_rows(jobs: Sequence[StoredJob]) -> pl.DataFrame:
    return job_rows(
        *([getattr(job, name) for job in jobs] for name in ("record", "data", "serial", "last_attempt"))
    )


def outdated_lines(attempts: Sequence[StoredAttempt]) -> tuple[int, int]:
    """How many of these attempts' lines, in `accounting` and in the GWF, are not what would be written now."""
    changed = [attempt for attempt in attempts if attempt.written is not None]
    counts: defaultdict[int, int] = defaultdict(int)
    latest = _digests([attempt.record for attempt in changed])
    for attempt, written, now in zip(changed, _written(changed), latest, strict=True):
        for file in (0, 1):
            counts[file] += (
                written is not None and written[file] != (_NO_LINES if attempt.withdrawn else now)[file]
            )
    return counts[0], counts[1]


def _written(attempts: Sequence[StoredAttempt]) -> list[Digests | None]:
    digests = iter(_digests([a.written for a in attempts if isinstance(a.written, AttemptRecord)]))
    return [next(digests) if isinstance(a.written, AttemptRecord) else a.written for a in attempts]


def _digests(records: Sequence[AttemptRecord]) -> list[Digests]:
    if not records:
        return []
    columns = AttemptColumns(records)
    lines = accounting.as_lines(accounting.accounting_fields(columns)).splitlines()
    rows = gwf.gwf_rows(columns, 0).splitlines()
    return [
        (
            None if record.attempt is None else xxh3_64_intdigest(line),
            xxh3_64_intdigest(row.partition(b"\t")[2]),
        )
        for record, line, row in zip(records, lines, rows, strict=True)
    ]
