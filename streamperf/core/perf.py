"""Building the perf and accounting records of what has ended. Their revisions are set on publishing.

CPython makes a call slowly if it unpacks a tuple or has over 30 arguments, a keyword counting as two. None here does.
"""

from bisect import bisect_left
from collections.abc import Mapping
from math import floor
from operator import attrgetter
from typing import Any, Literal

from streamperf.core.attempts import deliver_status
from streamperf.core.join import has_sizes, tally_of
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

# What was built a moment ago, by task: its TaskPerf, and WorkPerfs by rank.
Built = Mapping[str, tuple[TaskPerf | None, Mapping[int, WorkPerf]]]
_NOTHING_BUILT: tuple[None, dict[int, WorkPerf]] = (None, {})


def work_perf(work: Work) -> WorkPerf:
    life, attempts = work.life, work.attempts
    assert life.end is not None and life.status is not None
    attempt = attempts[-1] if attempts else _NO_ATTEMPT
    start, finish = attempt.checkout or _NO_CHECKOUT, attempt.measured or attempt.deliver or _NO_DELIVER
    queued, end = floor(life.queued or 0.0), floor(life.end)
    checkout, deliver = floor(start.time), floor(finish.time)
    runtime = client_resp = deliver - checkout if deliver > checkout and start is not _NO_CHECKOUT else 0
    data_in = data_out = 0
    exact = None
    if finish.time_data_in or finish.time_data_out:
        data_in, data_out = floor(finish.time_data_in + 0.5), floor(finish.time_data_out + 0.5)
        runtime = max(0, client_resp - data_in - data_out)
        if data_in != finish.time_data_in or data_out != finish.time_data_out:
            exact = finish.time_data_in, finish.time_data_out
    return WorkPerf(
        queued,
        end,
        end - queued if end > queued and life.queued is not None else 0,
        checkout,
        deliver,
        client_resp,
        data_in,
        data_out,
        runtime if finish.runtime is None else floor(finish.runtime + 0.5),
        finish.max_mem_usage or 0,
        start.client_id,
        finish.size_predata,
        finish.size_infile,
        finish.size_outfile,
        life.status,
        len(attempts),
        start.attrs if finish.attrs is None else own_attrs(attempt),
        exact,
    )


def work_record(job: Job, name: str, rank: int, owner: str, stats: WorkPerf) -> WorkPerfRecord:
    record = WorkPerfRecord(
        stats.queued,
        stats.end,
        stats.resp,
        stats.checkout,
        stats.deliver,
        stats.clientresp,
        stats.time_data_in,
        stats.time_data_out,
        stats.runtime,
        stats.max_mem_usage,
        stats.client_id,
        stats.size_predata,
        stats.size_infile,
        stats.out_infile,
        stats.status,
        stats.attempts,
        v=RECORD_VERSION,
        id=f"{job.id}_{name}_{rank}",
        job=job.id,
        task=name,
        rank=rank,
        owner=owner,
        revision=0,
    )
    record.attrs, record.exact_transfer = stats.attrs, stats.exact_transfer
    return record


def task_record(job: Job, name: str, task: Task, stats: TaskPerf) -> TaskPerfRecord:
    shared = None if job.submit is None else job.submit.attrs
    if shared is None or "owner" not in shared:
        shared = _shared_attrs(job, task)
    return TaskPerfRecord(
        stats.queued,
        stats.start,
        stats.end,
        stats.resp,
        stats.size_infile,
        stats.out_infile,
        stats.status,
        v=RECORD_VERSION,
        id=f"{job.id}_{name}",
        job=job.id,
        task=name,
        owner=str(shared.get("owner", "")),
        revision=0,
    )


def job_record(
    job: Job, built: Built | None = None, *, with_tasks: bool = True, with_works: bool = True
) -> JobPerf:
    task_stats, work_stats = {}, {}
    for name in sorted(job.tasks) if with_tasks else ():
        task, task_id = job.tasks[name], f"{job.id}_{name}"
        stats, at_hand = built.get(name, _NOTHING_BUILT) if built else _NOTHING_BUILT
        task_stats[task_id] = stats or task_perf(task)
        for rank in sorted(task.works) if with_works else ():
            work_stats[f"{task_id}_{rank}"] = at_hand.get(rank) or work_perf(task.works[rank])
    record = job_head(
        job, task_stats, work_stats, _first_attrs(job.tasks[min(job.tasks)] if job.tasks else None)
    )
    record.truncated = not (with_tasks and with_works)
    return record


def job_head(
    job: Job,
    task_stats: dict[str, TaskPerf],
    work_stats: dict[str, WorkPerf],
    first_attrs: dict[str, Any] | None,
) -> JobPerf:
    """A job's record around its parts. `first_attrs` are those of its first attempt."""
    life, submit = job.life, job.submit
    assert life.end is not None and life.status is not None
    queued = job.first_queued if submit is None else submit.time
    attrs = None if submit is None else submit.attrs
    attrs = (attrs if first_attrs is None else _merged(first_attrs, attrs)) or {}
    record = JobPerf(
        RECORD_VERSION,
        job.id,
        job.id,
        queued=floor(queued or 0.0),
        start=floor(life.start or 0.0),
        end=floor(life.end),
        resp=_elapsed(queued, life.end),
        status=life.status,
        owner=str(attrs.get("owner", "")),
        attrs=attrs,
        tasks=len(job.tasks),
        workunits=job.workunits,
        task_stats=task_stats,
        work_stats=work_stats,
        revision=0,
    )
    record.generation = job.generation
    return record


def attempt_record(job: Job, name: str, rank: int, work: Work, attempt: Attempt) -> AttemptRecord:
    assert attempt.end is not None
    checkout, deliver, attempts = attempt.checkout, attempt.measured or attempt.deliver, work.attempts
    start, finish = checkout or _NO_CHECKOUT, deliver or _NO_DELIVER
    stated = work.queued or job.tasks[name].ready or job.submit
    queued = None if stated is None else stated.time
    if len(attempts) > 1 and (at := bisect_left(attempts, attempt.number or 0, key=_number)):
        queued = max(queued or 0.0, attempts[at - 1].end or 0.0)
    attrs = None if job.submit is None else job.submit.attrs
    if start.attrs is not None or finish.attrs is not None:
        attrs = _merged(attrs, own_attrs(attempt))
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
    record = AttemptRecord(
        RECORD_VERSION,
        job.id,
        name,
        rank,
        attempt.number,
        0,
        status,
        str(attrs.get("owner", "")) if attrs else "",
        job.workunits > 1 or (job.life.end is None and _expects_more(job, job.tasks[name])),
        end,
        attrs or {},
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
        (),
        floor(finish.time_data_in + 0.5) if finish.time_data_in else 0,
        floor(finish.time_data_out + 0.5) if finish.time_data_out else 0,
        None if finish.runtime is None else floor(finish.runtime + 0.5),
        finish.size_predata,
    )
    record.size_infile, record.size_outfile = finish.size_infile, finish.size_outfile
    if (hold := attempt.hold) is not None and hold.pauses:
        record.suspended = _whole_spans(hold.pauses, end)
    return record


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
    return _merged(_first_attrs(task), job.submit.attrs if job.submit else None) or {}


def _first_attrs(task: Task | None) -> dict[str, Any] | None:
    if task is None or not task.works:
        return None
    attempts = task.works[task.tally.lowest if task.tally else min(task.works)].attempts
    return own_attrs(attempts[0]) if attempts else None


def _expects_more(job: Job, task: Task) -> bool:
    """An open job's first attempt may be sealed before its other workunits exist."""
    return len(job.tasks) > 1 or (task.ready is not None and task.ready.totalwork > 1)


def task_perf(task: Task) -> TaskPerf:
    life, works = task.life, task.works
    assert life.end is not None and life.status is not None
    inputs = task.ready.size_infile if task.ready is not None else ()
    outputs = task.end.size_outfile if task.end is not None else ()
    if not (inputs and outputs) and (
        tally_of(task).sized if len(works) > NARROW else has_sizes(works.values())
    ):
        attempts = [works[rank].attempts for rank in sorted(works)]
        delivers = [
            deliver for tried in attempts if tried and (deliver := tried[-1].measured or tried[-1].deliver)
        ]
        inputs = inputs or tuple([size for deliver in delivers for size in deliver.size_infile])
        outputs = outputs or tuple([size for deliver in delivers for size in deliver.size_outfile])
    queued, start = floor(life.queued or 0.0), floor(life.start or 0.0)
    return TaskPerf(
        queued, start, floor(life.end), _elapsed(life.queued, life.end), inputs, outputs, life.status
    )


def own_attrs(attempt: Attempt) -> dict[str, Any] | None:
    under, over = (attempt.checkout or _NO_CHECKOUT).attrs, (attempt.deliver or _NO_DELIVER).attrs
    return under if over is None else _merged(under, over)


def _merged(under: dict[str, Any] | None, over: dict[str, Any] | None) -> dict[str, Any] | None:
    return dict(sorted((under | over).items())) if under and over else under or over


def _elapsed(start: float | None, end: float) -> int:
    return 0 if start is None or end < start else floor(end) - floor(start)
