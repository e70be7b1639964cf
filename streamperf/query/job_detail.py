"""One job, attempt by attempt, from a worker's facts or from the sink's records."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from streamperf.core import perf
from streamperf.core.attempts import deliver_status
from streamperf.core.state import Attempt, Job, Work
from streamperf.model.attrs import Usage
from streamperf.model.events import Status
from streamperf.model.records import AttemptRecord, JobPerf, WorkPerf
from streamperf.query.summaries import JobRow, State, row_of_job, row_of_record, state_of
from streamperf.sink.reader import SealedJob


class AttemptDetail(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One attempt. Durations are seconds and memory is bytes. What is unknown is absent."""

    attempt: int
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


class Span(Struct, array_like=True, gc=False):
    """A stretch of a workunit's life. The computing of a last attempt may be `running` or `failed`."""

    phase: Literal["queue", "stage_in", "compute", "running", "failed", "other", "stage_out", "lost"]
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


class TaskSpan(NamedTuple):
    state: State
    queued: float | None
    start: float | None
    end: float | None


class JobDetail(NamedTuple):
    row: JobRow
    attrs: dict[str, Any]
    tasks: dict[str, TaskSpan]
    workunits: list[Workunit]
    # Once the job has ended.
    perf: JobPerf | None
    # The other jobs with the number that was asked for.
    others: Sequence[JobRow] = ()


def detail_of_job(job: Job, row: JobRow | None = None) -> JobDetail:
    attrs = perf.job_attrs(job)
    shared = (job.submit.attrs if job.submit else None) or {}
    tasks = _in_order(
        {
            name: TaskSpan(state_of(t.life), t.life.queued, t.life.start, t.life.end)
            for name, t in job.tasks.items()
        }
    )
    workunits = [
        Workunit(
            task=name,
            rank=rank,
            state=state_of(work.life),
            queued=work.life.queued,
            end=work.life.end,
            attempts=[_run(work, a, shared) for a in work.attempts if a.checkout or a.deliver or a.requeue],
        )
        for name in tasks
        for rank, work in sorted(job.tasks[name].works.items())
    ]
    record = None
    if job.life.end is not None:
        record = perf.job_record(job)
        record.revision = job.line.revision if job.sealed and job.line else job.revision
    return JobDetail(row or row_of_job(job, attrs, len(tasks)), attrs, tasks, workunits, record)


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
    runs = defaultdict(list)
    for attempt in sealed.attempts:
        if attempt.attempt is not None:
            runs[attempt.task, attempt.rank].append(_sealed_run(attempt, attempt.attempt))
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
            )
        )
    order = {name: at for at, name in enumerate(tasks)}
    workunits.sort(key=lambda work: (order[work.task], work.rank))
    return JobDetail(row_of_record(record), record.attrs, tasks, workunits, record)


def _in_order(tasks: dict[str, TaskSpan]) -> dict[str, TaskSpan]:
    return dict(
        sorted(tasks.items(), key=lambda item: (item[1].queued is None, item[1].queued or 0, item[0]))
    )


def _run(work: Work, attempt: Attempt, shared: Mapping[str, Any]) -> AttemptDetail:
    checkout, deliver = attempt.checkout, attempt.deliver
    run = AttemptDetail(attempt=attempt.number or 0, status="running", end=attempt.end)
    for attrs in (shared, checkout and checkout.attrs, deliver and deliver.attrs):
        run.req_memory = (attrs or {}).get("req_memory", run.req_memory)
    if checkout is not None:
        run.host, run.cores, run.start = checkout.client_id, checkout.cores, checkout.time
    if deliver is not None:
        run.status, run.exit_status, run.reason = deliver_status(deliver), deliver.exit_status, deliver.reason
        run.stage_in, run.compute, run.stage_out = (
            deliver.time_data_in,
            deliver.runtime,
            deliver.time_data_out,
        )
        run.wallclock = deliver.wallclock
        _add_usage(run, deliver.usage, deliver.max_mem_usage)
    elif attempt.end is not None:
        run.status, run.reason = "lost", _why_lost(work, attempt)
    return run


def _why_lost(work: Work, attempt: Attempt) -> str:
    if attempt.requeue is not None:
        return "requeued by the server"
    if attempt.silent:
        return "missed three heartbeats"
    return "ended without a report" if attempt is work.attempts[-1] else "replaced by a later attempt"


def _sealed_run(record: AttemptRecord, number: int) -> AttemptDetail:
    run = AttemptDetail(
        attempt=number,
        status=record.status,
        host=record.client_id,
        cores=record.cores,
        start=record.checkout,
        end=record.end,
        exit_status=record.exit_status,
        reason=record.reason,
        wallclock=record.wallclock,
        req_memory=record.attrs.get("req_memory"),
    )
    _add_usage(run, record.usage, record.max_mem_usage)
    return run


def _add_phases(run: AttemptDetail, work: WorkPerf) -> None:
    run.stage_in, run.stage_out = work.exact_transfer or (work.time_data_in, work.time_data_out)
    # Rounding alone leaves up to two seconds unexplained.
    unexplained = work.clientresp - work.time_data_in - work.runtime - work.time_data_out
    run.compute = work.runtime if (abs(unexplained) > 2 if work.checkout else work.runtime) else None


def _add_usage(run: AttemptDetail, usage: Usage | None, max_mem_usage: int | None) -> None:
    usage = usage or {}
    if usage.keys() & {"cpu", "ru_utime", "ru_stime"}:
        run.cpu = usage.get("cpu", usage.get("ru_utime", 0) + usage.get("ru_stime", 0))
    run.memory = max_mem_usage or usage.get("ru_maxrss", 0) * 1024 or usage.get("maxvmem") or None
