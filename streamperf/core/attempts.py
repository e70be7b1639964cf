"""The rules for a workunit's attempts: which count, when each ends, what it holds and what was measured in it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from streamperf.core.state import Attempt, Hold, Job, Span, Task, Work
from streamperf.model.counters import GPU_PARTS
from streamperf.model.events import Status, WorkCheckout, WorkDeliver, WorkMeasure, WorkResume, WorkSuspend
from streamperf.model.limits import MAX_AMOUNT, MAX_ATTEMPT_SECONDS, MAX_DURATION, SILENT_HEARTBEATS

# Usage that does not add up over steps.
_PEAKS = frozenset({"ru_maxrss", "maxvmem", "failed", "shared_cpu", "shared_memory", "shared_io"})
_time = attrgetter("time")
_number = attrgetter("number")
_delivered_at = attrgetter("deliver.time")


def deliver_status(deliver: WorkDeliver) -> Status:
    return deliver.status or ("failed" if deliver.exit_status else "finished")


def last_sign_of_life(attempt: Attempt) -> float:
    assert attempt.checkout is not None
    return max(attempt.checkout.time, attempt.beats.recent[-1]) if attempt.beats else attempt.checkout.time


def silence_limit(attempt: Attempt) -> float:
    """For how long the attempt may be silent, or 0 for no limit."""
    return SILENT_HEARTBEATS * (attempt.checkout.heartbeat or 0) if attempt.checkout is not None else 0


def attribute(job: Job, attempt: Attempt | None, key: str) -> str | None:
    """One of an attempt's attrs as text: its deliver's, else its checkout's, else its job's."""
    for event in (attempt.deliver, attempt.checkout, job.submit) if attempt else (job.submit,):
        if event is not None and event.attrs is not None and key in event.attrs:
            return str(event.attrs[key])
    return None


def every_attempt(work: Work) -> list[Attempt]:
    """All that may have a record or a timer: also the replaced, and the stand-in for a lack of attempts."""
    if work.unattempted is None and work.replaced is None:
        return work.attempts
    return [*work.attempts, *(work.replaced or ()), *([work.unattempted] if work.unattempted else ())]


def numbered(work: Work, number: int | None) -> Attempt | None:
    """The attempt with this number, replaced or not. No number stands for the lack of attempts."""
    if number is None:
        return work.unattempted
    for attempts in (work.attempts, work.replaced or []):
        at = bisect_left(attempts, number, key=_number)
        if at < len(attempts) and attempts[at].number == number:
            return attempts[at]
    return None


def replace_provisional(work: Work) -> None:
    """Sort the attempts into those that count and `work.replaced`."""
    every = sorted([*work.attempts, *work.replaced], key=_number) if work.replaced else work.attempts
    if not any(map(_is_provisional, every)):
        work.attempts, work.replaced = every, None
        return
    heirs = _heirs(every)
    work.attempts, replaced = [], []
    for attempt in every:
        outrun = _is_provisional(attempt) and attempt.deliver is None and attempt is not every[-1]
        if outrun or attempt.number in heirs:
            attempt.end = attempt.measured = None
            replaced.append(attempt)
        else:
            work.attempts.append(attempt)
    work.replaced = replaced or None


def _is_provisional(attempt: Attempt) -> bool:
    return attempt.checkout is not None and attempt.checkout.provisional


def _heirs(attempts: list[Attempt]) -> dict[int | None, Attempt]:
    """By the number of a provisional attempt, the first other to be delivered after it began."""
    final = sorted((a for a in attempts if a.deliver and not _is_provisional(a)), key=_delivered_at)
    heirs = {}
    for attempt in filter(_is_provisional, attempts):
        assert attempt.checkout is not None
        start = attempt.checkout.time
        for at in range(bisect_left(final, start, key=_delivered_at), len(final)):
            other = final[at]
            # A run that ends just as an undelivered one begins is the one before it.
            before = _delivered_at(other) == start and other.checkout and other.checkout.time < start
            if attempt.deliver is not None or not before:
                heirs[attempt.number] = other
                break
    return heirs


def end_attempts(job: Job, task: Task, work: Work) -> None:
    """Set each attempt's `end`: when it was delivered or lost, if it was."""
    first = work.attempts[0]
    cutoff = None
    for closing in (work.done, task.end, job.end):
        if closing is not None and (cutoff is None or closing.time < cutoff):
            cutoff = closing.time
    for attempt in reversed(work.attempts):
        if attempt.deliver is not None:
            attempt.end = attempt.deliver.time
        else:
            attempt.end = _lost_at(
                attempt, earlier(cutoff, attempt.requeue.time) if attempt.requeue else cutoff
            )
        if attempt is not first:
            for event in (attempt.checkout, attempt.deliver, attempt.requeue, *(attempt.pauses or ())[:1]):
                cutoff = earlier(cutoff, event.time if event else None)
            cutoff = earlier(cutoff, attempt.beats.first if attempt.beats else None)


def _lost_at(attempt: Attempt, cutoff: float | None) -> float | None:
    if cutoff is None:
        return last_sign_of_life(attempt) if attempt.silent else None
    if attempt.checkout is None:
        return cutoff
    sign = last_sign_of_life(attempt)
    if cutoff - attempt.checkout.time > MAX_ATTEMPT_SECONDS:
        return attempt.checkout.time
    return sign if (limit := silence_limit(attempt)) and cutoff > sign + limit else cutoff


def inherited_pauses(work: Work) -> dict[int | None, list[WorkSuspend | WorkResume]]:
    """By an attempt's number, what the attempts that it replaced were told during its run."""
    inherited: dict[int | None, list[WorkSuspend | WorkResume]] = defaultdict(list)
    if any(attempt.pauses for attempt in work.replaced or ()):
        heirs = _heirs(every_attempt(work))
        for attempt in work.replaced or ():
            if (heir := heirs.get(attempt.number)) and heir.checkout:
                run = heir.checkout.time, _delivered_at(heir)
                inherited[heir.number] += [e for e in attempt.pauses or () if run[0] <= e.time <= run[1]]
    return inherited


def hold_of(
    job: Job, attempt: Attempt, checkout: WorkCheckout, inherited: list[WorkSuspend | WorkResume] | None
) -> Hold:
    start, end, deliver = checkout.time, attempt.end, attempt.deliver
    if end is not None and end < start:
        end = start
    pauses: tuple[Span, ...] = ()
    if attempt.pauses or inherited or (deliver is not None and deliver.suspended):
        pauses = _pauses([*(attempt.pauses or ()), *(inherited or ())], deliver, start, end)
    gpus = round(checkout.resources.get("gpu", 0) * GPU_PARTS) if checkout.resources else 0
    pool, queue = attribute(job, attempt, "pool"), attribute(job, attempt, "queue")
    return Hold(start, end, checkout.cores or 0, pool, queue or None, gpus, pauses)


def _pauses(
    events: list[WorkSuspend | WorkResume], deliver: WorkDeliver | None, start: float, end: float | None
) -> tuple[Span, ...]:
    spans: list[Span] = []
    for time, together in groupby(sorted(events, key=_time), key=_time):
        kinds, suspended = set(map(type, together)), bool(spans) and spans[-1][1] is None
        if kinds == {WorkSuspend} and not suspended:
            spans.append((time, None))
        elif kinds == {WorkResume} and suspended:
            spans[-1] = (spans[-1][0], time)
    if not spans and deliver is not None and end is not None:
        margin = (end - start - deliver.suspended) / 2
        spans = [(start + margin, end - margin)] if deliver.suspended else []
    clipped = ((max(since, start), earlier(until, end)) for since, until in spans)
    return tuple((since, until) for since, until in clipped if until is None or since < until)


def add_measures(work: Work, measures: list[WorkMeasure]) -> None:
    """Give each measurement to the attempt that was last checked out by its time, else to the first."""
    started = sorted(
        (a.checkout.time, at) for at, a in enumerate(work.attempts) if a.checkout is not None
    ) or [(0.0, 0)]
    shares = defaultdict(list)
    for measure in measures:
        shares[started[max(0, bisect_right(started, (measure.time, len(work.attempts))) - 1)][1]].append(
            measure
        )
    for at, attempt in enumerate(work.attempts):
        attempt.measured = (
            _measured(attempt.deliver, shares[at]) if attempt.deliver and at in shares else None
        )


def _measured(deliver: WorkDeliver, steps: list[WorkMeasure]) -> WorkDeliver:
    """The deliver's own figures cover its steps too, so of the two the larger is the fuller."""
    usage: dict[str, Any] = {}
    stated, *parts = _usages(deliver, *steps)
    for part in parts:
        for key, amount in part.items():
            usage[key] = (max if key in _PEAKS else sum)((usage[key], amount)) if key in usage else amount
    for key, amount in stated.items():
        usage[key] = max(usage.get(key, amount), amount)
    runtimes = [step.runtime for step in steps if step.runtime is not None]
    memory = [event.max_mem_usage for event in (deliver, *steps) if event.max_mem_usage is not None]  # type: ignore[attr-defined]
    totals: dict[str, Any] = {
        name: getattr(deliver, name) or sum(getattr(step, name) for step in steps)
        for name in ("time_data_in", "time_data_out")
    }
    for name in ("size_predata", "size_infile", "size_outfile"):
        totals[name] = getattr(deliver, name) or tuple(size for step in steps for size in getattr(step, name))
    merged = replace(
        deliver,
        usage=dict(sorted(usage.items())) or None,
        max_mem_usage=max(memory, default=None),
        runtime=earlier(deliver.runtime, sum(runtimes) if runtimes else None),
        **totals,
    )
    return _within_limits(merged)


def _usages(*events: WorkDeliver | WorkMeasure) -> list[dict[str, Any]]:
    """`cpu` hides user and system time from every report, so if one event states it, all must."""
    usages: list[dict[str, Any]] = [dict(event.usage or {}) for event in events]
    if any("cpu" in usage for usage in usages):
        for usage in usages:
            usage.setdefault("cpu", usage.get("ru_utime", 0.0) + usage.get("ru_stime", 0.0))
    return usages


def _within_limits(deliver: WorkDeliver) -> WorkDeliver:
    """A sum may pass what one event may state, and would then not be read back from the changelog."""
    for name in ("runtime", "time_data_in", "time_data_out"):
        if (getattr(deliver, name) or 0) > MAX_DURATION:
            setattr(deliver, name, MAX_DURATION)
    usage: Any = deliver.usage or {}
    usage.update({key: MAX_AMOUNT for key, amount in usage.items() if amount > MAX_AMOUNT})
    return deliver


def earlier(one: float | None, other: float | None) -> float | None:
    return other if one is None or (other is not None and other < one) else one
