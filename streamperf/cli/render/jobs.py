"""The job list and a job's explanation, as lines for a terminal."""

from collections.abc import Iterator, Sequence

from streamperf.cli.render.terminal import clipped, table
from streamperf.query.explain import Explanation, Phases, TaskTimes, Use
from streamperf.query.summaries import JobRow
from streamperf.text import counted, printable
from streamperf.units import duration, moment, size

# The most lines of each list in an explanation.
SHOWN = 10
SHOWN_TASKS = 40

_PHASES = {name: name.replace("_", "-") for name in Phases.__struct_fields__}


def job_table(rows: Sequence[JobRow], now: float) -> list[str]:
    stuck = ["STUCK"] if any(row.stuck for row in rows) else []
    headings = ["JOB", "NAME", "OWNER", "STATE", "SUBMITTED", ">WAIT", ">RUN", ">WORK", ">CORES", *stuck]
    cells = (
        [
            row.job,
            clipped(row.name, 32) or "-",
            clipped(row.owner, 20) or "-",
            row.state,
            moment(row.queued),
            *_wait_and_run(row, now),
            f"{row.activity.ended}/{row.workunits}" if row.activity else row.workunits,
            row.activity.cores if row.activity else "-",
            row.stuck,
        ][: len(headings)]
        for row in rows
    )
    return table(headings, cells)


def explanation_lines(job: Explanation) -> Iterator[str]:
    yield from map(printable, _summary(job))
    for section in (_tasks, _failures, _stragglers):
        if lines := list(section(job)):
            yield from ["", *map(printable, lines)]


def _wait_and_run(row: JobRow | TaskTimes, now: float) -> tuple[str, str]:
    end = now if row.end is None else row.end
    wait = None if row.queued is None else (end if row.start is None else row.start) - row.queued
    return _seconds(wait), _seconds(None if row.start is None else end - row.start)


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else duration(max(0.0, seconds))


def _summary(job: Explanation) -> Iterator[str]:
    row, use = job.job, job.use
    yield f"Job {row.job}: {row.state}"
    wait, run = _wait_and_run(row, job.time)
    work = f"{counted(row.workunits, 'workunit')} in {counted(row.tasks, 'task')}"
    if now := row.activity:
        work += f": {now.queued:,} queued, {now.running:,} running on {counted(now.cores, 'core')}, {now.ended:,} ended"
    facts = {
        "stuck": row.stuck,
        "name": row.name,
        "number": row.job_number != row.job and row.job_number,
        **{key: job.attrs.get(key) for key in ("owner", "project", "queue", "pool")},
        "submitted": row.queued is not None and moment(row.queued, "%Y-%m-%d %H:%M:%S %Z"),
        "started": row.start is not None and f"{moment(row.start)}, after {wait}",
        "ended": row.end is not None and moment(row.end) + f", after {run} more" * (row.start is not None),
        "waiting": row.start is None and row.end is None and f"for {wait}",
        "running": row.start is not None and row.end is None and f"for {run}",
        "work": work,
        "time": _shares(job.phases),
        "CPU": _cpu(use),
        "memory": use.memory_peak and f"{size(use.memory_peak)} at the peak of one attempt{_requested(use)}",
    }
    yield from (f"  {label:<10} {value}" for label, value in facts.items() if value)


def _shares(phases: Phases) -> str:
    seconds = {label: getattr(phases, name) for name, label in _PHASES.items()}
    total = sum(seconds.values())
    return ", ".join(f"{part / total:.0%} {label}" for label, part in seconds.items() if part > total / 200)


def _cpu(use: Use) -> str:
    held = f"{duration(use.core_seconds)} of core time held"
    if use.cpu_seconds is None:
        return f"{held}; no attempt reported its CPU time" if use.core_seconds else ""
    efficiency = "" if use.cpu_efficiency is None else f": {use.cpu_efficiency:.0%} efficient"
    return f"{duration(use.cpu_seconds)} used, {held}{efficiency}"


def _requested(use: Use) -> str:
    if not (use.memory_peak and use.memory_requested):
        return ""
    return f": {use.memory_peak / use.memory_requested:.0%} of the {size(use.memory_requested)} requested"


def _tasks(job: Explanation) -> Iterator[str]:
    if not job.tasks:
        return
    total = sum(getattr(job.phases, name) for name in _PHASES)
    names = [
        name for name in _PHASES if name not in ("lost", "other") or getattr(job.phases, name) > total / 200
    ]
    tasks = job.tasks
    if len(tasks) > SHOWN_TASKS:
        tasks = sorted(tasks, key=lambda task: -sum(getattr(task.phases, name) for name in names))[
            :SHOWN_TASKS
        ]
    yield "Time by task, summed over its workunits"
    headings = ["TASK", "STATE", ">WORK", *(f">{_PHASES[name].upper()}" for name in names)]
    cells = (
        [
            clipped(task.task, 40),
            task.state,
            task.workunits,
            *(duration(getattr(task.phases, name)) for name in names),
            _seconds(task.median),
            _seconds(task.longest),
            "-" if task.use.cpu_efficiency is None else f"{task.use.cpu_efficiency:.0%}",
            size(task.use.memory_peak) if task.use.memory_peak else "-",
        ]
        for task in tasks
    )
    yield from table([*headings, ">MEDIAN", ">LONGEST", ">CPU", ">MEMORY"], cells, "  ")
    yield from _more(len(job.tasks) - len(tasks), "that took less time")


def _failures(job: Explanation) -> Iterator[str]:
    if not job.setbacks:
        return
    causes = [f"{count:,} x {clipped(cause, 60)}" for cause, count in job.causes.items()]
    yield f"Retries: {job.retries:,}. Attempts that went wrong: {', '.join(causes[:5])}{', ...' * (len(causes) > 5)}"
    cells = (
        [
            clipped(s.task, 40),
            s.rank,
            s.attempt,
            s.host or "-",
            duration(s.seconds),
            "yes" if s.retried else "no",
            clipped(s.cause, 200),
        ]
        for s in job.setbacks[:SHOWN]
    )
    yield from table(["TASK", ">RANK", ">ATTEMPT", "HOST", ">TIME", "RETRIED", "WHY"], cells, "  ")
    yield from _more(sum(job.causes.values()) - SHOWN)


def _stragglers(job: Explanation) -> Iterator[str]:
    if not job.stragglers:
        return
    hosts = [f"{h.host or 'an unknown host'} ({h.stragglers} of its {h.workunits})" for h in job.slow_hosts]
    yield f"Stragglers: {job.straggling:,}, on {', '.join(hosts[:5])}{', ...' * (len(hosts) > 5)}"
    cells = (
        [
            clipped(s.task, 40),
            s.rank,
            s.host or "-",
            duration(s.seconds),
            duration(s.median),
            "running" * s.running,
        ]
        for s in job.stragglers[:SHOWN]
    )
    yield from table(["TASK", ">RANK", "HOST", ">TIME", ">MEDIAN", ""], cells, "  ")
    yield from _more(job.straggling - SHOWN)


def _more(count: int, which: str = "") -> Iterator[str]:
    if count > 0:
        yield f"  and {count:,} more {which}".rstrip()
