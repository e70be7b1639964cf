"""One accounting record as events.

A record is one attempt. Records of one job come in any order and in overlapping files, so each event's
identity and version follow from its own record, and where records disagree the version decides.
"""

from collections.abc import Container
from typing import Any, cast

from streamperf.formats.sge.identity import job_id, recorded_attempt
from streamperf.formats.sge.record import NONE, Record
from streamperf.formats.sge.requests import from_category
from streamperf.model.attrs import Usage
from streamperf.model.events import Event, JobEnd, Status, WorkCheckout, WorkDeliver, WorkQueued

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
        self.version = VERSION

    def events(self) -> list[Event]:
        record, deliver = self.record, self.deliver()
        events = self._queued()
        if record.started:
            events.append(self.checkout())
        events.append(deliver)
        # Nothing in an array's records says which is the last.
        if record.started and record.final and not record.task_number and not self.in_parallel_job:
            version, count = self.attempt + 1, len(events) + 1
            events.append(
                JobEnd(time=self.end, version=version, job=self.job, status=deliver.status, events=count)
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
            time=record.start_time,
            # The cluster's configuration outranks what a file alone suggests.
            version=self.version + (bool(gpus) and gpus != self.requests.gpus(slots)),
            job=self.job,
            task=self.task,
            rank=record.task_number,
            attempt=self.attempt,
            client_id=record.hostname or "UNKNOWN",
            cores=slots,
            resources={"gpu": gpus} if gpus else None,
            attrs=self._attrs(),
        )

    def deliver(self) -> WorkDeliver:
        record = self.record
        deliver = WorkDeliver(
            time=self.end,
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
        if record.started:
            deliver.wallclock = max(0.0, record.ru_wallclock)
            deliver.max_mem_usage = max(0, int(record.ru_maxrss * 1024 or record.maxvmem)) or None
            deliver.usage = _usage(record)
        else:
            deliver.attrs = self._attrs()
        return deliver

    def deliver_at(self, time: float) -> WorkDeliver:
        """For a record with no end, whose time has been found out. The latest finding wins."""
        deliver = self.deliver()
        deliver.time, deliver.version = time, 2 * VERSION + int(2 * time)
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
        return "finished" if record.started else "canceled", reason

    def _attrs(self) -> dict[str, Any]:
        record = self.record
        attrs: dict[str, Any] = {
            "source": self.source,
            "job_number": record.job_number,
            "submission_time": record.submission_time,
        }
        for name, value in (
            ("name", record.job_name),
            ("owner", record.owner),
            ("group", record.group),
            ("department", record.department),
            ("account", record.account),
            ("queue", record.qname),
            ("priority", record.priority),
            ("slots", record.slots),
            ("arid", record.arid),
            ("ar_sub_time", record.ar_sub_time),
        ):
            if value:
                attrs[name] = value
        for name, value in (
            ("project", record.project),
            ("pool", record.project),
            ("granted_pe", record.granted_pe),
            ("pe_taskid", record.pe_taskid),
            ("category", record.category),
        ):
            if value and value != NONE:
                attrs[name] = value
        if not self.in_parallel_job and "-l " in record.category:
            attrs |= self.requests.attrs(record.slots)
        if not record.started:
            attrs |= {"hostname": record.hostname, "start_time": 0}
        if record.end_time != self.end:
            attrs["end_time"] = 0
        return attrs


def queued(job: str, task: str, rank: int, submitted: int) -> WorkQueued:
    """A reschedule resets the submission time. The earliest is when the wait began."""
    return WorkQueued(time=submitted, version=max(0, _LAST_SECOND - submitted), job=job, task=task, rank=rank)


def _usage(record: Record) -> Usage:
    # A counter that overflowed is negative.
    usage = {
        name: max(0.0, value)
        for name in _USAGE
        if (value := getattr(record, name)) or name in _ALWAYS_MEASURED
    }
    return cast(Usage, usage | {"failed": record.failed} if record.failed else usage)
