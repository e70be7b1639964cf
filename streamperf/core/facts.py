"""Filing each event of a job under its identity. Nothing is derived here."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from streamperf.core import bounds
from streamperf.core.attempts import numbered
from streamperf.core.bounds import UNWEIGHED
from streamperf.core.conflicts import MAX_OVERRULED, arbitrate, is_repeat
from streamperf.core.state import Attempt, Beats, Job, Task, Touched, Work
from streamperf.model import events as ev
from streamperf.model.intake import Refusal
from streamperf.model.limits import MAX_ATTEMPT_SECONDS

# A repeat of an older heartbeat cannot be told from a straggler, so neither is counted.
MAX_RECENT_BEATS = 64
# Values of `Job.stale`.
UNFINISHED_PARTS, ALL_PARTS = 1, 2

_JOB, _TASK, _WORK, _ATTEMPT = range(4)
_SLOTS: dict[type, tuple[int, str]] = {
    ev.JobSubmit: (_JOB, "submit"),
    ev.JobRelease: (_JOB, "release"),
    ev.JobEnd: (_JOB, "end"),
    ev.TaskReady: (_TASK, "ready"),
    ev.TaskEnd: (_TASK, "end"),
    ev.WorkQueued: (_WORK, "queued"),
    ev.WorkDone: (_WORK, "done"),
    ev.WorkMeasure: (_WORK, "measures"),
    ev.WorkCheckout: (_ATTEMPT, "checkout"),
    ev.WorkDeliver: (_ATTEMPT, "deliver"),
    ev.WorkRequeue: (_ATTEMPT, "requeue"),
    ev.WorkAlive: (_ATTEMPT, "beats"),
    ev.WorkSuspend: (_ATTEMPT, "pauses"),
    ev.WorkResume: (_ATTEMPT, "pauses"),
}
# The attrs of a submit that reach the counters and the tables' rows. The rest reach only sealed records.
_INHERITED = ("owner", "pool", "queue")
_number = attrgetter("number")
_step = attrgetter("time", "step")

# Whether the event was news, and what was refused.
_Outcome = tuple[bool, Refusal | None]
_NEWS: _Outcome = (True, None)
_REPEAT: _Outcome = (False, None)


def file_usual(events: Sequence[Any], jobs: dict[str, Job], news: dict[str, Touched]) -> Iterator[int]:
    """File the events that plainly go on the usual way, and yield the position of each other one in its turn.

    The usual ones are a workunit's first checkout and then its deliver. Each type
    has its own lines here, because the interpreter adapts a line to the one type that it has seen.
    """
    for position, event in enumerate(events):
        kind = type(event)
        if kind is ev.WorkCheckout:
            job = jobs.get(key := event.job)
            if (
                job is None
                or event.time > job.horizon
                or job.events >= UNWEIGHED
                or job.earlier
                or job.weight
            ):
                yield position
                continue
            task, rank = job.tasks.get(name := event.task), event.rank
            if task is None:
                task = _add_task(job, name)
            if (work := task.works.get(rank)) is not None:
                if work.attempts:
                    yield position
                    continue
            elif job.workunits > 1 and task.named:
                job.workunits += 1
                work = task.works[rank] = Work()
            else:
                work = _add_work(job, name, task, rank, news)
            work.attempts.append(Attempt(0, 0, event.attempt, event))
        elif kind is ev.WorkDeliver:
            job = jobs.get(key := event.job)
            if (
                job is None
                or event.time > job.horizon
                or job.events >= UNWEIGHED
                or job.earlier
                or job.weight
                or (task := job.tasks.get(name := event.task)) is None
                or (work := task.works.get(rank := event.rank)) is None
                or not work.attempts
                or (attempt := work.attempts[-1]).number != event.attempt
                or attempt.deliver is not None
                or attempt.checkout is None
                or event.time - attempt.checkout.time > MAX_ATTEMPT_SECONDS
            ):
                yield position
                continue
            attempt.deliver = event
        else:
            yield position
            continue
        job.events += 1
        if job.stale == ALL_PARTS:  # it has news, and all of it will be derived
            continue
        if (touched := news.get(key)) is None:
            news[key] = {name: {rank: work}}
        elif (works := touched.get(name)) is None:
            touched[name] = {rank: work}
        else:
            works[rank] = work


def file_event(job: Job, event: Any, news: dict[str, Touched]) -> Refusal | None:
    """Keep `event` in `job`. Unless it is a repeat, note in `news` what must be derived again."""
    level, slot = _SLOTS[type(event)]
    key = job.alias or job.id
    large = job.events >= UNWEIGHED or (slot == "submit" and len(event.tasks) >= UNWEIGHED)
    if (large or job.weight) and (refusal := bounds.refuse(job, event)):
        news.setdefault(key, {})
        return refusal
    if level == _JOB:
        return _file_for_job(job, slot, event, news)

    task = job.tasks.get(event.task)
    if task is None:
        task = _add_task(job, event.task)
    if not task.named:
        task.named = True
    if level == _TASK:
        return _file_for_task(job, task, slot, event, news)
    work = task.works.get(event.rank)
    if work is None:
        work = _add_work(job, event.task, task, event.rank, news)

    if level == _WORK:
        is_news, refusal = (
            _file_measure(job, work, event) if slot == "measures" else _file(job, work, work, slot, event)
        )
    else:
        attempt = _attempt(job, work, event.attempt)
        if slot == "beats":
            is_news, refusal = _file_beat(job, attempt, event.time)
        elif slot == "pauses":
            is_news, refusal = _file_pause(job, attempt, event)
        else:
            is_news, refusal = _file_for_attempt(job, work, attempt, slot, event)
    if is_news:
        touched = news.get(key)
        if touched is None:
            news[key] = {event.task: {event.rank: work}}
        elif (works := touched.get(event.task)) is None:
            touched[event.task] = {event.rank: work}
        else:
            works[event.rank] = work
    return refusal


def incumbent_of(job: Job, event: Any) -> Any:
    """The event that stands under this one's identity, if that identity has no time in it."""
    level, slot = _SLOTS[type(event)]
    holder: Any = job if level == _JOB else job.tasks.get(event.task)
    if holder is not None and level >= _WORK:
        holder = holder.works.get(event.rank)
    if holder is not None and level == _ATTEMPT:
        holder = numbered(holder, event.attempt)
    found = getattr(holder, slot, None)
    return found if isinstance(found, ev.BaseEvent) else None


def unfinished(task: Task) -> dict[int, Work]:
    """The workunits for which the end of their task or job may change something."""
    return {
        rank: work
        for rank, work in task.works.items()
        if len(tried := work.attempts) != 1 or tried[0].deliver is None or tried[0].requeue is not None
    }


def _file(job: Job, owner: Job | Task | Work, holder: object, slot: str, event: Any) -> _Outcome:
    """Put the event in `holder`'s slot if it wins. `owner` keeps the losers."""
    incumbent = getattr(holder, slot)
    if incumbent is None:
        setattr(holder, slot, event)
        job.events += 1
        if job.weight:
            job.size += bounds.size_of(event)
        return _NEWS
    if is_repeat(owner, incumbent, event):
        return _REPEAT
    winner, refusal = _contest(job, owner, incumbent, event)
    setattr(holder, slot, winner)
    return True, refusal


def _contest(job: Job, owner: Job | Task | Work, incumbent: Any, event: Any) -> tuple[Any, Refusal | None]:
    job.size += bounds.size_of(event)
    if owner.overruled and len(owner.overruled) >= MAX_OVERRULED:
        job.size -= bounds.size_of(owner.overruled[0])
    return arbitrate(owner, incumbent, event)


def _file_for_job(job: Job, slot: str, event: Any, news: dict[str, Touched]) -> Refusal | None:
    former = getattr(job, slot)
    if former is None and not (job.weight or job.billed or (slot == "submit" and event.tasks)):
        setattr(job, slot, event)
        job.events += 1
        job.stale = ALL_PARTS if slot == "submit" else job.stale or UNFINISHED_PARTS
        news.setdefault(job.alias or job.id, {})
        return None
    is_news, refusal = _file(job, job, job, slot, event)
    if not is_news:
        return None
    touched = news.setdefault(job.alias or job.id, {})
    if getattr(job, slot) is event:
        if slot == "submit":
            _resubmit(job, former, event, touched)
        elif slot == "end":
            job.stale = job.stale or UNFINISHED_PARTS
        if job.workunits == 1:
            _touch_lone_workunit(job, touched)
    return refusal


def _resubmit(job: Job, former: ev.JobSubmit | None, submit: ev.JobSubmit, touched: Touched) -> None:
    if job.weight:
        job.weight = bounds.weight_of(job, submit)
    if submit.tasks != (former.tasks if former else ()):
        for name in former.tasks if former else ():
            job.tasks[name].listed = False
            touched.setdefault(name, {})
        for name in submit.tasks:
            (job.tasks.get(name) or _add_task(job, name)).listed = True
            touched.setdefault(name, {})
    if former is None or job.billed or _inherited(former) != _inherited(submit):
        job.stale = ALL_PARTS


def _inherited(submit: ev.JobSubmit) -> list[object]:
    return [submit.time, submit.open, *map((submit.attrs or {}).get, _INHERITED)]


def _file_for_task(job: Job, task: Task, slot: str, event: Any, news: dict[str, Touched]) -> Refusal | None:
    former = getattr(task, slot)
    is_news, refusal = _file(job, task, task, slot, event)
    if not is_news:
        return None
    touched = news.setdefault(job.alias or job.id, {})
    works = touched.setdefault(event.task, {})
    if getattr(task, slot) is event:
        if former is None and slot == "end":
            works.update(unfinished(task))
        elif former is None or slot == "end" or former.time != event.time:
            touched[event.task] = task.works
        if job.workunits == 1:
            _touch_lone_workunit(job, touched)
    return refusal


def _file_for_attempt(job: Job, work: Work, attempt: Attempt, slot: str, event: Any) -> _Outcome:
    misdated = attempt.misdated
    if misdated is not None:
        attempt.checkout, attempt.misdated = misdated, None
    outcome = _file(job, work, attempt, slot, event)
    checkout, deliver = attempt.checkout, attempt.deliver
    if checkout is event:
        attempt.silent, attempt.silent_at = False, None
    if checkout is not None and deliver is not None and deliver.time - checkout.time > MAX_ATTEMPT_SECONDS:
        attempt.checkout, attempt.misdated, attempt.silent = None, checkout, False
        if checkout is not misdated:
            return True, bounds.too_long(checkout)
    return outcome


def _touch_lone_workunit(job: Job, touched: Touched) -> None:
    """Whether it is one of a bag follows from the rest of its job."""
    touched[job.first_task] = job.tasks[job.first_task].works


def _add_task(job: Job, name: str) -> Task:
    task = job.tasks[name] = Task(job.dropped.pop(name, 0) if job.dropped else 0)
    return task


def _add_work(job: Job, name: str, task: Task, rank: int, news: dict[str, Touched]) -> Work:
    count = job.workunits
    if count == 0:
        job.first_task = name
    elif count == 1 and job.billed:
        _touch_lone_workunit(job, news.setdefault(job.alias or job.id, {}))
    if not task.named:
        task.named = True
    job.workunits = count + 1
    work = task.works[rank] = Work()
    return work


def _attempt(job: Job, work: Work, number: int) -> Attempt:
    attempt = numbered(work, number)
    if attempt is None:
        job.retries += bool(work.attempts)
        insort(work.attempts, attempt := Attempt(0, 0, number), key=_number)
    return attempt


def _file_beat(job: Job, attempt: Attempt, time: float) -> _Outcome:
    if attempt.beats is None:
        attempt.beats = Beats(time, [], 0)
    beats = attempt.beats
    at = bisect_left(beats.recent, time)
    if at < len(beats.recent):
        forgotten = at == 0 and beats.count > len(beats.recent) and time >= beats.first
        if forgotten or beats.recent[at] == time:
            return _REPEAT
    elif attempt.checkout is None or time > attempt.checkout.time:
        attempt.silent, attempt.silent_at = False, None
    beats.recent.insert(at, time)
    del beats.recent[:-MAX_RECENT_BEATS]
    beats.first = min(beats.first, time)
    beats.count += 1
    job.events += 1
    return _NEWS


def _file_pause(job: Job, attempt: Attempt, event: ev.WorkSuspend | ev.WorkResume) -> _Outcome:
    """It says nothing but its identity, so no version of it can differ from another."""
    pauses = attempt.pauses = attempt.pauses or []
    at = bisect_left(pauses, _pause_order(event), key=_pause_order)
    if at < len(pauses) and _pause_order(pauses[at]) == _pause_order(event):
        return _REPEAT
    return _insert(job, pauses, at, event, "an attempt", "suspends and resumes")


def _pause_order(event: ev.WorkSuspend | ev.WorkResume) -> tuple[float, bool]:
    return event.time, type(event) is ev.WorkResume


def _file_measure(job: Job, work: Work, event: ev.WorkMeasure) -> _Outcome:
    measures = work.measures = work.measures or []
    at = bisect_left(measures, _step(event), key=_step)
    if at == len(measures) or _step(measures[at]) != _step(event):
        return _insert(job, measures, at, event, "a workunit", "measurements")
    if is_repeat(work, measures[at], event):
        return _REPEAT
    measures[at], refusal = _contest(job, work, measures[at], event)
    return True, refusal


def _insert(job: Job, events: list[Any], at: int, event: ev.Event, holder: str, what: str) -> _Outcome:
    if refusal := bounds.too_repeated(len(events), holder, what, event):
        return False, refusal
    events.insert(at, event)
    job.events += 1
    job.size += bounds.size_of(event)
    return _NEWS
