"""One accounting record as events.

A record is one attempt. Records of one job come in any order and in overlapping files, so each event's
identity and version follow from its own record, and where records disagree the version decides.
"""

from collections.abc import Container
from operator import attrgetter
from typing import Any, cast

from streamperf.formats.sge.identity import job_id, recorded_attempt
from streamperf.formats.sge.record import NONE, Record
from streamperf.formats.sge.requests import Requests, from_category
from streamperf.model.attrs import Usage
from streamperf.model.events import Event, JobEnd, Status, WorkCheckout, WorkDeliver, WorkQueued
from streamperf.model.limits import MAX_ATTEMPT_SECONDS, MAX_CORES, MAX_GPUS, MAX_INT

# Above every version that release 05851cc gave, so that importing a file again corrects what it stored.
VERSION = 2**32
_LAST_SECOND = 2**32 - 1
_RESCHEDULED, _LIMIT_ENFORCED = 25, 37
_REASONS = {
    _RESCHEDULED: "rescheduled",
    30: "application error",
    _LIMIT_ENFORCED: "limit enforced",
    100: "killed",
}
_DAEMONS = ("execd@", "qmaster@")
_USAGE = tuple(
    name for name in Usage.__annotations__ if name in Record.__struct_fields__ and name != "failed"
)
_usage_of = attrgetter(*_USAGE)
_ABSENT = ("", NONE)
_NO_REQUESTS = Requests()
# Zero is a measurement for these. The rest are left out when zero.
_ALWAYS_MEASURED = frozenset({"ru_utime", "ru_stime", "ru_maxrss", "cpu", "maxvmem"})


class Run:
    """`end` dates a record that has no time. `per_slot` names the resources that the cluster counts for each slot."""

    def __init__(self, record: Record, source: str, end: int, per_slot: Container[str] = ()) -> None:
        self.record, self.source, self.end, self._per_slot = record, source, end, per_slot
        submitted = record.submission_time or record.start_time or end
        self.job = job_id(source, record.job_number, record.owner, record.job_name, submitted)
        self.in_parallel_job = record.pe_taskid != NONE
        self.task = record.pe_taskid if self.in_parallel_job else "0"
        self.attempt = recorded_attempt(record)
        self.requests = from_category(record.category)
        self.started = record.started
        self.version = VERSION

    def events(self) -> list[Event]:
        record, deliver = self.record, self.deliver()
        events = self._queued()
        if self.started:
            events.append(self.checkout())
        events.append(deliver)
        # Nothing in an array's records says which is the last.
        if self.started and record.final and not record.task_number and not self.in_parallel_job:
            version, count = self.attempt + 1, len(events) + 1
            events.append(
                JobEnd(
                    time=float(self.end), version=version, job=self.job, status=deliver.status, events=count
                )
            )
        return events

    def events_so_far(self) -> list[Event]:
        """For an intermediate record, which says only that the job still runs."""
        checkout = self.checkout()
        checkout.provisional = True
        return [*self._queued(), checkout]

    def _queued(self) -> list[Event]:
        if (submitted := self.record.submission_time) <= 0:
            return []
        return [queued(self.job, self.task, self.record.task_number, submitted)]

    def checkout(self) -> WorkCheckout:
        record = self.record
        # A parallel task's record repeats the slots and the requests that the job's own record holds.
        slots = 0 if self.in_parallel_job else record.slots
        gpus = self.requests.gpus(slots, self._per_slot) if slots and self.requests.gpu_name else 0
        return WorkCheckout(
            time=float(record.start_time),
            # The cluster's configuration outranks what a file alone suggests.
            version=self.version + (bool(gpus) and gpus != self.requests.gpus(slots)),
            job=self.job,
            task=self.task,
            rank=record.task_number,
            attempt=self.attempt,
            client_id=record.hostname or "UNKNOWN",
            cores=slots,
            resources={"gpu": float(gpus)} if gpus else None,
            attrs=self._attrs(),
        )

    def deliver(self) -> WorkDeliver:
        record = self.record
        deliver = WorkDeliver(
            time=float(self.end),
            # A borrowed time differs from file to file.
            version=self.version + (0 if record.last_moment else self.end),
            job=self.job,
            task=self.task,
            rank=record.task_number,
            attempt=self.attempt,
            exit_status=record.exit_status,
            usage={"failed": record.failed} if record.failed else None,
        )
        deliver.status, deliver.reason = self._outcome()
        if self.started:
            deliver.wallclock = max(0.0, record.ru_wallclock)
            deliver.max_mem_usage = max(0, int(record.ru_maxrss * 1024 or record.maxvmem)) or None
            deliver.usage = _usage(record)
        else:
            deliver.attrs = self._attrs()
        return deliver

    def deliver_at(self, time: float) -> WorkDeliver:
        """For a record with no end, whose time has been found out. The latest finding wins."""
        deliver = self.deliver()
        deliver.time, deliver.version = float(time), 2 * VERSION + int(2 * time)
        return deliver

    def _outcome(self) -> tuple[Status, str]:
        record = self.record
        code, deleter = record.failed, record.deleted_by
        if code == _LIMIT_ENFORCED and 0 < self.requests.seconds <= record.ru_wallclock:
            return "failed", "timeout"
        reason = _REASONS.get(code, f"failure code {code}") if code else ""
        # Open Cluster Scheduler also names who enforced a limit, or rescheduled the job.
        if deleted := bool(deleter) and code != _RESCHEDULED and not deleter.startswith(_DAEMONS):
            reason = f"deleted by {deleter}"
        if code or record.exit_status:
            return "canceled" if deleted else "failed", reason
        return "finished" if self.started else "canceled", reason

    def _attrs(self) -> dict[str, Any]:
        """In the order of their names, which is the order that checking gives them."""
        record, started = self.record, self.started
        project = "" if record.project == NONE else record.project
        asked = _NO_REQUESTS if self.in_parallel_job else self.requests
        attrs = {
            "account": record.account or None,
            "ar_sub_time": record.ar_sub_time or None,
            "arid": record.arid or None,
            "category": record.category if record.category not in _ABSENT else None,
            "department": record.department or None,
            "end_time": 0 if record.end_time != self.end else None,
            "gpu_type": asked.gpu_type or None,
            "granted_pe": record.granted_pe if record.granted_pe not in _ABSENT else None,
            "group": record.group or None,
            "hostname": None if started else record.hostname,
            "job_number": record.job_number,
            "name": record.job_name or None,
            "owner": record.owner or None,
            "pe_taskid": record.pe_taskid if self.in_parallel_job else None,
            "pool": project or None,
            "priority": record.priority or None,
            "project": project or None,
            "queue": record.qname or None,
            "req_memory": asked.memory(record.slots) or None,
            "req_time": asked.seconds or None,
            "slots": record.slots or None,
            "source": self.source,
            "start_time": None if started else 0,
            "submission_time": record.submission_time,
        }
        return {name: value for name, value in attrs.items() if value is not None}

    def is_within_limits(self, now: float) -> bool:
        """Whether its numbers are all that an event's may be."""
        record = self.record
        times = (record.submission_time, record.start_time, self.end)
        return (
            min(*times, record.slots, record.task_number, record.arid, record.ar_sub_time, record.failed) >= 0
            and max(times) <= now
            and record.slots <= MAX_CORES
            and record.ru_wallclock <= MAX_ATTEMPT_SECONDS
            and max(record.ru_maxrss * 1024, record.maxvmem) < MAX_INT
            and (not self.requests.gpu_name or (self.requests.gpu_amount or 0) * record.slots <= MAX_GPUS)
        )


def queued(job: str, task: str, rank: int, submitted: int) -> WorkQueued:
    """A reschedule resets the submission time. The earliest is when the wait began."""
    return WorkQueued(
        time=float(submitted), version=max(0, _LAST_SECOND - submitted), job=job, task=task, rank=rank
    )


def _usage(record: Record) -> Usage:
    # A counter that overflowed is negative.
    usage = {
        name: value if value > 0 else 0.0
        for name, value in zip(_USAGE, _usage_of(record), strict=False)
        if value or name in _ALWAYS_MEASURED
    }
    if record.failed:
        usage["failed"] = record.failed
    return cast(Usage, usage)
