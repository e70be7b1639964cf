"""Building the perf and accounting records of what has ended. Their revisions are set on publishing."""

from typing import Any

from streamperf.core.join import deliver_status, job_queued, stated_queued
from streamperf.core.state import Attempt, Job, Task, Work
from streamperf.model.records import (
    RECORD_VERSION,
    AttemptRecord,
    JobPerf,
    TaskPerf,
    TaskPerfRecord,
    WorkPerf,
    WorkPerfRecord,
)

_NO_ATTEMPT = Attempt()


def work_record(job: Job, name: str, rank: int, work: Work) -> WorkPerfRecord:
    return WorkPerfRecord(
        *_work_fields(work),
        v=RECORD_VERSION,
        id=f"{job.id}_{name}_{rank}",
        job=job.id,
        task=name,
        rank=rank,
        owner=attribute(job, work.attempts[-1] if work.attempts else _NO_ATTEMPT, "owner") or "",
        revision=0,
    )


def task_record(job: Job, name: str, task: Task) -> TaskPerfRecord:
    return TaskPerfRecord(
        *_task_fields(task),
        v=RECORD_VERSION,
        id=f"{job.id}_{name}",
        job=job.id,
        task=name,
        owner=str(_shared_attrs(job, task).get("owner", "")),
        revision=0,
    )


def job_record(job: Job, *, with_tasks: bool = True, with_works: bool = True) -> JobPerf:
    _, _, start, end, status = job.life
    assert end is not None and status is not None
    queued = job_queued(job)
    attrs = job_attrs(job)
    task_stats, work_stats = {}, {}
    for name in sorted(job.tasks) if with_tasks else ():
        task, task_id = job.tasks[name], f"{job.id}_{name}"
        task_stats[task_id] = TaskPerf(*_task_fields(task))
        for rank in sorted(task.works) if with_works else ():
            work_stats[f"{task_id}_{rank}"] = WorkPerf(*_work_fields(task.works[rank]))
    return JobPerf(
        v=RECORD_VERSION,
        id=job.id,
        job=job.id,
        queued=int(queued or 0),
        start=int(start or 0),
        end=int(end),
        resp=_elapsed(queued, end),
        status=status,
        owner=str(attrs.get("owner", "")),
        attrs=attrs,
        tasks=len(job.tasks),
        workunits=job.workunits,
        task_stats=task_stats,
        work_stats=work_stats,
        revision=0,
        truncated=not (with_tasks and with_works),
    )


def attempt_record(job: Job, name: str, rank: int, work: Work, attempt: Attempt) -> AttemptRecord:
    assert attempt.end is not None
    task, checkout, deliver = job.tasks[name], attempt.checkout, attempt.deliver
    queued = stated_queued(job, task, work)
    attrs = _merged(job.submit.attrs if job.submit else None, _own_attrs(attempt)) or {}
    record = AttemptRecord(
        v=RECORD_VERSION,
        job=job.id,
        task=name,
        rank=rank,
        attempt=attempt.number,
        revision=0,
        status="lost",
        owner=str(attrs.get("owner", "")),
        bag=job.workunits > 1 or _expects_more(job, task),
        queued=None if queued is None else int(queued),
        end=int(attempt.end),
        attrs=attrs,
    )
    if checkout is not None:
        record.checkout = int(checkout.time)
        record.cores = checkout.cores
        record.client_id = checkout.client_id
        record.nodes = checkout.nodes
        record.resources = checkout.resources
    if deliver is not None:
        record.status = deliver_status(deliver)
        record.deliver = int(deliver.time)
        record.exit_status = deliver.exit_status
        record.reason = deliver.reason
        record.max_mem_usage = deliver.max_mem_usage
        record.usage = deliver.usage
        if deliver.wallclock is not None:
            record.wallclock = int(deliver.wallclock + 0.5)
        elif checkout is not None:
            record.wallclock = _elapsed(checkout.time, deliver.time)
    elif attempt.number is None:
        record.status = work.life[4] or "finished"
    return record


def attribute(job: Job, attempt: Attempt, key: str) -> str | None:
    """One of an attempt's attrs as text: its deliver's, else its checkout's, else its job's."""
    for event in (attempt.deliver, attempt.checkout, job.submit):
        if event is not None and event.attrs is not None and key in event.attrs:
            return str(event.attrs[key])
    return None


def job_attrs(job: Job) -> dict[str, Any]:
    """The submit's attrs, over those of the first attempt, which are all that a job without a server has."""
    return _shared_attrs(job, job.tasks[min(job.tasks)] if job.tasks else None)


def _shared_attrs(job: Job, task: Task | None) -> dict[str, Any]:
    attempts = task.works[min(task.works)].attempts if task is not None and task.works else None
    return (
        _merged(_own_attrs(attempts[0]) if attempts else None, job.submit.attrs if job.submit else None) or {}
    )


def _expects_more(job: Job, task: Task) -> bool:
    """An open job's first attempt may be sealed before its other workunits exist."""
    return job.life[3] is None and (
        len(job.tasks) > 1 or (task.ready is not None and task.ready.totalwork > 1)
    )


def _work_fields(work: Work) -> tuple[Any, ...]:
    _, queued, _, end, status = work.life
    assert end is not None
    attempt = work.attempts[-1] if work.attempts else _NO_ATTEMPT
    checkout, deliver = attempt.checkout, attempt.deliver
    taken, client = (checkout.time, checkout.client_id) if checkout is not None else (None, "")
    server = (int(queued or 0), int(end), _elapsed(queued, end), int(taken or 0))
    if deliver is None:
        return (
            *server,
            0,
            0,
            0,
            0,
            0,
            0,
            client,
            (),
            (),
            (),
            status,
            len(work.attempts),
            _own_attrs(attempt),
        )
    client_resp = _elapsed(taken, deliver.time)
    given = (deliver.time_data_in, deliver.time_data_out)
    data_in, data_out = int(given[0] + 0.5), int(given[1] + 0.5)
    return (
        *server,
        int(deliver.time),
        client_resp,
        data_in,
        data_out,
        max(0, client_resp - data_in - data_out) if deliver.runtime is None else int(deliver.runtime + 0.5),
        deliver.max_mem_usage or 0,
        client,
        deliver.size_predata,
        deliver.size_infile,
        deliver.size_outfile,
        status,
        len(work.attempts),
        _own_attrs(attempt),
        None if given == (data_in, data_out) else given,
    )


def _task_fields(task: Task) -> tuple[Any, ...]:
    _, queued, start, end, status = task.life
    assert end is not None
    inputs = task.ready.size_infile if task.ready is not None else ()
    outputs = task.end.size_outfile if task.end is not None else ()
    if not (inputs and outputs):
        attempts = [task.works[rank].attempts for rank in sorted(task.works)]
        delivers = [deliver for tried in attempts if tried and (deliver := tried[-1].deliver)]
        inputs = inputs or tuple([size for deliver in delivers for size in deliver.size_infile])
        outputs = outputs or tuple([size for deliver in delivers for size in deliver.size_outfile])
    return int(queued or 0), int(start or 0), int(end), _elapsed(queued, end), inputs, outputs, status


def _own_attrs(attempt: Attempt) -> dict[str, Any] | None:
    checkout, deliver = attempt.checkout, attempt.deliver
    return _merged(checkout.attrs if checkout else None, deliver.attrs if deliver else None)


def _merged(under: dict[str, Any] | None, over: dict[str, Any] | None) -> dict[str, Any] | None:
    return under | over if under and over else under or over


def _elapsed(start: float | None, end: float) -> int:
    return 0 if start is None or end < start else int(end) - int(start)
