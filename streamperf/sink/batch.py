"""Journal entries into the store, and which lines each one adds to the files."""

import sqlite3
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path

import polars as pl

from streamperf.formats.writers import accounting, gwf
from streamperf.model.codec import decode_record, encode_json
from streamperf.model.journal import AttemptKey
from streamperf.model.records import AttemptRecord, JobPerf
from streamperf.sink.database import FolderState
from streamperf.sink.files import ACCOUNTING, FILES, GWF, PERF, REJECTED, json_lines
from streamperf.sink.prepared import Prepared
from streamperf.sink.store import revisions
from streamperf.sink.store.attempts import ATTEMPTS
from streamperf.sink.store.history import MINUTES, add_minutes
from streamperf.sink.store.jobs import JOBS
from streamperf.sink.store.revisions import KnownRows, StoredAttempt, StoredJob, part_of
from streamperf.sink.store.segments import Layout, Table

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
        # The records that get no lines, by their serials within the batch.
        self._unwritten: list[int] = []

    def store(self, batch: Prepared, restating: bool = False) -> None:
        """When `restating`, every record is new whatever its revision."""
        state = self._state
        attempts = _joined(batch.attempts, ATTEMPTS).with_columns(pl.col("serial") + state.attempts)
        jobs = _joined(batch.jobs, JOBS).with_columns(
            pl.col("serial") + state.jobs_seen, pl.col("last_attempt") + state.attempts
        )
        state.jobs += batch.job_count
        if batch.revised and not restating:
            followed, perfs = self._follow(batch, attempts["job"].to_list(), jobs["job"].to_list())
            others = ~pl.col("job").is_in(list(batch.revised))
            attempts = pl.concat([attempts.filter(others), revisions.attempt_table_rows(followed)])
            jobs = pl.concat([jobs.filter(others), revisions.job_table_rows(perfs)])
        self._attempts.add(attempts)
        self._jobs.add(jobs)
        if batch.minutes:
            add_minutes(self._db, self._minutes, pl.concat(batch.minutes))
        for reject in (reject for entry in batch.entries for reject in entry.rejected):
            state.rejected[reject.kind] = state.rejected.get(reject.kind, 0) + 1
        state.entries += len(batch.entries)
        state.attempts += batch.attempt_count
        state.jobs_seen += batch.job_count

    def texts(self, batch: Prepared) -> dict[str, bytes]:
        """What the batch, now stored, adds to each file."""
        lines, rows = [], []
        for attempts, (fields, values) in zip(batch.attempts, batch.fields, strict=True):
            with_line = attempts["attempt"].is_not_null()
            if self._unwritten:
                written = ~attempts["serial"].is_in(self._unwritten)
                with_line, values = with_line & written, values.filter(written)
            lines.append(accounting.as_lines(fields.filter(with_line)))
            rows.append(gwf.rows_of(values, self._state.gwf_rows + 1))
            self._state.gwf_rows += values.height
        rejects = [encode_json(reject) for entry in batch.entries for reject in entry.rejected]
        texts = (batch.perf_lines, lines, rows, [json_lines(rejects)])
        return dict(zip(FILES, map(b"".join, texts), strict=True))

    def _follow(
        self, batch: Prepared, attempts_jobs: list[str], perfs_jobs: list[str]
    ) -> tuple[list[StoredAttempt], list[StoredJob]]:
        """Apply the entries to the revised jobs in order. Remove the rows that change, and return those to add."""
        state, ids = self._state, batch.revised
        attempts = KnownRows(map(revisions.stored_attempt, revisions.rows_of_jobs(self._attempts, list(ids))))
        jobs = KnownRows(map(revisions.stored_job, revisions.rows_of_jobs(self._jobs, list(ids))))
        serial, job_serial = state.attempts, state.jobs_seen
        next_attempts, next_perfs = iter(attempts_jobs), iter(perfs_jobs)
        retracted: list[StoredAttempt] = []
        for entry in batch.entries:
            for job in entry.retracted:
                retracted += attempts.retract(job)
                state.jobs -= len(jobs.retract(job))
            for key in starmap(AttemptKey, entry.withdrawn):
                if known := attempts.take(key.job, (key.task, key.rank, key.attempt), key.generation):
                    known.keep_lines()
                    known.withdrawn = True
            for data in entry.attempts:
                serial += 1
                if next(next_attempts) in ids:
                    self._add_attempt(
                        attempts, StoredAttempt(decode_record(data, AttemptRecord), data, serial)
                    )
            for data in entry.jobs:
                job_serial += 1
                if next(next_perfs) in ids:
                    self._add_job(jobs, StoredJob(decode_record(data, JobPerf), data, job_serial, serial))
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
            self._unwritten.append(new.serial - self._state.attempts)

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


def _joined(parts: list[pl.DataFrame], layout: Layout) -> pl.DataFrame:
    return pl.concat(parts) if parts else layout.schema.to_frame()
