"""Holding what the pipeline gave against the oracle's books. A difference raises AssertionError.

A stream is `timely` if each job's events came within `grace` of each other. Then the files must be exact too.
"""

import json
from collections import Counter, defaultdict

import msgpack
import msgspec

from streamperf.sink.reader import FolderReader
from tests.oracle import tables

TABLES = ("work-perf", "task-perf", "job-perf")
KEYED = (*TABLES, "accounting")


def decode(value):
    return json.loads(value) if value.startswith(b"{") else msgpack.unpackb(value)


class Subscriber:
    """What a reader of the keyed topics has seen."""

    def __init__(self):
        self.rows = defaultdict(dict)
        self.faults = []
        self._revisions = Counter()
        self._deleted = set()

    def see(self, topic, key, value):
        key, rows = tuple(json.loads(key)), self.rows[topic]
        if value is None:
            if rows.pop(key, None) is None and (topic in TABLES or (topic, key) not in self._deleted):
                self.faults.append(f"{topic} {key}: a tombstone for no row")
            self._deleted.add((topic, key))
            return
        record = decode(value)
        if record["revision"] == 1 and (topic, key) in self._deleted:  # retracted, and begun anew
            self._revisions[topic, key] = 0
        self._deleted.discard((topic, key))
        if record["revision"] != self._revisions[topic, key] + 1:
            self.faults.append(
                f"{topic} {key}: revision {record['revision']} after {self._revisions[topic, key]}"
            )
        elif topic in TABLES and rows.get(key) == record | {"revision": record["revision"] - 1}:
            self.faults.append(f"{topic} {key}: a new revision with no change")
        rows[key], self._revisions[topic, key] = record, record["revision"]


def agree(expected, found, where):
    """Records may have more keys than the oracle knows, and leave out what is unknown."""
    if isinstance(expected, dict) and isinstance(found, dict):
        if where.endswith(("_stats", "pools", "queues", "attrs", "usage")):
            _same_keys(expected, found, where)
        for key, value in expected.items():
            agree(value, found.get(key), f"{where}/{key}")
    elif "/mean/" in where:
        assert abs(expected - found) < 1e-5, f"{where}: expected {expected}, found {found}"
    else:
        assert expected == found, f"{where}: expected {expected!r}, found {found!r}"


def check_topics(books, subscriber, timely):
    assert not subscriber.faults, subscriber.faults[:5]
    for topic, expected in books.topics.items():
        found = subscriber.rows[topic]
        if topic == "accounting" and not timely:  # it is a log: a silent attempt that spoke again stays in it
            found = {key: row for key, row in found.items() if key in expected or row["status"] != "lost"}
        _check_rows(expected, found, topic)


def check_folder(books, out, timely):
    with FolderReader(out) as sink:
        for length in (60, 420):
            expected = books.windows(length)
            found = sink.windows(expected[0]["start"], expected[-1]["end"], length)
            for wanted, window in zip(expected, found, strict=True):
                agree(wanted, msgspec.to_builtins(window), f"window {wanted['start']}+{length}")
        latest = {
            (a.job, a.task, a.rank, a.attempt): json.loads(msgspec.json.encode(a)) for a in sink.attempts()
        }
    _check_rows(books.attempts, latest, "the sink's attempts")
    _check_perf_lines(books, out, timely)

    accounting = _rows(out / "accounting", ":", 45)
    gwf = _rows(out / "workload.gwf", "\t", 29)
    assert [row[0] for row in gwf] == [str(n + 1) for n in range(len(gwf))], (
        "workload.gwf: JobID must count rows"
    )
    if timely:
        _check_lines(books.topics["accounting"], tables.accounting_fields, accounting, "accounting")
        _check_lines(books.attempts, tables.gwf_fields, gwf, "workload.gwf")
    else:
        delivered = Counter((key[0], str(key[2])) for key, row in books.attempts.items() if row["deliver"])
        billed = Counter((row[4], row[35]) for row in accounting if row[10] != "0")
        # A line stands, even if its attempt was provisional and is replaced, or its job is retracted.
        billed -= books.replaced & (billed - delivered)
        billed -= Counter({key: n for key, n in (billed - delivered).items() if key[0] in books.retracted})
        _same_counts(delivered, billed, "accounting's delivered attempts")


def _check_rows(expected, found, where):
    _same_keys(expected, found, where)
    for key, row in expected.items():
        agree(row, found[key], f"{where} {key}")


def _check_perf_lines(books, out, timely):
    lines = [json.loads(line) for line in (out / "perf.jsonl").read_text().splitlines()]
    kept = [line for line in lines if line["id"] not in books.retracted]
    counts = Counter(line["id"] if timely else (line["id"], line["revision"]) for line in kept)
    _same_counts(Counter(set(counts)), counts, "perf.jsonl")
    expected = books.topics["job-perf"]
    # The line of a job that was opened again is never taken back.
    last = {(line["id"],): line for line in lines if timely or (line["id"],) in expected}
    _check_rows(expected, last, "perf.jsonl")


def _check_lines(records, fields_of, rows, where):
    expected = [fields_of(key, record) for key, record in records.items()]
    numbers = expected[0] if expected else ()
    _same_counts(
        Counter(tuple(map(str, fields.values())) for fields in expected),
        Counter(tuple(row[number - 1] for number in numbers) for row in rows),
        where,
    )


def _rows(path, separator, width):
    rows = [line.split(separator) for line in path.read_text().splitlines() if not line.startswith("#")]
    assert all(len(row) == width for row in rows), f"{path.name}: a line has not {width} fields"
    return rows


def _same_keys(expected, found, where):
    _same_counts(Counter(expected.keys()), Counter(found.keys()), where)


def _same_counts(expected, found, where):
    missing, extra = expected - found, found - expected
    assert not (missing or extra), (
        f"{where}: {missing.total()} missing {list(missing)[:3]}, {extra.total()} too many {list(extra)[:3]}"
    )
