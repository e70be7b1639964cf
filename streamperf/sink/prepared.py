"""Journal entries as columns and text: all the work on them that needs nothing of the folder."""

from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from streamperf.formats.writers import accounting, gwf
from streamperf.formats.writers.columns import AttemptColumns
from streamperf.model.codec import encode_json
from streamperf.model.journal import JournalEntry
from streamperf.model.records import AttemptRecord, JobPerf
from streamperf.sink.files import json_lines
from streamperf.sink.store.attempts import stored_rows
from streamperf.sink.store.history import minute_rows
from streamperf.sink.store.jobs import job_rows
from streamperf.sink.store.records import decode_all

# Decoded records take several times the memory of their columns.
_RECORDS_AT_ONCE = 12_000


class Prepared:
    """Serials count from 1 within it."""

    def __init__(self, entries: Sequence[JournalEntry] = (), with_text: bool = True) -> None:
        self.entries: list[JournalEntry] = []
        self.attempt_count = self.job_count = 0
        # The jobs that may have rows in the store already.
        self.revised: set[str] = set()
        self.attempts: list[pl.DataFrame] = []
        self.jobs: list[pl.DataFrame] = []
        self.minutes: list[pl.DataFrame] = []
        # For each frame of attempts, the fields of their lines in `accounting` and in the GWF.
        self.fields: list[tuple[pl.DataFrame, pl.DataFrame]] = []
        self.perf_lines: list[bytes] = []
        self._with_text = with_text
        self.add(entries)

    def add(self, entries: Sequence[JournalEntry]) -> None:
        attempts: list[bytes] = []
        jobs: list[bytes] = []
        last_attempts: list[int] = []
        for entry in entries:
            self.revised.update(entry.retracted, (key[0] for key in entry.withdrawn))
            attempts += entry.attempts
            jobs += entry.jobs
            last_attempts += [self.attempt_count + len(attempts)] * len(entry.jobs)
        for part in _parts(len(attempts)):
            self._add_attempts(attempts[part])
        for part in _parts(len(jobs)):
            self._add_jobs(jobs[part], last_attempts[part])
        if deltas := [delta for entry in entries for delta in entry.deltas]:
            self.minutes.append(minute_rows(deltas))
        # The deltas are a great many objects.
        self.entries += [replace(entry, deltas=[]) for entry in entries]

    def _add_attempts(self, encoded: list[bytes]) -> None:
        columns = AttemptColumns(decode_all(encoded, AttemptRecord))
        self.revised.update(columns["job"].filter(columns["revision"] > 1))
        first = self.attempt_count + 1
        self.attempt_count += len(encoded)
        self.attempts.append(
            stored_rows(columns, encoded, pl.int_range(first, first + len(encoded), eager=True))
        )
        if self._with_text:
            self.fields.append((accounting.accounting_fields(columns), gwf.gwf_fields(columns)))

    def _add_jobs(self, encoded: list[bytes], last_attempts: list[int]) -> None:
        perfs = decode_all(encoded, JobPerf)
        first = self.job_count + 1
        self.job_count += len(encoded)
        self.jobs.append(rows := job_rows(perfs, encoded, range(first, first + len(encoded)), last_attempts))
        self.revised.update(rows["job"].filter(rows["revision"] > 1))
        if self._with_text:
            self.perf_lines.append(json_lines(list(map(encode_json, perfs))))


def _parts(count: int) -> list[slice]:
    """Of equal size, since each costs some milliseconds however small."""
    parts = -(-count // _RECORDS_AT_ONCE)
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
