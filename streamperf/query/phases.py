"""A workunit's life as spans, and their sums."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from streamperf.query.job_detail import AttemptDetail, Span, Workunit

_SUMMED_AS = {"running": "compute", "failed": "compute"}
_ON_A_CPU = ("stage_in", "compute", "stage_out", "other")


class Phases(Struct, gc=False):
    """Seconds, summed over workunits.

    `lost` is the time of attempts that were lost or tried again. `other` is the time between a checkout and its
    deliver that the client did not account for. A running attempt counts as `compute` until it is delivered.
    `cpu_wait` is the time that it could have run and had no CPU, which is taken evenly from its other phases.
    """

    queue: float = 0.0
    stage_in: float = 0.0
    compute: float = 0.0
    stage_out: float = 0.0
    lost: float = 0.0
    other: float = 0.0
    cpu_wait: float = 0.0
    suspended: float = 0.0


def spans_of(work: Workunit, now: float) -> list[Span]:
    """What a timeline draws."""
    return [span for span, _ in _spans(work, now)]


def phases_of(works: Iterable[Workunit], now: float) -> Phases:
    sums: defaultdict[str, float] = defaultdict(float)
    for span, run in (pair for work in works for pair in _spans(work, now)):
        phase, seconds = _SUMMED_AS.get(span.phase, span.phase), span.end - span.start
        starved = seconds * run.starved_share() if run and phase in _ON_A_CPU else 0
        sums[phase] += seconds - starved
        sums["cpu_wait"] += starved
    return Phases(**{phase: round(seconds, 3) for phase, seconds in sums.items()})


def is_retried(work: Workunit, run: AttemptDetail) -> bool:
    """Another attempt followed, or the workunit waits for one. A job that Slurm resizes only goes on."""
    if run.status == "finished" and run.reason == "resizing":
        return False
    return run is not work.attempts[-1] or (run.end is not None and work.end is None)


def _spans(work: Workunit, now: float) -> Iterator[tuple[Span, AttemptDetail | None]]:
    waiting_since = work.queued
    for run in work.attempts:
        seconds = run.seconds(now)
        at = run.start if run.start is not None else (run.end or now) - seconds
        if waiting_since is not None and waiting_since < at and not run.step:
            yield Span("queue", waiting_since, at), None
        # An attempt that a log gives without times may lie before the submit.
        waiting_since = None if run.end is None else max(run.end, work.queued or 0)
        pauses = run.pauses(now)[::-1]
        for phase, length in _lengths(work, run, seconds):
            while pauses and pauses[-1][0] <= at + length:
                stopped, resumed = pauses.pop()
                if stopped > at:
                    yield Span(phase, at, stopped), run  # type: ignore[arg-type]
                yield Span("suspended", stopped, resumed), run
                at, length = resumed, length - max(0, stopped - at)
            yield Span(phase, at, at := at + length), run  # type: ignore[arg-type]
        yield from ((Span("suspended", *pause), run) for pause in reversed(pauses))
    if waiting_since is not None and (work.end is None or not work.attempts):
        yield Span("queue", waiting_since, max(waiting_since, now if work.end is None else work.end)), None


def _lengths(work: Workunit, run: AttemptDetail, seconds: float) -> list[tuple[str, float]]:
    if run.status == "lost" or is_retried(work, run):
        return [("lost", seconds)]
    rest = max(0.0, seconds - run.stage_in - run.stage_out)
    compute = rest if run.compute is None else min(run.compute, rest) if run.suspended else run.compute
    computing = {"finished": "compute", "running": "running"}.get(run.status, "failed")
    parts = {
        "stage_in": run.stage_in,
        computing: compute,
        "other": rest - compute,
        "stage_out": run.stage_out,
    }
    return [(phase, length) for phase, length in parts.items() if length > 0 or phase == computing]
