"""One partition, with the changelog, archive and subscriber that a worker and Kafka would give it."""

import json
from collections import defaultdict

from streamperf.core.jobs import Waits
from streamperf.core.jobstore import read_jobs
from streamperf.core.partition import Partition
from streamperf.core.restate import restate
from streamperf.core.timers import Clock
from streamperf.model.codec import ENCODERS, decode_record
from streamperf.model.counters import MICRO, Delta, advance_window, counter_values, pools_of, queues_of
from streamperf.model.intake import parse_event
from streamperf.model.records import DERIVED_TOPICS, AttemptRecord, JobPerf
from streamperf.model.rejects import rejected

T0 = 1_700_000_040
GRACE, JOB_IDLE, REMEMBER = WAITS = Waits(grace=30, job_idle=900, remember=86_400)


def event(kind, at=0, **fields):
    """An event `at` seconds after T0, with the fields that its kind requires."""
    required = {
        "work.checkout": {"job": "j", "client_id": "c"},
        "node.status": {"node": "n", "state": "online", "cores": 8},
        "pool.weight": {"pool": "p"},
    }
    return {"type": kind, "time": T0 + at, **required.get(kind, {"job": "j"}), **fields}


def ran(start=0, end=0, **fields):
    return [event("work.checkout", start, **fields), event("work.deliver", end, **fields)]


class Rig:
    """Its clock starts at T0. If `restarting`, each checkpoint is followed by a takeover."""

    def __init__(self, restarting=False, encoding="msgpack"):
        self.clock = Clock(arrival=T0)
        self.changelog, self.archive = {}, {}
        self.checkpoints, self.refusals = [], []
        self._restarting, self._encode = restarting, ENCODERS[encoding]
        self.restart()

    def restart(self):
        self.partition = Partition(WAITS, self.clock, self._encode, self.changelog)

    def send(self, *events):
        self.apply([self.parsed(fields) for fields in events])

    def refusals_of(self, *events):
        self.send(*events)
        return [refusal.reason for refusal in self.refusals]

    def parsed(self, fields):
        return parse_event(fields, self.clock.arrival)

    def apply(self, events):
        for lookup in self.partition.ingest(events, self._report):
            lookup.found = {key: self.archive[key] for key in lookup.keys if key in self.archive}
        self._settle()

    def _report(self, refusal, position):
        self.refusals.append(refusal._replace(position=position))
        return rejected(refusal, self.clock.arrival, "events")

    def wait(self, seconds):
        self.clock.reading += seconds
        self.clock.arrival += seconds
        self._settle()

    def outage(self, seconds):
        self.clock.arrival += seconds
        self.restart()
        self._settle()

    def end_input(self):
        self.partition.end_input(self.clock.arrival)
        self._settle()

    def _settle(self):
        while self.partition.is_due():
            checkpoint = self.partition.checkpoint()
            self.checkpoints.append(checkpoint)
            self.archive |= checkpoint.archive
            self.changelog = {k: v for k, v in (self.changelog | checkpoint.changes).items() if v is not None}
        if self._restarting:
            self.restart()

    def published(self, topic):
        """Every record of the topic in order, with None for a tombstone."""
        return [value and decode_record(value, DERIVED_TOPICS[topic]) for _, value in self.messages(topic)]

    def table(self, topic):
        keys = (tuple(json.loads(key)) for key, _ in self.messages(topic))
        return {key: row for key, row in dict(zip(keys, self.published(topic), strict=True)).items() if row}

    def messages(self, topic):
        return [message for checkpoint in self.checkpoints for message in checkpoint.messages.get(topic, ())]

    def journal(self, part):
        items = [item for checkpoint in self.checkpoints for item in getattr(checkpoint.journal, part)]
        return [Delta(*item) for item in items] if part == "deltas" else items

    @property
    def sealed_jobs(self):
        return [decode_record(data, JobPerf) for data in self.journal("jobs")]

    @property
    def sealed_attempts(self):
        return [decode_record(data, AttemptRecord) for data in self.journal("attempts")]

    @property
    def counters(self):
        return counter_values(self._sums("net"), *self._names())

    def window(self, start, end):
        """The counters from `start` to `end` seconds after T0."""
        deltas = [delta for delta in self.journal("deltas") if T0 + start <= delta.minute < T0 + end]
        levels = self._sums("net", before=T0 + start)
        return advance_window(levels, T0 + start, T0 + end, deltas, *self._names())

    def restated(self):
        reopened = {job.alias or job.id for job, _ in read_jobs(self.changelog)}
        archived = [(key, value) for key, value in self.archive.items() if key not in reopened]
        return list(restate(archived, self.changelog, self._encode))

    def history(self, entries=None):
        """What the deltas of the journal, or of these entries, add up to for each minute and series."""
        cells = defaultdict(lambda: (0, 0, 0))
        for entry in [checkpoint.journal for checkpoint in self.checkpoints] if entries is None else entries:
            for minute, series, net, seconds, micros, entered in entry.deltas:
                known = cells[minute, series]
                cells[minute, series] = (
                    known[0] + net,
                    known[1] + seconds * MICRO + micros,
                    known[2] + entered,
                )
        return {key: cell for key, cell in cells.items() if any(cell)}

    def _names(self):
        return pools_of(self._sums("entries")), queues_of(self._sums("entries"))

    def _sums(self, column, before=float("inf")):
        sums = defaultdict(int)
        for delta in self.journal("deltas"):
            if delta.minute < before:
                sums[delta.series] += getattr(delta, column)
        return sums
