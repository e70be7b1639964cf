"""The records that a checkpoint publishes: each only if it changed, under its next revision, and cut to fit."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from streamperf.core.state import Row
from streamperf.model.codec import Encoder, encode_json
from streamperf.model.journal import JournalEntry
from streamperf.model.limits import MAX_VALUE_BYTES
from streamperf.model.records import AttemptRecord, JobPerf, TaskPerfRecord, WorkPerfRecord

# A record's key and value. No value deletes the key.
Message = tuple[bytes | None, bytes | None]

# What is left out of a record that would not fit, step by step.
_CUTS: dict[type, list[dict[str, Any]]] = {
    WorkPerfRecord: [{"size_predata": (), "size_infile": (), "out_infile": ()}, {"attrs": None, "owner": ""}],
    TaskPerfRecord: [{"size_infile": (), "out_infile": ()}, {"owner": ""}],
    JobPerf: [{"work_stats": {}}, {"task_stats": {}}, {"attrs": {}, "owner": ""}],
    AttemptRecord: [{"nodes": (), "resources": None, "reason": ""}, {"attrs": {}, "owner": ""}],
}


class Outputs:
    def __init__(self, encode: Encoder) -> None:
        self.encode = encode
        self.messages: defaultdict[str, list[Message]] = defaultdict(list)
        self.journal = JournalEntry()

    def put_row(self, topic: str, key: tuple[Any, ...], row: Row, record: Any) -> None:
        if value := self._revise(row, record, MAX_VALUE_BYTES):
            self.messages[topic].append((encode_json(key), value))

    def delete_row(self, topic: str, key: tuple[Any, ...], row: Row) -> None:
        """Take back the record of something whose provisional end was undone."""
        row.digest = 0
        self.messages[topic].append((encode_json(key), None))

    def seal_attempt(self, row: Row, record: AttemptRecord) -> None:
        if value := self._revise(row, record):
            self.journal.attempts.append(value)
            if record.attempt is not None:
                key = encode_json((record.job, record.task, record.rank, record.attempt))
                fitting = value if len(value) <= MAX_VALUE_BYTES else self._cut(record, MAX_VALUE_BYTES)
                self.messages["accounting"].append((key, fitting))

    def seal_job(self, row: Row, record: JobPerf) -> None:
        if value := self._revise(row, record):
            self.journal.jobs.append(value)

    def _revise(self, row: Row, record: Any, limit: float = float("inf")) -> bytes | None:
        """The record under the row's next revision, unless it is the one that stands."""
        if row.digest:
            record.revision = row.revision
            if xxh3_64_intdigest(self._cut(record, limit)) == row.digest:
                return None
        record.revision = row.revision = row.revision + 1
        value = self.encode(record)
        if len(value) > limit:
            value = self._cut(record, limit)
        row.digest = xxh3_64_intdigest(value)
        return value

    def _cut(self, record: Any, limit: float) -> bytes:
        value = self.encode(record)
        for cut in _CUTS[type(record)]:
            if len(value) <= limit:
                break
            record = replace(record, truncated=True, **cut)
            value = self.encode(record)
        return value
