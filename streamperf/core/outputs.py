"""The records that a checkpoint publishes: each only if it changed, under its next revision, and cut to fit."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from streamperf.core.attempts import every_attempt
from streamperf.core.jobstore import Changes
from streamperf.core.state import Attempt, Job, Row
from streamperf.model.codec import Encoder, encode_json
from streamperf.model.journal import AttemptKey, JournalEntry
from streamperf.model.limits import MAX_VALUE_BYTES
from streamperf.model.records import Alert, AttemptRecord, JobPerf, TaskPerfRecord, WorkPerfRecord

# A record's key and value. No value deletes the key.
Message = tuple[bytes | None, bytes | None]

# What is left out of a record that would not fit, step by step.
_CUTS: dict[type, list[dict[str, Any]]] = {
    WorkPerfRecord: [{"size_predata": (), "size_infile": (), "out_infile": ()}, {"attrs": None, "owner": ""}],
    TaskPerfRecord: [{"size_infile": (), "out_infile": ()}, {"owner": ""}],
    JobPerf: [{"work_stats": {}}, {"task_stats": {}}, {"attrs": {}, "owner": ""}],
    AttemptRecord: [
        {"size_predata": (), "size_infile": (), "size_outfile": ()},
        {"nodes": (), "resources": None, "reason": "", "suspended": ()},
        {"attrs": {}, "owner": ""},
    ],
}


class Checkpoint(NamedTuple):
    """All that follows from the events since the last checkpoint. It must be stored whole or not at all."""

    # Records for the derived topics, by the topic's name.
    messages: Mapping[str, list[Message]]
    journal: JournalEntry
    changes: Changes
    # What was let go of, by key: sealed jobs, and pages of history. Each replaces what the archive had.
    archive: dict[str, bytes]


class Outputs:
    """The checkpoint that is being made."""

    def __init__(self, encode: Encoder, tables: bool) -> None:
        self.encode = encode
        # Whether anyone reads the three tables and `accounting`.
        self.tables = tables
        self._last_row: tuple[object, bytes] = (None, b"")
        self._clear()

    def take(self) -> Checkpoint:
        checkpoint = Checkpoint(self.messages, self.journal, self.changes, self.archive)
        self._clear()
        return checkpoint

    def _clear(self) -> None:
        self.changes: Changes = {}
        self.archive: dict[str, bytes] = {}
        self.sealed_bytes = 0
        self.messages: defaultdict[str, list[Message]] = defaultdict(list)
        self.journal = JournalEntry()

    def put_row(self, topic: str, key: tuple[Any, ...], row: Row, record: Any) -> None:
        if row.digest and self._stands(row, record, MAX_VALUE_BYTES):
            return
        record.revision = row.revision = row.revision + 1
        value = self.encode(record)
        if len(value) > MAX_VALUE_BYTES:
            value = self._cut(record, MAX_VALUE_BYTES)
        elif topic == "job-perf":
            self._last_row = record, value
        row.digest = xxh3_64_intdigest(value)
        self.messages[topic].append((encode_json(key), value))

    def delete_row(self, topic: str, key: tuple[Any, ...], row: Row) -> None:
        """Take back the record of something whose provisional end was undone."""
        row.digest = 0
        self.messages[topic].append((encode_json(key), None))

    def seal_attempt(self, row: Row, record: AttemptRecord) -> None:
        if row.digest and self._stands(row, record):
            return
        record.revision = row.revision = row.revision + 1
        value = self.encode(record)
        row.digest = xxh3_64_intdigest(value)
        self.journal.attempts.append(value)
        self.sealed_bytes += len(value)
        if self.tables and record.attempt is not None:
            key = encode_json((record.job, record.task, record.rank, record.attempt))
            fitting = value if len(value) <= MAX_VALUE_BYTES else self._cut(record, MAX_VALUE_BYTES)
            self.messages["accounting"].append((key, fitting))

    def withdraw(self, job: Job, name: str, rank: int, attempt: Attempt) -> None:
        """Take back an attempt's record. On `accounting`, that of a lost one stands until its next revision."""
        attempt.digest = 0
        if attempt.deliver is not None:
            self.messages["accounting"].append((encode_json((job.id, name, rank, attempt.number)), None))
        self.journal.withdrawn.append(AttemptKey(job.id, name, rank, attempt.number, job.generation))

    def retract(self, generations: list[Job]) -> None:
        """Take back all that was sealed under one id. Sealing comes later in a checkpoint, so none is in this one."""
        job_id = generations[0].id
        self.journal.retracted.append(job_id)
        keys = {
            encode_json((job_id, name, rank, attempt.number)): None
            for job in generations
            for name, task in job.tasks.items()
            for rank, work in task.works.items()
            for attempt in every_attempt(work)
            if attempt.revision and attempt.number is not None
        }
        self.messages["accounting"] += keys.items()

    def alert(self, subject: str, alert: Alert) -> None:
        self.messages["alerts"].append((subject.encode(), self.encode(alert)))

    def seal_job(self, row: Row, record: JobPerf) -> None:
        if row.digest and self._stands(row, record):
            return
        row.revision += 1
        published, value = self._last_row
        if published is not record or record.revision != row.revision or row.digest:
            record.revision = row.revision
            value = self.encode(record)
        row.digest = xxh3_64_intdigest(value)
        self.journal.jobs.append(value)

    def _stands(self, row: Row, record: Any, limit: float = float("inf")) -> bool:
        """Whether the record is the one that the row has published."""
        record.revision = row.revision
        return xxh3_64_intdigest(self._cut(record, limit)) == row.digest

    def _cut(self, record: Any, limit: float) -> bytes:
        value = self.encode(record)
        for cut in _CUTS[type(record)]:
            if len(value) <= limit:
                break
            record = replace(record, truncated=True, **cut)
            value = self.encode(record)
        return value
