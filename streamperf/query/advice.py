"""What a task asked for against what it used, and what to ask for next time."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from streamperf.query.job_detail import AttemptDetail, JobDetail

TaskAttempt = tuple[str, AttemptDetail]

EARLIER_RUNS, EARLIER_DAYS = 10, 90
# Schedulers sample memory about this often, and start-up outweighs the work of a shorter attempt.
SHORTEST = 30
RULE = (
    f"From the attempts that finished, in this run and up to {EARLIER_RUNS} recent ones of the same name and "
    "owner. Cores: the most that one kept busy on average, less 0.1, rounded up. Memory: the highest peak plus "
    "20%, rounded up to 128 MiB. Time: the longest plus 50%, rounded up to a minute. After a kill at a limit in "
    "this run: at least twice that limit."
)

_MEMORY_STEP = 128 * 2**20
_STARVED = 0.1
_OUT_OF_MEMORY = re.compile(r"memory|\boom\b|[hs]_vmem|memlimit", re.IGNORECASE)
_OUT_OF_TIME = re.compile(r"timed?[ _-]?(out|limit)|[hs]_rt\b|wall ?(time|clock)|runlimit", re.IGNORECASE)


class Fit(Struct, gc=False):
    """One resource of one workunit: cores, bytes or seconds.

    `used` is the most of this run, and `requested` what that attempt had. `suggested` rests on `samples` attempts,
    and is null where too little was measured. `note` says why, or what overrode the rule.
    """

    requested: float | None
    used: float | None
    suggested: int | None
    samples: int
    note: str


class TaskAdvice(Struct, gc=False):
    task: str
    cores: Fit
    memory: Fit
    time: Fit


class _Resource(Struct):
    requested: Callable[[AttemptDetail], float | None]
    used: Callable[[AttemptDetail], float | None]
    # Why an attempt's figure says nothing about the next run, if it does not.
    doubt: Callable[[AttemptDetail], str]
    suggestion: Callable[[float], int]
    killed_for: re.Pattern[str] | None = None
    # Whether a doubtful figure can only be too low, so that no suggestion may lie below it.
    is_floor: Callable[[AttemptDetail], bool] = lambda run: False


def advise(detail: JobDetail, earlier: Iterable[TaskAttempt] = ()) -> list[TaskAdvice]:
    """For each task that has an attempt."""
    own, before = _by_task(attempts_of(detail)), _by_task(earlier)
    return [
        TaskAdvice(task, *(_fit(resource, own[task], before[task]) for resource in (_CORES, _MEMORY, _TIME)))
        for task in detail.tasks
        if own[task]
    ]


def attempts_of(job: JobDetail) -> Iterator[TaskAttempt]:
    return ((work.task, run) for work in job.workunits for run in work.attempts)


def _by_task(attempts: Iterable[TaskAttempt]) -> defaultdict[str, list[AttemptDetail]]:
    runs: defaultdict[str, list[AttemptDetail]] = defaultdict(list)
    for task, run in attempts:
        if not run.step:
            runs[task].append(run)
    return runs


def _fit(resource: _Resource, own: Sequence[AttemptDetail], earlier: Sequence[AttemptDetail]) -> Fit:
    most = max(reversed(own), key=lambda run: resource.used(run) or 0)
    samples, floor, note = [], 0.0, "no attempt has finished"
    for run in (run for run in (*earlier, *own) if run.status == "finished"):
        used = resource.used(run)
        if doubt := "not measured" if used is None else resource.doubt(run):
            note, floor = doubt, max(floor, (used or 0) * resource.is_floor(run))
        else:
            samples.append(used or 0)
    fit = Fit(resource.requested(most) or None, resource.used(most), None, len(samples), note)
    if samples:
        fit.suggested, fit.note = resource.suggestion(max(floor, *samples)), ""
    if pattern := resource.killed_for:
        killed = (run for run in own if run.status != "finished" and pattern.search(run.reason))
        limit = max((resource.requested(run) or 0 for run in killed), default=0)
        if 2 * limit > (fit.suggested or 0) and limit >= max(samples, default=0):
            fit.suggested, fit.note = math.ceil(2 * limit), "killed at its limit"
    return fit


def _wall(run: AttemptDetail) -> float | None:
    if run.status in ("running", "lost") or (run.start is None and run.wallclock is None):
        return None
    return run.seconds(0) if run.wallclock is None else run.wallclock


def _busy_cores(run: AttemptDetail) -> float | None:
    return round((run.cpu + run.step_cpu) / wall, 2) if run.cpu is not None and (wall := _wall(run)) else None


def _too_short(run: AttemptDetail) -> str:
    return f"ran for under {SHORTEST}s" * ((_wall(run) or 0) < SHORTEST)


def _starved(run: AttemptDetail) -> str:
    return "starved of CPU" * (run.starved_share() > _STARVED)


def _shared(is_shared: bool) -> str:
    return "shared with overlapping workunits" * is_shared


_CORES = _Resource(
    requested=lambda run: run.cores,
    used=_busy_cores,
    doubt=lambda run: _shared(run.shared_cpu) or _too_short(run) or _starved(run),
    suggestion=lambda busy: max(1, math.ceil(round(busy - 0.1, 2))),
)
_MEMORY = _Resource(
    requested=lambda run: run.req_memory,
    used=lambda run: run.memory,
    doubt=lambda run: _shared(run.shared_memory) or _too_short(run),
    suggestion=lambda peak: math.ceil(peak * 1.2 / _MEMORY_STEP) * _MEMORY_STEP,
    killed_for=_OUT_OF_MEMORY,
    is_floor=lambda run: not run.shared_memory,
)
_TIME = _Resource(
    requested=lambda run: run.req_time,
    used=_wall,
    doubt=_starved,
    suggestion=lambda longest: max(1, math.ceil(longest * 1.5 / 60)) * 60,
    killed_for=_OUT_OF_TIME,
)
