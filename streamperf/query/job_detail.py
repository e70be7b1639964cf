"""One job, attempt by attempt, from a worker's facts or from the sink's records."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streamperf.core import perf
from streamperf.core.join import work_state
from streamperf.core.state import Attempt, Job, Work
from streamperf.model.events import Status
from streamperf.model.records import AttemptRecord, JobPerf, WorkPerf
from streamperf.query.summaries import (
    JobRow,
    State,
    checkout_attrs,
    expected_work,
    row_of_job,
    row_of_record,
    state_of,
)
from streamperf.sink.reader import SealedJob

# Later than any event.
NEVER = 10**11


class AttemptDetail(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One attempt. Durations are seconds and memory is bytes. What is unknown is absent.

    `attempt` is as published, and `number` counts its workunit's attempts from 1. A suspension that still lasts
    has no end. A `step` is a task of a Grid Engine parallel job. It runs on the cores of another attempt, which has
    its CPU time in `step_cpu`.
    """

    attempt: int
    number: int
    status: Status | Literal["running", "lost"]
    host: str = ""
    cores: int | None = None
    start: float | None = None
    end: float | None = None
    stage_in: float = 0.0
    compute: float | None = None
    stage_out: float = 0.0
    exit_status: int | None = None
    reason: str = ""
    wallclock: float | None = None
    cpu: float | None = None
    memory: float | None = None
    req_memory: float | None = None
    req_time: float | None = None
    gpus: float | None = None
    cpu_wait: float | None = None
    shared_cpu: bool = False
    shared_memory: bool = False
    suspended: Sequence[tuple[float, float | None]] = ()

    step: bool = False
    step_cpu: float = 0.0

    def pauses(self, now: float) -> list[tuple[float, float]]:
        return [(start, max(start, now) if end is None else end) for start, end in self.suspended]

    def seconds(self, now: float) -> float:
        """From its checkout to its end, less its suspensions."""
        if self.start is None:
            return self.wallclock or self.stage_in + (self.compute or 0) + self.stage_out
        paused = sum(end - start for start, end in self.pauses(now)) if self.suspended else 0
        return max(0.0, (now if self.end is None else self.end) - self.start - paused)

    def starved_share(self) -> float:
        """The part of its time that it waited for a CPU. `cpu_wait` is a sum over threads, as `cpu` is."""
        if not self.cpu_wait or self.end is None:
            return 0.0
        return self.cpu_wait / max(self.seconds(self.end), self.cpu_wait + (self.cpu or 0))


class Span(Struct, array_like=True, gc=False):
    """A stretch of a workunit's life. The computing of a last attempt may be `running` or `failed`."""

    phase: Literal[
        "queue", "stage_in", "compute", "running", "failed", "other", "stage_out", "lost", "suspended"
    ]
    start: float
    end: float


class Workunit(Struct, kw_only=True, gc=False):
    task: str
    rank: int
    state: State
    queued: float | None
    end: float | None
    attempts: list[AttemptDetail]
    spans: list[Span] = []
    # Its scheduler's own number for it.
    raw_id: str = ""
    # Its own name where it has one, such as Nextflow's `QC (3) [ed/7cd7d1]`.
    name: str = ""


class TaskSpan(NamedTuple):
    state: State
    queued: float | None
    start: float | None
    end: float | None
    totalwork: int = 0


class JobDetail(NamedTuple):
    row: JobRow
    attrs: dict[str, Any]
    tasks: dict[str, TaskSpan]
    workunits: list[Workunit]
    # Once the job has ended.
    perf: JobPerf | None
    # The other jobs with the number that was asked for.
    others: Sequence[JobRow] = ()
    # The workunit that was asked for, such as by `14_3`.
    element: Workunit | None = None


def detail_of_job(job: Job, row: JobRow | None = None) -> JobDetail:
    attrs = perf.job_attrs(job)
    tasks = _in_order(
        {
            name: TaskSpan(state_of(t.life), t.life.queued, t.life.start, t.life.end, expected_work(t))
            for name, t in job.tasks.items()
        }
    )
    workunits = [
        Workunit(
            task=name,
            rank=rank,
            state=work_state(work)[0] or "configuring",  # type: ignore[arg-type]
            queued=work.life.queued,
            end=work.life.end,
            **_own_names(checkout_attrs(work), attrs),
            attempts=[
                _run(job, name, rank, attempt, number)
                for number, attempt in enumerate(
                    (a for a in work.attempts if a.checkout or a.deliver or a.requeue), 1
                )
            ],
        )
        for name in tasks
        for rank, work in sorted(job.tasks[name].works.items())
    ]
    record = None
    if job.life.end is not None:
        record = perf.job_record(job)
        record.revision = job.line.revision if job.sealed and job.line else job.revision
    return JobDetail(row or row_of_job(job, attrs, len(tasks)), attrs, tasks, _with_steps(workunits), record)


def detail_of_sealed(sealed: SealedJob) -> JobDetail:
    """The sink's times are whole seconds, and it has the transfer times of last attempts only."""
    record = sealed.perf
    prefix = f"{record.id}_"
    tasks = _in_order(
        {
            key.removeprefix(prefix): TaskSpan(task.status, task.queued or None, task.start or None, task.end)
            for key, task in record.task_stats.items()
        }
    )
    runs: defaultdict[tuple[str, int], list[AttemptDetail]] = defaultdict(list)
    for attempt in sealed.attempts:
        if attempt.attempt is not None:
            earlier = runs[attempt.task, attempt.rank]
            earlier.append(recorded_run(attempt, len(earlier) + 1))
    workunits = []
    for key, work in record.work_stats.items():
        name, _, rank = key.removeprefix(prefix).rpartition("_")
        attempts = runs[name, int(rank)]
        if attempts and attempts[-1].status != "lost":
            _add_phases(attempts[-1], work)
        workunits.append(
            Workunit(
                task=name,
                rank=int(rank),
                state=work.status,
                queued=work.queued or None,
                end=work.end,
                attempts=attempts,
                **_own_names(work.attrs or {}, record.attrs),
            )
        )
    order = {name: at for at, name in enumerate(tasks)}
    workunits.sort(key=lambda work: (order[work.task], work.rank))
    return JobDetail(row_of_record(record), record.attrs, tasks, _with_steps(workunits), record)


def _with_steps(workunits: list[Workunit]) -> list[Workunit]:
    """Gives each step's CPU time to the attempt of its rank that started last before it."""
    steps = [(work.rank, run) for work in workunits for run in work.attempts if run.step and run.cpu]
    holders: defaultdict[int, list[AttemptDetail]] = defaultdict(list)
    for work in workunits if steps else ():
        holders[work.rank] += (run for run in work.attempts if not run.step)
    for rank, step in steps:
        if holder := next(
            (run for run in reversed(holders[rank]) if (run.start or 0) <= (step.start or 0)), None
        ):
            holder.step_cpu += step.cpu or 0
    return workunits


def _own_names(own: Mapping[str, Any], jobs: Mapping[str, Any]) -> dict[str, Any]:
    name = own.get("name", "")
    name = f"{name} [{own['x_hash']}]".lstrip() if "x_hash" in own else str(name) * (name != jobs.get("name"))
    return {"raw_id": str(own.get("raw_id", "")), "name": name}


def _in_order(tasks: dict[str, TaskSpan]) -> dict[str, TaskSpan]:
    return dict(
        sorted(tasks.items(), key=lambda item: (item[1].queued is None, item[1].queued or 0, item[0]))
    )


def record_until(job: Job, task: str, rank: int, attempt: Attempt, now: float) -> AttemptRecord:
    """An attempt's record. One that is running has that of an attempt that is lost at `now`."""
    ended = attempt if attempt.end is not None else replace(attempt, end=now)
    return perf.attempt_record(job, task, rank, job.tasks[task].works[rank], ended)


def _run(job: Job, task: str, rank: int, attempt: Attempt, number: int) -> AttemptDetail:
    """As its record, with the times unrounded."""
    run = recorded_run(record_until(job, task, rank, attempt, NEVER), number)
    run.start, run.end = attempt.checkout.time if attempt.checkout else None, attempt.end
    run.suspended = tuple((start, None if end == NEVER else end) for start, end in run.suspended)
    if (deliver := attempt.measured or attempt.deliver) is not None:
        run.stage_in, run.stage_out = (
            deliver.time_data_in or run.stage_in,
            deliver.time_data_out or run.stage_out,
        )
        run.compute, run.wallclock = deliver.runtime, deliver.wallclock
    elif attempt.end is None:
        run.status = "running"
    else:
        run.reason = _why_lost(job.tasks[task].works[rank], attempt)
    return run


def _why_lost(work: Work, attempt: Attempt) -> str:
    if attempt.requeue is not None:
        return "requeued by the server"
    if attempt.silent:
        return "missed three heartbeats"
    return "ended without a report" if attempt is work.attempts[-1] else "replaced by a later attempt"


def recorded_run(record: AttemptRecord, number: int) -> AttemptDetail:
    usage = record.usage or {}
    has_cpu = usage.keys() & {"cpu", "ru_utime", "ru_stime"}
    return AttemptDetail(
        attempt=record.attempt or 0,
        number=number,
        status=record.status,
        host=record.client_id,
        cores=record.cores,
        start=record.checkout,
        end=record.end,
        stage_in=record.time_data_in,
        stage_out=record.time_data_out,
        exit_status=record.exit_status,
        reason=record.reason,
        wallclock=record.wallclock,
        cpu=usage.get("cpu", usage.get("ru_utime", 0) + usage.get("ru_stime", 0)) if has_cpu else None,
        memory=record.max_mem_usage or usage.get("ru_maxrss", 0) * 1024 or usage.get("maxvmem") or None,
        req_memory=record.attrs.get("req_memory"),
        req_time=record.attrs.get("req_time"),
        gpus=(record.resources or {}).get("gpu"),
        cpu_wait=usage.get("cpu_wait"),
        shared_cpu=usage.get("shared_cpu", False),
        shared_memory=usage.get("shared_memory", False),
        suspended=record.suspended,
        step="pe_taskid" in record.attrs,
    )


def _add_phases(run: AttemptDetail, work: WorkPerf) -> None:
    run.stage_in, run.stage_out = work.exact_transfer or (work.time_data_in, work.time_data_out)
    # Rounding alone leaves up to two seconds unexplained.
    unexplained = work.clientresp - work.time_data_in - work.runtime - work.time_data_out
    run.compute = work.runtime if (abs(unexplained) > 2 if work.checkout else work.runtime) else None
