"""The job list and a job's explanation, as lines for a terminal."""

import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence

from streamperf.cli.render.terminal import clipped, table
from streamperf.query.advice import Fit
from streamperf.query.explain import Explanation, TaskTimes, Use
from streamperf.query.job_detail import Workunit
from streamperf.query.phases import Phases
from streamperf.query.summaries import JobRow
from streamperf.text import counted, printable
from streamperf.units import duration, moment, size

# The most lines of each list in an explanation.
SHOWN = 10
SHOWN_TASKS = 40

_PHASES = {name: name.replace("_", "-") for name in Phases.__struct_fields__}


def job_table(rows: Sequence[JobRow], now: float) -> list[str]:
    times = [_wait_and_run(row, now) for row in rows]
    columns: dict[str, Sequence[object]] = {
        "JOB": [row.job for row in rows],
        "NAME": [clipped(row.name, 32) or "-" for row in rows],
        "OWNER": [clipped(row.owner, 20) or "-" for row in rows],
        "QUEUE": [clipped(row.queue, 20) for row in rows],
        "STATE": [_state(row) for row in rows],
        "SUBMITTED": [moment(row.queued) for row in rows],
        "ENDED": ["" if row.end is None else moment(row.end) for row in rows],
        ">WAIT": [wait for wait, _ in times],
        ">RUN": [run for _, run in times],
        ">WORK": [
            f"{row.activity.ended}/{row.total_work}" if row.activity else row.workunits for row in rows
        ],
        ">CORES": [row.activity.cores if row.activity else "-" for row in rows],
        ">GPUS": [f"{row.activity.gpus:g}" if row.activity and row.activity.gpus else "" for row in rows],
        "REASON": [clipped(row.reason, 60) for row in rows],
        "STUCK": [row.stuck for row in rows],
    }
    filled = {
        name: [cell if cell != "" else "-" for cell in cells]
        for name, cells in columns.items()
        if set(cells) != {""}
    }
    return table(list(filled), zip(*filled.values(), strict=True))


def _state(row: JobRow) -> str:
    return "suspended" if row.suspended else row.state


def explanation_lines(job: Explanation, whole: bool = False) -> Iterator[str]:
    yield from map(printable, _summary(job))
    for section, shown in {
        _tasks: SHOWN_TASKS,
        _failures: SHOWN,
        _stragglers: SHOWN,
        _advice: SHOWN_TASKS,
    }.items():
        if lines := list(section(job, sys.maxsize if whole else shown)):
            yield from ["", *map(printable, lines)]


def _wait_and_run(row: JobRow | TaskTimes, now: float) -> tuple[str, str]:
    end = now if row.end is None else row.end
    wait = None if row.queued is None else (end if row.start is None else row.start) - row.queued
    return _seconds(wait), _seconds(None if row.start is None else end - row.start)


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else duration(max(0.0, seconds))


def _summary(job: Explanation) -> Iterator[str]:
    row, use = job.job, job.use
    yield f"Job {row.job}: {_state(row)}"
    wait, run = _wait_and_run(row, job.time)
    work = f"{counted(row.total_work, 'workunit')} in {counted(row.tasks, 'task')}"
    if now := row.activity:
        held = counted(now.cores, "core") + f" and {now.gpus:g} GPU{'s' * (now.gpus != 1)}" * bool(now.gpus)
        work += f": {now.queued:,} queued, {now.running - now.suspended:,} running on {held}, "
        work += f"{now.suspended:,} suspended, " * bool(now.suspended) + f"{now.ended:,} ended"
    facts = {
        "stuck": row.stuck,
        "reason": row.reason,
        "element": job.element and _element(job.element, job.time),
        "name": row.name,
        "number": row.job_number != row.job and row.job_number,
        **{
            key: job.attrs.get(key)
            for key in ("source", "owner", "account", "project", "queue", "qos", "pool")
        },
        "submitted": row.queued is not None and moment(row.queued, "%Y-%m-%d %H:%M:%S %Z"),
        "started": row.start is not None and f"{moment(row.start)}, after {wait}",
        "ended": row.end is not None and moment(row.end) + f", after {run} more" * (row.start is not None),
        "waiting": row.start is None and row.end is None and f"for {wait}",
        "running": row.start is not None and row.end is None and f"for {run}",
        "work": work,
        "time": _shares(job.phases),
        "CPU": _cpu(use),
        "starved": _starved(job.phases),
        "memory": use.memory_peak and f"{size(use.memory_peak)} at the peak of one attempt{_requested(use)}",
    }
    yield from (f"  {label:<10} {value}" for label, value in facts.items() if value)


def _element(work: Workunit, now: float) -> str:
    text = f"task {work.task}, rank {work.rank}: {work.state}"
    if not work.attempts:
        return text
    run = work.attempts[-1]
    facts = (
        f"attempt {run.number} ran for {duration(run.seconds(now))}" + f" on {run.host}" * bool(run.host),
        run.cpu is not None and f"{duration(run.cpu)} of CPU",
        run.memory and size(run.memory),
        run.exit_status and f"exit {run.exit_status}",
        run.reason,
    )
    return ", ".join([text, *(fact for fact in facts if isinstance(fact, str) and fact)])


def _starved(phases: Phases) -> str:
    ran = phases.stage_in + phases.compute + phases.stage_out + phases.other + phases.cpu_wait
    if phases.cpu_wait <= max(1, ran / 10):
        return ""
    return (
        f"{phases.cpu_wait / ran:.0%} of the run time went to waiting for a CPU: "
        "the host was overloaded, or there were more threads than cores"
    )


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


def _tasks(job: Explanation, shown: int) -> Iterator[str]:
    if not job.tasks:
        return
    total = sum(getattr(job.phases, name) for name in _PHASES)
    names = [
        name
        for name in _PHASES
        if name not in ("lost", "other", "cpu_wait", "suspended") or getattr(job.phases, name) > total / 200
    ]
    tasks = job.tasks
    if len(tasks) > shown:
        tasks = sorted(tasks, key=lambda task: -sum(getattr(task.phases, name) for name in names))[:shown]
    yield "Time by task, summed over its workunits"
    headings = ["TASK", "STATE", ">WORK", *(f">{_PHASES[name].upper()}" for name in names)]
    cells = (
        [
            clipped(task.task, 40),
            task.state,
            task.total_work,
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


def _failures(job: Explanation, shown: int) -> Iterator[str]:
    if not job.setbacks:
        return
    causes = [f"{count:,} x {clipped(cause, 60)}" for cause, count in job.causes.items()]
    yield f"Retries: {job.retries:,}. Attempts that went wrong: {', '.join(causes[:5])}{', ...' * (len(causes) > 5)}"
    cells = (
        [
            clipped(s.name or s.task, 60),
            s.rank,
            s.number,
            s.host or "-",
            duration(s.seconds),
            "yes" if s.retried else "no",
            clipped(s.cause, 200),
        ]
        for s in job.setbacks[:shown]
    )
    yield from table(["TASK", ">RANK", ">ATTEMPT", "HOST", ">TIME", "RETRIED", "WHY"], cells, "  ")
    yield from _more(job.failures - shown)


def _stragglers(job: Explanation, shown: int) -> Iterator[str]:
    if not job.stragglers:
        return
    hosts = [f"{h.host or 'an unknown host'} ({h.stragglers} of its {h.workunits})" for h in job.slow_hosts]
    yield f"Stragglers: {job.straggling:,}, on {', '.join(hosts[:5])}{', ...' * (len(hosts) > 5)}"
    cells = (
        [
            clipped(s.name or s.task, 60),
            s.rank,
            s.host or "-",
            duration(s.seconds),
            duration(s.median),
            _seconds(s.cpu),
            size(s.memory) if s.memory else "-",
            "running" * s.running,
        ]
        for s in job.stragglers[:shown]
    )
    yield from table(["TASK", ">RANK", "HOST", ">TIME", ">MEDIAN", ">CPU", ">MEMORY", ""], cells, "  ")
    yield from _more(job.straggling - shown)


def _advice(job: Explanation, shown: int) -> Iterator[str]:
    if not job.advice:
        return

    def cells(task: str, name: str, fit: Fit, text: Callable[[float], str]) -> list[object]:
        figures = (
            "-" if figure is None else text(figure) for figure in (fit.requested, fit.used, fit.suggested)
        )
        note = fit.note if fit.suggested else f"too little was measured: {fit.note}"
        return [clipped(task, 40), name, *figures, note or f"from {counted(fit.samples, 'attempt')}"]

    kinds: dict[str, Callable[[float], str]] = {"cores": "{:g}".format, "memory": size, "time": duration}
    rows = (
        cells(task.task, name, getattr(task, name), text)
        for task in job.advice[:shown]
        for name, text in kinds.items()
    )
    yield "What a workunit asked for and used, and what to ask for next time"
    yield from table(["TASK", "", ">REQUESTED", ">USED", ">NEXT", ""], rows, "  ")
    yield from _more(len(job.advice) - shown, "tasks")
    yield from textwrap.wrap(job.advice_rule, 100, initial_indent="  ", subsequent_indent="  ")


def _more(count: int, which: str = "") -> Iterator[str]:
    if count > 0:
        yield f"  and {count:,} more {which}".rstrip() + ": --all shows them"
