"""Where a job's time went: phases by task, retries, stragglers, and use against what was held."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median_low
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from streamperf.query.job_detail import AttemptDetail, JobDetail, Span, Workunit
from streamperf.query.summaries import JobRow, State

# A straggler takes this many times its task's median, and at least a second more, among three or more.
STRAGGLER_RATIO = 2.0
MAX_LISTED = 100
_SUMMED_AS = {"running": "compute", "failed": "compute"}


class Phases(Struct, gc=False):
    """Seconds, summed over workunits.

    `lost` is the time of attempts that were lost or tried again. `other` is the time between a checkout and its
    deliver that the client did not account for. A running attempt counts as `compute` until it is delivered.
    """

    queue: float = 0.0
    stage_in: float = 0.0
    compute: float = 0.0
    stage_out: float = 0.0
    lost: float = 0.0
    other: float = 0.0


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
    phases: Phases
    median: float | None
    longest: float | None
    use: Use


class Failure(Struct, kw_only=True, gc=False):
    """An attempt that failed, was lost, or was tried again."""

    task: str
    rank: int
    attempt: int
    host: str
    seconds: float
    cause: str
    retried: bool


class Straggler(Struct, kw_only=True, gc=False):
    task: str
    rank: int
    host: str
    seconds: float
    median: float
    running: bool


class SlowHost(Struct, gc=False):
    """A host with stragglers, out of the last attempts of this job that it ran."""

    host: str
    stragglers: int
    workunits: int


class Explanation(Struct, kw_only=True):
    """One job at `time`. The lists of setbacks, stragglers and hosts hold the first 100; the counts are whole."""

    job: JobRow
    attrs: dict[str, Any]
    time: float
    phases: Phases
    use: Use
    tasks: list[TaskTimes]
    retries: int
    causes: dict[str, int]
    setbacks: list[Failure]
    straggling: int
    stragglers: list[Straggler]
    slow_hosts: list[SlowHost]


class Workunits(Struct):
    workunits: list[Workunit]
    total: int
    next: int | None
    time: float


def page_of_workunits(detail: JobDetail, now: float, task: str | None, after: int, limit: int) -> Workunits:
    works, stop = [work for work in detail.workunits if task in (None, work.task)], after + limit
    page = [replace(work, spans=list(spans_of(work, now))) for work in works[after:stop]]
    return Workunits(page, len(works), stop if stop < len(works) else None, now)


def explain(detail: JobDetail, now: float) -> Explanation:
    by_task = defaultdict(list)
    for work in detail.workunits:
        by_task[work.task].append(work)
    tasks, stragglers = [], []
    for name, span in detail.tasks.items():
        works = by_task[name]
        last = [(work, work.attempts[-1]) for work in works if work.attempts]
        times = [_seconds(run, now) for _, run in last if run.status == "finished"]
        median = median_low(times) if times else None
        tasks.append(
            TaskTimes(
                task=name,
                **span._asdict(),
                workunits=len(works),
                phases=_phases(works, now),
                median=median,
                longest=max((_seconds(run, now) for _, run in last), default=None),
                use=_use(works, now),
            )
        )
        if median is not None and len(last) >= 3:
            stragglers += _stragglers(last, median, now)
    stragglers.sort(key=lambda slow: slow.median - slow.seconds)
    setbacks = [setback for work in detail.workunits for setback in _failures(work, now)]
    hosts = Counter(work.attempts[-1].host for work in detail.workunits if work.attempts)
    slow_hosts = Counter(slow.host for slow in stragglers).most_common(MAX_LISTED)
    return Explanation(
        job=detail.row,
        attrs=detail.attrs,
        time=now,
        phases=_phases(detail.workunits, now),
        use=_use(detail.workunits, now),
        tasks=tasks,
        retries=sum(setback.retried for setback in setbacks),
        causes=dict(Counter(setback.cause for setback in setbacks).most_common(MAX_LISTED)),
        setbacks=setbacks[:MAX_LISTED],
        straggling=len(stragglers),
        stragglers=stragglers[:MAX_LISTED],
        slow_hosts=[SlowHost(host, count, hosts[host]) for host, count in slow_hosts],
    )


def _seconds(run: AttemptDetail, now: float) -> float:
    if run.start is None:
        return run.wallclock or run.stage_in + (run.compute or 0) + run.stage_out
    return max(0.0, (now if run.end is None else run.end) - run.start)


def spans_of(work: Workunit, now: float) -> Iterator[Span]:
    """What a timeline draws, and what `Phases` sums."""
    waiting_since = work.queued
    for run in work.attempts:
        seconds = _seconds(run, now)
        at = run.start if run.start is not None else (run.end or now) - seconds
        if waiting_since is not None and waiting_since < at:
            yield Span("queue", waiting_since, at)
        waiting_since = run.end
        if run.status == "lost" or _is_retried(work, run):
            yield Span("lost", at, at + seconds)
            continue
        rest = max(0.0, seconds - run.stage_in - run.stage_out)
        compute = rest if run.compute is None else run.compute
        computing = {"finished": "compute", "running": "running"}.get(run.status, "failed")
        parts = {
            "stage_in": run.stage_in,
            computing: compute,
            "other": rest - compute,
            "stage_out": run.stage_out,
        }
        for phase, length in parts.items():
            if length > 0 or phase == computing:
                yield Span(phase, at, at := at + length)  # type: ignore[arg-type]
    if waiting_since is not None and (work.end is None or not work.attempts):
        yield Span("queue", waiting_since, max(waiting_since, now if work.end is None else work.end))


def _phases(works: list[Workunit], now: float) -> Phases:
    sums: defaultdict[str, float] = defaultdict(float)
    for span in (span for work in works for span in spans_of(work, now)):
        sums[_SUMMED_AS.get(span.phase, span.phase)] += span.end - span.start
    return Phases(**{phase: round(seconds, 3) for phase, seconds in sums.items()})


def _is_retried(work: Workunit, run: AttemptDetail) -> bool:
    """Another attempt followed, or the workunit waits for one."""
    return run is not work.attempts[-1] or (run.end is not None and work.end is None)


def _use(works: list[Workunit], now: float) -> Use:
    use, measured_cpu, measured_held = Use(), 0.0, 0.0
    for run in (run for work in works for run in work.attempts if run.status not in ("running", "lost")):
        held = (run.cores or 0) * (_seconds(run, now) if run.wallclock is None else run.wallclock)
        use.core_seconds += held
        if run.cpu is not None:
            use.cpu_seconds = (use.cpu_seconds or 0) + run.cpu
            if held:
                measured_cpu, measured_held = measured_cpu + run.cpu, measured_held + held
        if run.memory is not None and run.memory > (use.memory_peak or 0):
            use.memory_peak, use.memory_requested = run.memory, run.req_memory or None
    use.cpu_efficiency = measured_cpu / measured_held if measured_held else None
    return use


def _stragglers(last: list[tuple[Workunit, AttemptDetail]], median: float, now: float) -> list[Straggler]:
    return [
        Straggler(
            task=work.task,
            rank=work.rank,
            host=run.host,
            seconds=seconds,
            median=median,
            running=run.end is None,
        )
        for work, run in last
        if run.status != "lost"
        and (seconds := _seconds(run, now)) >= max(STRAGGLER_RATIO * median, median + 1)
    ]


def _failures(work: Workunit, now: float) -> list[Failure]:
    return [
        Failure(
            task=work.task,
            rank=work.rank,
            attempt=run.attempt,
            host=run.host,
            seconds=_seconds(run, now),
            cause=_cause(run),
            retried=retried,
        )
        for run in work.attempts
        if (retried := _is_retried(work, run)) or run.status in ("failed", "lost")
    ]


def _cause(run: AttemptDetail) -> str:
    if run.status == "lost":
        return f"lost: {run.reason}" if run.reason else "lost"
    if run.exit_status:
        return f"{run.reason} (exit {run.exit_status})" if run.reason else f"exit {run.exit_status}"
    return run.reason or run.status
