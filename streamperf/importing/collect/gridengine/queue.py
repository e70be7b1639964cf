"""The jobs that `qstat` lists, under the ids that their accounting records will have."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

from msgspec import Struct

from streamperf.formats.sge.identity import job_id, listed_attempt
from streamperf.formats.versions import PRECEDENCE_SHIFT, earliest, versioned
from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.gridengine.qstat import (
    Details,
    Row,
    listed_rows,
    parse_details,
    parse_row,
    row_text,
)
from streamperf.importing.collect.scheduler import Listing, Unit
from streamperf.model.events import JobSubmit, WorkCheckout

# qstat prints local times with no zone, and cuts the names of queues.
ENVIRONMENT = {"TZ": "UTC0", "SGE_LONG_QNAMES": "1024"}
# `qstat -j` prints some 3 kB a job, and the qmaster must copy it all.
DETAILS_AT_ONCE = 2000
_STOPPED_SECONDS = 600
_NO_DETAILS = Details()
_UNIT = Unit()


class _Job(Struct, gc=False):
    id: str = ""
    # Of the rows' texts.
    digest: int = 0
    submitted: int = 0
    details: Details = _NO_DETAILS
    # Of what the rows say that may have come with a change of the details: now, and when those were asked for.
    stage: int = 0
    detailed_stage: int | None = None
    running: tuple[Row, ...] = ()
    # Whether a task waits in the error state, or to be run again.
    is_set_back: bool = False


class Queue:
    def __init__(self, commands: Commands, source: str) -> None:
        self._commands = commands
        self._source = source
        self._jobs: dict[str, _Job] = {}
        # The last listing, and where each job's rows are in it. That takes less memory than the rows would.
        self._output = ""
        self._first: dict[str, int] = {}
        self._further: dict[str, list[int]] = {}
        self.per_slot: Container[str] = ()
        # By job and rank: when the last run that is no longer listed started, and when it was missed.
        self.stopped: dict[tuple[str, int], tuple[int, float]] = {}

    def look(self, now: float) -> dict[str, Sequence[Any]]:
        """For each job, values that are equal for as long as nothing happens to it."""
        self._output, self._first, self._further = "", {}, {}
        output = self._output = self._run("-u", "*", "-s", "prs")
        for number, start in listed_rows(output):
            if self._first.setdefault(number, start) != start:
                self._further.setdefault(number, []).append(start)
        jobs = {number: self._jobs.get(number) or _Job() for number in self._first}
        for number, job in jobs.items():
            texts = self._texts(number)
            if (digest := hash(texts)) != job.digest:
                rows = list(map(parse_row, texts))
                self._note_stopped(job, rows, now)
                self._update(job, number, rows)
                job.digest = digest
        for number in self._jobs.keys() - jobs.keys():
            self._note_stopped(self._jobs[number], [], now)
        self.stopped = {unit: run for unit, run in self.stopped.items() if now - run[1] < _STOPPED_SECONDS}
        self._jobs = jobs
        self._ask_for_details()
        return {job.id: ((job.digest, job.submitted, job.details),) for job in jobs.values() if job.id}

    def set_back(self) -> dict[str, int] | None:
        """The submission times of the jobs that wait after a failed run, by id. None before the first look."""
        if not self._output:
            return None
        return {job.id: job.submitted for job in self._jobs.values() if job.is_set_back and job.id}

    def running_as(self, number: str, rank: int) -> str | None:
        """The id under which this task runs now."""
        job = self._jobs.get(number)
        return job.id if job and job.id and any(rank in row.ranks for row in job.running) else None

    def gpus_by_host(self) -> Counter[str]:
        """A job that spans hosts is listed only on the first."""
        held: Any = Counter()
        for job in self._jobs.values():
            if job.running and job.details.requests.gpu_name:
                for row in job.running:
                    held[row.host] += job.details.requests.gpus(row.slots, self.per_slot) * len(row.ranks)
        return Counter(held)

    def describe(self, name: str) -> Listing:
        number = number_of(name)
        job, rows = self._jobs[number], list(map(parse_row, self._texts(number)))
        listing = Listing()
        for row in rows:
            for rank in row.ranks:
                unit = Unit("0", rank) if rank else _UNIT
                if not row.is_running:
                    listing.waiting[unit] = job.submitted
                    continue
                listing.running[unit] = self._checkout(job, int(number), row, rank)
                if row.is_suspended:
                    listing.suspended[unit] = None
        attrs = self._attrs(job, int(number), rows[0], job.details.queue)
        if pending := [row for row in rows if not row.is_running]:
            attrs["req_cores"] = pending[0].slots
            attrs |= _reason(pending, job.details)
        listing.submit = JobSubmit(
            time=job.submitted,
            version=earliest(job.submitted) << PRECEDENCE_SHIFT,
            job=name,
            attrs=attrs,
        )
        return listing

    def _run(self, *arguments: str) -> str:
        return self._commands.run(["qstat", "-xml", *arguments], ENVIRONMENT)

    def _texts(self, number: str) -> tuple[str, ...]:
        first = row_text(self._output, self._first[number])
        if number not in self._further:
            return (first,)
        return (first, *(row_text(self._output, start) for start in self._further[number]))

    def _note_stopped(self, job: _Job, rows: list[Row], now: float) -> None:
        still = {(row.tasks, row.time) for row in rows if row.is_running} if job.running else ()
        for row in job.running:
            if (row.tasks, row.time) not in still:
                self.stopped.update(((job.id, rank), (row.time, now)) for rank in row.ranks)

    def _update(self, job: _Job, number: str, rows: list[Row]) -> None:
        job.running = tuple(row for row in rows if row.is_running)
        job.is_set_back = any(not row.is_running and not {"E", "R"}.isdisjoint(row.state) for row in rows)
        pending = next((row for row in rows if not row.is_running), None)
        first_start = min((row.time for row in job.running), default=0)
        job.stage = hash(
            (rows[0].owner, rows[0].name, pending and (pending.time, "h" in pending.state), first_start)
        )
        self._name(job, number, rows[0], pending.time if pending else job.submitted)

    def _name(self, job: _Job, number: str, row: Row, submitted: int) -> None:
        job.submitted = submitted
        job.id = job_id(self._source, int(number), row.owner, row.name, submitted) if submitted else ""

    def _ask_for_details(self) -> None:
        """A running job's row lacks the submission time that its id needs. Pending jobs can wait for their turn."""
        stale = [number for number, job in self._jobs.items() if job.stage != job.detailed_stage]
        running = [number for number in stale if self._jobs[number].running]
        room = max(0, DETAILS_AT_ONCE - len(running))
        numbers = running + [number for number in stale if not self._jobs[number].running][:room]
        shared: dict[Details, Details] = {}
        for at in range(0, len(numbers), DETAILS_AT_ONCE):
            asked = numbers[at : at + DETAILS_AT_ONCE]
            told = dict(parse_details(self._run("-j", ",".join(asked))))
            for number in asked:
                job = self._jobs[number]
                submitted = job.submitted
                if number in told:
                    submitted, details = told[number]
                    job.details = shared.setdefault(details, details)
                elif not submitted and job.detailed_stage is None:
                    # It has just ended, unless it is listed again.
                    job.detailed_stage = 0
                    continue
                job.detailed_stage = job.stage
                if job.running:
                    self._name(job, number, job.running[0], submitted or job.running[0].time)

    def _checkout(self, job: _Job, number: int, row: Row, rank: int) -> WorkCheckout:
        gpus = job.details.requests.gpus(row.slots, self.per_slot)
        checkout = WorkCheckout(
            time=row.time,
            job=job.id,
            rank=rank,
            attempt=listed_attempt(row.time),
            client_id=row.host or "UNKNOWN",
            cores=row.slots,
            resources={"gpu": gpus} if gpus else None,
            attrs=self._attrs(job, number, row, row.queue),
            provisional=True,
        )
        return versioned(checkout, 0)

    def _attrs(self, job: _Job, number: int, row: Row, queue: str) -> dict[str, Any]:
        details = job.details
        named = {
            "name": row.name,
            "owner": row.owner,
            "group": details.group,
            "account": details.account,
            "project": details.project,
            "pool": details.project,
            "department": details.department,
            "queue": queue,
            "req_time": details.requests.seconds,
            "req_memory": details.requests.memory(row.slots),
            "gpu_type": details.requests.gpu_type,
        }
        return {"source": self._source, "job_number": number} | {
            key: told for key, told in named.items() if told
        }


def number_of(job: str) -> str:
    """From an id, which ends in `:NUMBER:CHECKSUM`."""
    return job.rpartition(":")[0].rpartition(":")[2]


def _reason(pending: Iterable[Row], details: Details) -> dict[str, str]:
    states = [row.state for row in pending]
    if any("E" in state for state in states):
        return {"reason": "error"}
    if all("h" in state for state in states):
        return {"reason": "dependency" if details.awaits_jobs else "held"}
    return {"reason": "rescheduled"} if all("R" in state for state in states) else {}
