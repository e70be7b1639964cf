"""Building the perf and accounting records of what has ended. Their revisions are set on publishing."""

from bisect import bisect_left
from collections.abc import Mapping
from math import floor
from operator import attrgetter
from typing import Any, Literal

from msgspec.structs import astuple

from streamperf.core.attempts import attribute, deliver_status
from streamperf.core.join import job_queued, stated_queued, tally_of
from streamperf.core.state import NARROW, Attempt, Job, Span, Task, Work
from streamperf.model.events import Status, WorkCheckout, WorkDeliver
from streamperf.model.records import (
    RECORD_VERSION,
    AttemptRecord,
    JobPerf,
    TaskPerf,
    TaskPerfRecord,
    WorkPerf,
    WorkPerfRecord,
)

# What is unknown, in the shape of the facts that are missing.
_NO_ATTEMPT = Attempt()
_NO_CHECKOUT = WorkCheckout(time=0.0, job="", client_id="", cores=None)
_NO_DELIVER = WorkDeliver(time=0.0, job="", exit_status=None)

_number = attrgetter("number")

# The WorkPerfs that were built a moment ago, by task and rank.
Built = Mapping[str, Mapping[int, WorkPerf]]


def work_perf(work: Work) -> WorkPerf:
    _, queued_at, _, ended_at, status = work.life
    assert ended_at is not None and status is not None
    attempt = work.attempts[-1] if work.attempts else _NO_ATTEMPT
    start, finish = attempt.checkout or _NO_CHECKOUT, attempt.measured or attempt.deliver or _NO_DELIVER
    queued, end = floor(queued_at or 0.0), floor(ended_at)
    checkout, deliver = floor(start.time), floor(finish.time)
    client_resp = deliver - checkout if deliver > checkout and start is not _NO_CHECKOUT else 0
    data_in, data_out = floor(finish.time_data_in + 0.5), floor(finish.time_data_out + 0.5)
    runtime = client_resp - data_in - data_out if finish.runtime is None else floor(finish.runtime + 0.5)
    was_rounded = data_in != finish.time_data_in or data_out != finish.time_data_out
    return WorkPerf(
        queued,
        end,
        end - queued if end > queued and queued_at is not None else 0,
        checkout,
        deliver,
        client_resp,
        data_in,
        data_out,
        runtime if runtime > 0 else 0,
        finish.max_mem_usage or 0,
        start.client_id,
        finish.size_predata,
        finish.size_infile,
        finish.size_outfile,
        status,
        len(work.attempts),
        _own_attrs(attempt),
        (finish.time_data_in, finish.time_data_out) if was_rounded else None,
    )


def work_record(job: Job, name: str, rank: int, work: Work, stats: WorkPerf) -> WorkPerfRecord:
    owner = attribute(job, work.attempts[-1] if work.attempts else _NO_ATTEMPT, "owner") or ""
    return WorkPerfRecord(
        *astuple(stats),
        v=RECORD_VERSION,
        id=f"{job.id}_{name}_{rank}",
        job=job.id,
        task=name,
        rank=rank,
        owner=owner,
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


def job_record(
    job: Job, built: Built | None = None, *, with_tasks: bool = True, with_works: bool = True
) -> JobPerf:
    _, _, start, end, status = job.life
    assert end is not None and status is not None
    queued = job_queued(job)
    attrs = job_attrs(job)
    task_stats, work_stats = {}, {}
    for name in sorted(job.tasks) if with_tasks else ():
        task, task_id = job.tasks[name], f"{job.id}_{name}"
        task_stats[task_id] = TaskPerf(*_task_fields(task))
        at_hand = built.get(name, {}) if built else {}
        for rank in sorted(task.works) if with_works else ():
            work_stats[f"{task_id}_{rank}"] = at_hand.get(rank) or work_perf(task.works[rank])
    return JobPerf(
        v=RECORD_VERSION,
        id=job.id,
        job=job.id,
        queued=floor(queued or 0),
        start=floor(start or 0),
        end=floor(end),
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
        generation=job.generation,
    )


def attempt_record(job: Job, name: str, rank: int, work: Work, attempt: Attempt) -> AttemptRecord:
    assert attempt.end is not None
    task, checkout, deliver = job.tasks[name], attempt.checkout, attempt.measured or attempt.deliver
    queued = stated_queued(job, task, work)
    if len(work.attempts) > 1 and (at := bisect_left(work.attempts, attempt.number or 0, key=_number)):
        queued = max(queued or 0.0, work.attempts[at - 1].end or 0.0)
    attrs = _merged(job.submit.attrs if job.submit else None, _own_attrs(attempt)) or {}
    taken = None if checkout is None else floor(checkout.time)
    end = floor(attempt.end)
    status: Status | Literal["lost"] = "lost"
    wallclock = None
    if deliver is not None:
        status = deliver_status(deliver)
        if deliver.wallclock is not None:
            wallclock = floor(deliver.wallclock + 0.5)
        elif taken is not None:
            wallclock = end - taken if end > taken else 0
    elif attempt.number is None:
        status = work.life.status or "finished"
    start, finish = checkout or _NO_CHECKOUT, deliver or _NO_DELIVER
    # By position: with this many keywords, the call would cost more than all the rest.
    return AttemptRecord(
        RECORD_VERSION,
        job.id,
        name,
        rank,
        attempt.number,
        0,
        status,
        str(attrs.get("owner", "")),
        job.workunits > 1 or _expects_more(job, task),
        end,
        attrs,
        None if queued is None else floor(queued),
        taken,
        None if deliver is None else end,
        wallclock,
        start.cores,
        start.client_id,
        start.nodes,
        start.resources,
        finish.exit_status,
        finish.reason,
        finish.max_mem_usage,
        finish.usage,
        False,
        job.generation,
        _whole_spans(attempt.hold.pauses, end) if attempt.hold and attempt.hold.pauses else (),
        floor(finish.time_data_in + 0.5),
        floor(finish.time_data_out + 0.5),
        None if finish.runtime is None else floor(finish.runtime + 0.5),
        finish.size_predata,
        finish.size_infile,
        finish.size_outfile,
    )


def _whole_spans(pauses: tuple[Span, ...], end: int) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for start, stop in pauses:
        since, until = floor(start), end if stop is None else min(end, floor(stop))
        if since < until:
            spans.append((spans.pop()[0] if spans and spans[-1][1] == since else since, until))
    return tuple(spans)


def job_attrs(job: Job) -> dict[str, Any]:
    """The submit's attrs, over those of the first attempt, which are all that a job without a server has."""
    return _shared_attrs(job, job.tasks[min(job.tasks)] if job.tasks else None)


def _shared_attrs(job: Job, task: Task | None) -> dict[str, Any]:
    attempts = None
    if task is not None and task.works:
        attempts = task.works[task.tally.lowest if task.tally else min(task.works)].attempts
    own = _own_attrs(attempts[0]) if attempts else None
    return _merged(own, job.submit.attrs if job.submit else None) or {}


def _expects_more(job: Job, task: Task) -> bool:
    """An open job's first attempt may be sealed before its other workunits exist."""
    return job.life.end is None and (
        len(job.tasks) > 1 or (task.ready is not None and task.ready.totalwork > 1)
    )


def _task_fields(task: Task) -> tuple[Any, ...]:
    _, queued, start, end, status = task.life
    assert end is not None
    inputs = task.ready.size_infile if task.ready is not None else ()
    outputs = task.end.size_outfile if task.end is not None else ()
    if not (inputs and outputs) and (len(task.works) <= NARROW or tally_of(task).sized):
        attempts = [task.works[rank].attempts for rank in sorted(task.works)]
        delivers = [
            deliver for tried in attempts if tried and (deliver := tried[-1].measured or tried[-1].deliver)
        ]
        inputs = inputs or tuple([size for deliver in delivers for size in deliver.size_infile])
        outputs = outputs or tuple([size for deliver in delivers for size in deliver.size_outfile])
    return floor(queued or 0), floor(start or 0), floor(end), _elapsed(queued, end), inputs, outputs, status


def _own_attrs(attempt: Attempt) -> dict[str, Any] | None:
    under, over = (attempt.checkout or _NO_CHECKOUT).attrs, (attempt.deliver or _NO_DELIVER).attrs
    return under if over is None else _merged(under, over)


def _merged(under: dict[str, Any] | None, over: dict[str, Any] | None) -> dict[str, Any] | None:
    return dict(sorted((under | over).items())) if under and over else under or over


def _elapsed(start: float | None, end: float) -> int:
    return 0 if start is None or end < start else floor(end) - floor(start)
