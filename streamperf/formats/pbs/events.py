"""The events that one line stands for.

A job's lines may lie in different files, and come in any order. So each identity follows from the line alone, and
where two lines tell of one fact, the versions decide. A `Q` or `D` line may hold nothing but the job's id, which is
why that id cannot hold a date.
"""

from typing import Any

from streamperf.formats.pbs import resources
from streamperf.formats.pbs.entry import Entry, JobId
from streamperf.formats.pbs.resources import Fields, value, whole
from streamperf.formats.ranges import indices
from streamperf.formats.versions import PRECEDENCE_SHIFT, earliest, ranked, text_version, versioned
from streamperf.model.events import (
    Event,
    JobEnd,
    JobSubmit,
    Status,
    WorkCheckout,
    WorkDeliver,
    WorkDone,
    WorkQueued,
    WorkRequeue,
)

# How much a line knows, from least to most.
_BARE, _ROUTED, _QUEUED, _STARTED, _ENDED, _MEASURED, _DELETED, _ARRAY = range(8)
# PBS Professional's codes. Torque's stop short of them.
_REASONS = {-26: "out of memory", -27: "out of memory", -28: "cpu time limit", -29: "timeout"}
# PBS adds this to the number of a signal, where a shell adds 128.
_SIGNALED = 256
# Above all bits of a precedence: a Unix time outranks one that was read from a local clock.
_EXACT_BIT = 35
_OF_THE_JOB = ("job_number", "source", "owner", "name", "queue")


class Line:
    def __init__(self, entry: Entry, job_id: JobId, fields: Fields, source: str) -> None:
        self.entry = entry
        self.fields = fields
        self.index = job_id.element
        self.job = f"{source}:{job_id.number}:{job_id.server}".rstrip(":")
        self._attrs: dict[str, Any] = {"job_number": job_id.number, "source": source}
        self.created = value(fields, "ctime", whole) or 0
        self.entered = value(fields, "qtime", whole) or 0
        self.start = value(fields, "start", whole) or 0
        self.end = value(fields, "end", whole) or 0
        # An element is created when it starts, but was queued with its array.
        self.submitted = min(self.created or self.entered, self.entered or self.created)

    @property
    def rank(self) -> int:
        if self.index and not (self.index.isdecimal() and len(self.index) < 19):
            raise ValueError(
                f"a line of type {self.entry.type} is about one element, not [{self.index[:40]}]"
            )
        return int(self.index or 0)

    def queued(self, time: int, turn: int) -> list[Event]:
        """`turn` counts the queues that the job has passed in this second."""
        attrs = self._attrs | resources.job_attrs(self.fields)
        known = _BARE if not self.submitted else _QUEUED if "eligible" in attrs else _ROUTED
        submit = JobSubmit(time=time, job=self.job, attrs=attrs)
        authority = _ARRAY if self.index == "" and known != _BARE else known
        events: list[Event] = [versioned(submit, ranked(authority, self.entry.stamp + turn))]
        return events + self._waiting(time, exact=known != _BARE)

    def ran(self, deleted: bool = False) -> list[Event]:
        """For `S`, `R` and `E` lines that say when the run started, if it did."""
        kind, job, fields = self.entry.type, self.job, self.fields
        known = _STARTED if kind == "S" else _MEASURED if "resources_used.walltime" in fields else _ENDED
        text = text_version(self.entry.message)
        attrs = self._attrs | resources.job_attrs(fields)
        runs = self.start > 0 and self.index != ""
        events: list[Event] = []
        if self.submitted:
            told = {key: attrs[key] for key in _OF_THE_JOB if key in attrs} if runs else attrs
            precedence = ranked(_ARRAY if self.index == "" else known, self.entry.stamp)
            version = precedence << PRECEDENCE_SHIFT | text
            events.append(JobSubmit(time=self.submitted, version=version, job=job, attrs=told))
            events += self._waiting(self.submitted, exact=True)
        version = ranked(known, self.end) << PRECEDENCE_SHIFT | text
        if runs:
            events.append(self._checkout(attrs, version))
            if kind != "S":
                events.append(self._deliver(attrs, version, deleted, text))
            if kind == "R":
                events.append(self.requeue(self.end, self.start))
        if kind != "E":
            return events
        # The workunit's own end outranks a later deletion of its range, and a rerun within the second of its start.
        if self.index or (self.index is None and (not runs or fields.get("run_count", "1") != "1")):
            status: Status | None = None if runs else "failed" if self._exit_status() else "canceled"
            done = WorkDone(time=self.end, job=job, rank=self.rank, status=status)
            events.append(versioned(done, earliest(self.entry.stamp)))
        if not self.index:
            count = None if self.index == "" else len(events) + 1
            events.append(JobEnd(time=self.end, version=version, job=job, events=count))
        return events

    def requeue(self, time: int, start: int) -> WorkRequeue:
        return WorkRequeue(time=time, version=max(0, time), job=self.job, rank=self.rank, attempt=start)

    def removed(self, time: int, status: Status) -> list[Event]:
        """For a line that takes the job out of the queue. If it was running, an `E` follows."""
        events: list[Event] = []
        if self.index != "" and self.entry.type != "M":
            for rank in indices(self.index or "0"):
                done = WorkDone(time=time, job=self.job, rank=rank, status=status)
                events.append(versioned(done, earliest(self.entry.stamp, 1)))
        # This gives way to any other line's, and names the job if there is no other.
        events.append(versioned(JobSubmit(time=time, job=self.job, attrs=self._attrs), _BARE))
        if not self.index:
            end = JobEnd(time=time, job=self.job, status=status)
            events.append(versioned(end, ranked(_BARE, self.entry.stamp)))
        return events

    def _waiting(self, time: int, exact: bool) -> list[Event]:
        version = earliest(time) | exact << _EXACT_BIT
        if self.index != "":
            return [WorkQueued(time=time, version=version, job=self.job, rank=self.rank)]
        ranks = indices(self.fields["array_indices"]) if self.fields.get("array_indices") else ()
        return [WorkQueued(time=time, version=version, job=self.job, rank=rank) for rank in ranks]

    def _checkout(self, attrs: dict[str, Any], version: int) -> WorkCheckout:
        hosts, slots = resources.placement(self.fields.get("exec_host", ""))
        gpus = resources.held_gpus(self.fields)
        return WorkCheckout(
            time=self.start,
            version=version,
            job=self.job,
            rank=self.rank,
            attempt=self.start,
            client_id=hosts[0] if hosts and hosts[0] else "UNKNOWN",
            cores=resources.held_cores(self.fields, slots),
            nodes=hosts if len(hosts) > 1 else (),
            resources={"gpu": gpus} if gpus else None,
            attrs=attrs,
        )

    def _deliver(self, attrs: dict[str, Any], version: int, deleted: bool, text: int) -> WorkDeliver:
        code = self._exit_status()
        wallclock = value(self.fields, "resources_used.walltime", resources.seconds)
        status: Status = "failed" if code else "finished"
        reason = _REASONS.get(code or 0, "")
        if self.entry.type == "R":
            status, reason = "failed", "requeued"
        elif deleted:
            status, reason = "canceled", "deleted"
            version = ranked(_DELETED, self.end) << PRECEDENCE_SHIFT | text
        elif code and not reason:
            if 0 < attrs.get("req_time", 0) <= (wallclock or 0):
                reason = "timeout"
            elif code < 0:
                reason = f"PBS code {code}"
        return WorkDeliver(
            time=self.end,
            version=version,
            job=self.job,
            rank=self.rank,
            attempt=self.start,
            exit_status=code - 128 if code and _SIGNALED < code < _SIGNALED + 128 else code,
            status=status,
            reason=reason,
            wallclock=wallclock,
            max_mem_usage=value(self.fields, "resources_used.mem", resources.size) or None,
            usage=resources.used(self.fields),
        )

    def _exit_status(self) -> int | None:
        return value(self.fields, "Exit_status", whole)
