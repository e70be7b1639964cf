"""Journal entries into the store, and which lines each one adds to the files."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import polars as pl

from streamperf.formats.writers import accounting, gwf
from streamperf.formats.writers.columns import AttemptColumns
from streamperf.model.codec import encode_json
from streamperf.model.journal import JournalEntry
from streamperf.model.records import AttemptRecord, JobPerf
from streamperf.sink.database import FolderState
from streamperf.sink.files import ACCOUNTING, GWF, PERF, REJECTED, json_lines
from streamperf.sink.store import revisions
from streamperf.sink.store.attempts import ATTEMPTS, stored_rows
from streamperf.sink.store.history import MINUTES, add_minutes, minute_rows
from streamperf.sink.store.jobs import JOBS, job_rows
from streamperf.sink.store.records import decode_all
from streamperf.sink.store.revisions import KnownRows, StoredAttempt, StoredJob, part_of
from streamperf.sink.store.segments import Table

HEADERS = {PERF: b"", ACCOUNTING: accounting.HEADER.encode(), GWF: gwf.HEADER.encode(), REJECTED: b""}


class BatchWriter:
    """Stores one batch, inside the caller's transaction.

    Nearly all records are new, and go by whole columns. Only the jobs that have a later revision, a withdrawal
    or a retraction are fetched from the store, and followed record by record.
    """

    def __init__(self, db: sqlite3.Connection, folder: Path, state: FolderState) -> None:
        self._db = db
        self._state = state
        self._attempts, self._jobs, self._minutes = (Table(db, folder, t) for t in (ATTEMPTS, JOBS, MINUTES))
        # The serials of this batch's records that get no lines.
        self._unwritten: set[int] = set()

    def store(self, entries: Sequence[JournalEntry], restating: bool = False) -> dict[str, bytes]:
        """Store the entries, and return the text that they add to each file.

        When `restating`, every record is new whatever its revision, and there is no text.
        """
        state = self._state
        encoded = [data for entry in entries for data in entry.attempts]
        encoded_jobs = [data for entry in entries for data in entry.jobs]
        records, perfs = decode_all(encoded, AttemptRecord), decode_all(encoded_jobs, JobPerf)
        columns = AttemptColumns(records)
        serials = range(state.attempts + 1, state.attempts + 1 + len(records))
        job_serials = range(state.jobs_seen + 1, state.jobs_seen + 1 + len(perfs))
        last_attempts = list(_last_attempts(entries, state.attempts))
        state.jobs += len(perfs)

        revised: set[str] = set()
        if not restating:
            revised.update(job for entry in entries for job in entry.retracted)
            revised.update(key[0] for entry in entries for key in entry.withdrawn)
            revised.update(record.job for record in records if record.revision > 1)
            revised.update(perf.job for perf in perfs if perf.revision > 1)
        followed = self._follow(entries, revised, records, perfs) if revised else ([], [])

        if records or followed[0]:
            rows = stored_rows(columns, encoded, pl.int_range(serials.start, serials.stop, eager=True))
            if revised:
                rows = pl.concat([_without(rows, revised), revisions.attempt_table_rows(followed[0])])
            self._attempts.add(rows)
        if perfs:
            rows = job_rows(perfs, encoded_jobs, job_serials, last_attempts)
            if revised:
                fields = [[getattr(job, name) for job in followed[1]] for name in StoredJob.__slots__[:4]]
                rows = pl.concat([_without(rows, revised), job_rows(*fields)])
            self._jobs.add(rows)
        if deltas := [delta for entry in entries for delta in entry.deltas]:
            add_minutes(self._db, self._minutes, minute_rows(deltas))
        rejects = [reject for entry in entries for reject in entry.rejected]
        for reject in rejects:
            state.rejected[reject.kind] = state.rejected.get(reject.kind, 0) + 1
        state.entries += len(entries)
        state.attempts += len(records)
        state.jobs_seen += len(perfs)

        texts = {REJECTED: json_lines(list(map(encode_json, rejects)))}
        if not restating:
            if self._unwritten:
                columns = AttemptColumns(list(compress(records, (s not in self._unwritten for s in serials))))
            texts = {
                PERF: json_lines(list(map(encode_json, perfs))),
                **attempt_lines(columns, state),
                **texts,
            }
        return texts

    def _follow(
        self,
        entries: Sequence[JournalEntry],
        ids: set[str],
        records: list[AttemptRecord],
        perfs: list[JobPerf],
    ) -> tuple[list[StoredAttempt], list[StoredJob]]:
        """Apply the entries to these jobs in order. Remove the rows that change, and return those to add."""
        state = self._state
        attempts = KnownRows(map(revisions.stored_attempt, revisions.rows_of_jobs(self._attempts, list(ids))))
        jobs = KnownRows(map(revisions.stored_job, revisions.rows_of_jobs(self._jobs, list(ids))))
        serial, job_serial = state.attempts, state.jobs_seen
        new_records, new_perfs = iter(records), iter(perfs)
        retracted: list[StoredAttempt] = []
        for entry in entries:
            for job in entry.retracted:
                retracted += attempts.retract(job)
                state.jobs -= len(jobs.retract(job))
            for key in entry.withdrawn:
                if known := attempts.take(key[0], key[1:4], *key[4:]):
                    known.keep_lines()
                    known.withdrawn = True
            for data, record in zip(entry.attempts, new_records, strict=False):
                serial += 1
                if record.job in ids:
                    self._add_attempt(attempts, StoredAttempt(record, data, serial))
            for data, perf in zip(entry.jobs, new_perfs, strict=False):
                job_serial += 1
                if perf.job in ids:
                    self._add_job(jobs, StoredJob(perf, data, job_serial, serial))
        for attempt in retracted:
            attempt.keep_lines()
            attempt.withdrawn = True
        self._count_outdated(attempts.before, -1)
        self._count_outdated([*attempts.changed(), *retracted], 1)
        self._attempts.remove(attempts.replaced())
        self._jobs.remove(jobs.replaced())
        return attempts.changed(), jobs.changed()

    def _add_attempt(self, attempts: KnownRows[StoredAttempt], new: StoredAttempt) -> None:
        record = new.record
        known = attempts.take(record.job, part_of(record), record.generation, below=record.revision)
        if known is None:
            attempts.add(new)
            return
        known.keep_lines()
        known.record, known.data, known.withdrawn = record, new.data, False
        if known.written_lost and record.status != "lost":
            known.written, known.written_lost = None, False
        else:
            self._unwritten.add(new.serial)

    def _add_job(self, jobs: KnownRows[StoredJob], new: StoredJob) -> None:
        if known := jobs.take(new.record.job, (), new.record.generation, below=new.record.revision):
            known.record, known.data, known.last_attempt = new.record, new.data, new.last_attempt
            self._state.jobs -= 1
        else:
            jobs.add(new)

    def _count_outdated(self, attempts: Sequence[StoredAttempt], sign: int) -> None:
        for name, count in zip((ACCOUNTING, GWF), revisions.outdated_lines(attempts), strict=True):
            if count:
                self._state.corrected[name] = self._state.corrected.get(name, 0) + sign * count


def attempt_lines(columns: AttemptColumns, state: FolderState) -> dict[str, bytes]:
    if not columns.height:
        return {ACCOUNTING: b"", GWF: b""}
    first = state.gwf_rows + 1
    state.gwf_rows += columns.height
    return {ACCOUNTING: accounting.accounting_lines(columns), GWF: gwf.gwf_rows(columns, first)}


def _without(rows: pl.DataFrame, jobs: set[str]) -> pl.DataFrame:
    return rows.filter(~pl.col("job").is_in(list(jobs)))


def _last_attempts(entries: Sequence[JournalEntry], serial: int) -> Iterator[int]:
    for entry in entries:
        serial += len(entry.attempts)
        yield from [serial] * len(entry.jobs)
