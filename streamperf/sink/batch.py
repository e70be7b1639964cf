"""Journal entries into the database, and which lines each one adds to the files."""

import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from streamperf.formats import gwf, sge
from streamperf.model.codec import decode_record, encode_json
from streamperf.model.journal import AttemptKey, JournalEntry
from streamperf.model.records import AttemptRecord, JobPerf
from streamperf.sink.database import SAMPLE_EVERY, FolderState
from streamperf.sink.files import ACCOUNTING, GWF, PERF, REJECTED, json_lines
from streamperf.sink.history import add_deltas

HEADERS = {PERF: b"", ACCOUNTING: sge.HEADER.encode(), GWF: gwf.HEADER.encode(), REJECTED: b""}

# A wide job can seal all its attempts in one entry.
_ATTEMPTS_AT_ONCE = 2000
# Stands for a null attempt, because SQL's nulls are never equal. No event can give this number.
_NO_ATTEMPT = -(2**63)
_INSERT = (
    "INSERT OR IGNORE INTO attempts (serial, job, task, rank, attempt, record) VALUES (?, ?, ?, ?, ?, ?)"
)


class _StoredAttempt(NamedTuple):
    serial: int
    withdrawn: bool
    record: bytes
    written: bytes


class BatchWriter:
    """Stores one batch, inside the caller's transaction."""

    def __init__(self, db: sqlite3.Connection, state: FolderState) -> None:
        self._db = db
        self._state = state
        self._perf: list[bytes] = []
        self._accounting: list[str] = []
        self._gwf: list[str] = []

    def store(self, entries: Sequence[JournalEntry]) -> dict[str, bytes]:
        """Store the entries, and return the text that they add to each file."""
        for entry in entries:
            for key in entry.withdrawn:
                self._withdraw(key)
            for start in range(0, len(entry.attempts), _ATTEMPTS_AT_ONCE):
                self._add_attempts(entry.attempts[start : start + _ATTEMPTS_AT_ONCE])
            for reject in entry.rejected:
                self._state.rejected[reject.kind] = self._state.rejected.get(reject.kind, 0) + 1
            self._add_jobs(entry.jobs)
        add_deltas(self._db, (delta for entry in entries for delta in entry.deltas))
        self._state.entries += len(entries)
        return {
            PERF: json_lines(self._perf),
            ACCOUNTING: "".join(self._accounting).encode(),
            GWF: "".join(self._gwf).encode(),
            REJECTED: json_lines([encode_json(reject) for entry in entries for reject in entry.rejected]),
        }

    def _add_attempts(self, encoded: Sequence[bytes]) -> None:
        first = self._state.attempts + 1
        self._state.attempts += len(encoded)
        records = [decode_record(data, AttemptRecord) for data in encoded]
        rows = [
            (serial, r.job, r.task, r.rank, _NO_ATTEMPT if r.attempt is None else r.attempt, data)
            for serial, (r, data) in enumerate(zip(records, encoded, strict=True), first)
        ]
        # Nearly every key is new, so insert them all, and look up only those that did not go in.
        all_new = self._db.executemany(_INSERT, rows).rowcount == len(rows)
        for record, (serial, *_, data), row in zip(records, rows, rows, strict=True):
            known = (
                None
                if all_new
                else self._stored(AttemptKey(record.job, record.task, record.rank, record.attempt))
            )
            if known is None or known.serial == serial:
                self._write(record)
            else:
                self._revise(known, record, data, row)

    def _revise(
        self, known: _StoredAttempt, record: AttemptRecord, data: bytes, row: tuple[Any, ...]
    ) -> None:
        if record.revision <= decode_record(known.record, AttemptRecord).revision:
            # The job was forgotten, and this is new work under its id.
            self._db.execute("UPDATE attempts SET retired = serial WHERE serial = ?", [known.serial])
            self._db.execute(_INSERT, row)
            self._write(record)
            return
        revised = known._replace(withdrawn=False, record=data)
        if record.status != "lost" and decode_record(known.written, AttemptRecord).status == "lost":
            revised = revised._replace(written=revised.record)
            self._write(record)
        self._replace(known, revised)

    def _withdraw(self, key: AttemptKey) -> None:
        if known := self._stored(key):
            self._replace(known, known._replace(withdrawn=True))

    def _stored(self, key: AttemptKey) -> _StoredAttempt | None:
        row = self._db.execute(
            "SELECT serial, withdrawn, record, coalesce(written, record) FROM attempts "
            "WHERE job = ? AND task = ? AND rank = ? AND attempt = ? AND retired = 0",
            (*key[:3], _NO_ATTEMPT if key[3] is None else key[3]),
        ).fetchone()
        return _StoredAttempt(*row) if row else None

    def _replace(self, old: _StoredAttempt, new: _StoredAttempt) -> None:
        self._db.execute(
            "UPDATE attempts SET withdrawn = ?, record = ?, written = ? WHERE serial = ?",
            (new.withdrawn, new.record, None if new.written == new.record else new.written, new.serial),
        )
        corrected = self._state.corrected
        for known, step in ((old, -1), (new, 1)):
            for name in _outdated_files(known):
                corrected[name] = corrected.get(name, 0) + step

    def _write(self, record: AttemptRecord) -> None:
        self._state.gwf_rows += 1
        self._gwf.append(gwf.format_row(self._state.gwf_rows, record))
        if record.attempt is not None:
            self._accounting.append(sge.format_line(record))

    def _add_jobs(self, encoded: Sequence[bytes]) -> None:
        summaries, perfs = [], []
        for data in encoded:
            perf = decode_record(data, JobPerf)
            self._perf.append(encode_json(perf))
            perfs.append((serial := self._serial_for(perf), data))
            summaries.append(_summary(perf, serial, self._state.attempts))
        self._db.executemany(f"INSERT INTO jobs VALUES ({', '.join('?' * 15)})", summaries)
        self._db.executemany("REPLACE INTO perfs VALUES (?, ?)", perfs)

    def _serial_for(self, perf: JobPerf) -> int:
        """That of the earlier revision, whose row goes, or else a new one."""
        serial, end, revision = self._db.execute(
            "SELECT max(serial), end, revision FROM jobs WHERE job = ?", (perf.job,)
        ).fetchone()
        if serial is not None and perf.revision > revision:
            self._db.execute("DELETE FROM jobs WHERE end = ? AND serial = ?", (end, serial))
            return int(serial)
        self._state.jobs += 1
        return self._state.jobs


def _summary(perf: JobPerf, serial: int, last_attempt: int) -> tuple[Any, ...]:
    number, name = str(perf.attrs.get("job_number", "")), str(perf.attrs.get("name", ""))
    sampled = xxh3_64_intdigest(perf.job.encode()) % SAMPLE_EVERY == 0
    return (
        *(perf.end, serial, perf.job, number, name, perf.owner, perf.status, perf.queued, perf.start),
        *(perf.resp, perf.tasks, perf.workunits, perf.revision, last_attempt, int(sampled)),
    )


def _outdated_files(known: _StoredAttempt) -> list[str]:
    """The files whose line for this attempt is not what would be written now."""
    if known.written == known.record and not known.withdrawn:
        return []
    written = _lines(known.written)
    latest = {} if known.withdrawn else _lines(known.record)
    return [name for name, line in written.items() if latest.get(name) != line]


def _lines(encoded: bytes) -> dict[str, str]:
    record = decode_record(encoded, AttemptRecord)
    lines = {GWF: gwf.format_row(0, record)}
    return lines if record.attempt is None else lines | {ACCOUNTING: sge.format_line(record)}
