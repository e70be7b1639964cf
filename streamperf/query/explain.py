"""Where a job's time went: phases by task, retries, stragglers, and use against what was held."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from statistics import median_low
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from streamperf.query.advice import RULE, TaskAdvice, TaskAttempt, advise
from streamperf.query.earlier import earlier_attempts
from streamperf.query.job_detail import AttemptDetail, JobDetail, TaskSpan, Workunit
from streamperf.query.lookup import find_job
from streamperf.query.phases import Phases, is_retried, phases_of, spans_of
from streamperf.query.sources import Sources
from streamperf.query.summaries import JobRow, State

# A straggler takes this many times its task's median, and at least a second more, among three or more.
STRAGGLER_RATIO = 2.0
MAX_LISTED = 100


class Use(Struct, gc=False):
    """What the delivered attempts used.

    `cpu_efficiency` is CPU time over core time held, of the attempts that gave both. `memory_requested` is the
    `req_memory` of the attempt with the peak.
    """

    core_seconds: float = 0.0
    cpu_seconds: float | None = None
    cpu_efficiency: float | None = None
    memory_peak: float | None = None
    memory_requested: float | None = None


class TaskTimes(Struct, kw_only=True, gc=False):
    """One task. `median` and `longest` are of the time from checkout to deliver of last attempts."""

    task: str
    state: State
    queued: float | None
    start: float | None
    end: float | None
    workunits: int
    # With those of its `totalwork` that no event has named yet.
    total_work: int
    phases: Phases
    median: float | None
    longest: float | None
    use: Use


class Failure(Struct, kw_only=True, gc=False):
    """An attempt that failed, was lost, or was tried again. `number` counts its workunit's attempts from 1."""

    task: str
    rank: int
    attempt: int
    number: int
    name: str
    host: str
    seconds: float
    cause: str
    retried: bool


class Straggler(Struct, kw_only=True, gc=False):
    task: str
    rank: int
    name: str
    host: str
    seconds: float
    median: float
    running: bool
    cpu: float | None
    memory: float | None


class SlowHost(Struct, gc=False):
    """A host with stragglers, out of the last attempts of this job that it ran."""

    host: str
    stragglers: int
    workunits: int


class Explanation(Struct, kw_only=True):
    """One job at `time`. The lists of setbacks, stragglers and hosts hold the worst 100; the counts are whole.

    `others` are the jobs that share the number that was asked for, and `element` is the workunit that it names.
    """

    job: JobRow
    attrs: dict[str, Any]
    time: float
    phases: Phases
    use: Use
    tasks: list[TaskTimes]
    retries: int
    causes: dict[str, int]
    failures: int
    setbacks: list[Failure]
    straggling: int
    stragglers: list[Straggler]
    slow_hosts: list[SlowHost]
    advice: list[TaskAdvice]
    advice_rule: str
    others: list[JobRow]
    element: Workunit | None


class Workunits(Struct):
    """`start` is the position of the first of these."""

    workunits: list[Workunit]
    total: int
    next: int | None
    time: float
    start: int = 0


async def explain_job(
    sources: Sources,
    name: str,
    serial: int | None = None,
    *,
    viewer: str | None = None,
    limit: int = MAX_LISTED,
) -> Explanation:
    """Raises NoSuchJob."""
    detail = await find_job(sources, name, serial, viewer=viewer)
    earlier = await earlier_attempts(sources, detail.row)
    return await asyncio.to_thread(explain, detail, time.time(), limit, earlier)


def page_of_workunits(
    detail: JobDetail,
    now: float,
    task: str | None,
    after: int,
    limit: int,
    rank: int | None = None,
) -> Workunits:
    """With `rank`, the page starts at that workunit."""
    works = [work for work in detail.workunits if task in (None, work.task)]
    if rank is not None:
        after = next((at for at, work in enumerate(works) if work.rank == rank), len(works))
    stop = after + limit
    page = [replace(work, spans=spans_of(work, now)) for work in works[after:stop]]
    return Workunits(page, len(works), stop if stop < len(works) else None, now, after)


def explain(
    detail: JobDetail, now: float, limit: int = MAX_LISTED, earlier: Iterable[TaskAttempt] = ()
) -> Explanation:
    by_task = _by_task(detail)
    setbacks, stragglers = _setbacks(detail, now), _stragglers(by_task, now)
    hosts = Counter(work.attempts[-1].host for work in detail.workunits if work.attempts)
    slow_hosts = Counter(slow.host for slow in stragglers).most_common(limit)
    tasks = [_task_times(name, detail.tasks[name], works, now) for name, works in by_task.items()]
    element = detail.element
    return Explanation(
        job=detail.row,
        attrs=detail.attrs,
        time=now,
        phases=phases_of(detail.workunits, now),
        use=_use(detail.workunits, now),
        tasks=tasks,
        retries=sum(setback.retried for setback in setbacks),
        causes=dict(Counter(setback.cause for setback in setbacks).most_common(limit)),
        failures=len(setbacks),
        setbacks=setbacks[:limit],
        straggling=len(stragglers),
        stragglers=stragglers[:limit],
        slow_hosts=[SlowHost(host, count, hosts[host]) for host, count in slow_hosts],
        advice=advise(detail, earlier),
        advice_rule=RULE,
        others=list(detail.others),
        element=element and replace(element, spans=spans_of(element, now)),
    )


def _by_task(detail: JobDetail) -> dict[str, list[Workunit]]:
    by_task: dict[str, list[Workunit]] = {name: [] for name in detail.tasks}
    for work in detail.workunits:
        by_task[work.task].append(work)
    return by_task


def _task_times(name: str, span: TaskSpan, works: list[Workunit], now: float) -> TaskTimes:
    return TaskTimes(
        task=name,
        state=span.state,
        queued=span.queued,
        start=span.start,
        end=span.end,
        workunits=len(works),
        total_work=max(span.totalwork, len(works)),
        phases=phases_of(works, now),
        median=_median(works, now),
        longest=max((work.attempts[-1].seconds(now) for work in works if work.attempts), default=None),
        use=_use(works, now),
    )


def _median(works: list[Workunit], now: float) -> float | None:
    times = [run.seconds(now) for work in works for run in work.attempts[-1:] if run.status == "finished"]
    return median_low(times) if times else None


def _use(works: list[Workunit], now: float) -> Use:
    use, measured_cpu, measured_held = Use(), 0.0, 0.0
    for run in (run for work in works for run in work.attempts if run.status not in ("running", "lost")):
        held = (run.cores or 0) * (run.seconds(now) if run.wallclock is None else run.wallclock)
        use.core_seconds += held
        if run.cpu is not None:
            use.cpu_seconds = (use.cpu_seconds or 0) + run.cpu
            if held and not run.shared_cpu:
                measured_cpu, measured_held = measured_cpu + run.cpu + run.step_cpu, measured_held + held
        if run.memory is not None and run.memory > (use.memory_peak or 0):
            use.memory_peak, use.memory_requested = run.memory, run.req_memory or None
    use.cpu_efficiency = measured_cpu / measured_held if measured_held else None
    return use


def _stragglers(by_task: dict[str, list[Workunit]], now: float) -> list[Straggler]:
    """Those that are the furthest past their task's median first."""
    stragglers = []
    for works in by_task.values():
        last = [(work, work.attempts[-1]) for work in works if work.attempts]
        if len(last) < 3 or (median := _median(works, now)) is None:
            continue
        stragglers += [
            Straggler(
                task=work.task,
                rank=work.rank,
                name=work.name,
                host=run.host,
                seconds=seconds,
                median=median,
                running=run.end is None,
                cpu=run.cpu,
                memory=run.memory,
            )
            for work, run in last
            if run.status != "lost"
            and (seconds := run.seconds(now)) >= max(STRAGGLER_RATIO * median, median + 1)
        ]
    return sorted(stragglers, key=lambda slow: slow.median - slow.seconds)


def _setbacks(detail: JobDetail, now: float) -> list[Failure]:
    """Those that were not tried again first, and then the longest."""
    failures = [
        Failure(
            task=work.task,
            rank=work.rank,
            attempt=run.attempt,
            number=run.number,
            name=work.name,
            host=run.host,
            seconds=run.seconds(now),
            cause=_cause(run),
            retried=retried,
        )
        for work in detail.workunits
        for run in work.attempts
        if (retried := is_retried(work, run)) or run.status in ("failed", "lost")
    ]
    return sorted(failures, key=lambda failure: (failure.retried, -failure.seconds))


def _cause(run: AttemptDetail) -> str:
    if run.status == "lost":
        return f"lost: {run.reason}" if run.reason else "lost"
    if run.exit_status:
        return f"{run.reason} (exit {run.exit_status})" if run.reason else f"exit {run.exit_status}"
    return run.reason or ("result discarded" if run.status == "finished" else run.status)
