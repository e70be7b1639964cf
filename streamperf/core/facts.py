"""Filing each event of a job under its identity. Nothing is derived here."""

from bisect import bisect_left
from operator import attrgetter
from typing import Any

from streamperf.core.conflicts import arbitrate, is_repeat
from streamperf.core.state import Attempt, Beats, Job, Task, Touched, Work
from streamperf.model import events as ev
from streamperf.model.codec import encode_msgpack
from streamperf.model.intake import Refusal
from streamperf.model.limits import MAX_WORKUNITS

# A repeat of an older heartbeat cannot be told from a straggler, so neither is counted.
MAX_RECENT_BEATS = 64

_JOB, _TASK, _WORK, _ATTEMPT = range(4)
_SLOTS: dict[type, tuple[int, str]] = {
    ev.JobSubmit: (_JOB, "submit"),
    ev.JobRelease: (_JOB, "release"),
    ev.JobEnd: (_JOB, "end"),
    ev.TaskReady: (_TASK, "ready"),
    ev.TaskEnd: (_TASK, "end"),
    ev.WorkQueued: (_WORK, "queued"),
    ev.WorkDone: (_WORK, "done"),
    ev.WorkCheckout: (_ATTEMPT, "checkout"),
    ev.WorkDeliver: (_ATTEMPT, "deliver"),
    ev.WorkRequeue: (_ATTEMPT, "requeue"),
    ev.WorkAlive: (_ATTEMPT, "beats"),
}
_number = attrgetter("number")


def file_event(job: Job, event: Any, news: dict[str, Touched]) -> Refusal | None:
    """Keep `event` in `job`. Unless it is a repeat, note in `news` what must be derived again."""
    level, slot = _SLOTS[type(event)]
    holder: Any
    owner: Job | Task | Work
    if level == _JOB:
        holder = owner = job
    else:
        task = job.tasks.get(event.task)
        work = task.works.get(event.rank) if task is not None and level >= _WORK else None
        if work is None and level >= _WORK and job.workunits >= MAX_WORKUNITS:
            return _too_many("workunits", event)
        if task is None:
            if len(job.tasks) >= MAX_WORKUNITS:
                return _too_many("tasks", event)
            task = _add_task(job, event.task)
        if not task.named:
            task.named = True
        holder = owner = task
        if level >= _WORK:
            if work is None:
                _touch_lone_workunit(job, news)
                work = task.works[event.rank] = Work()
                job.first_task = job.first_task or event.task
                job.workunits += 1
            holder = owner = work
            if level == _ATTEMPT:
                holder = _attempt(work, event.attempt)

    refusal = None
    if slot == "beats":
        if not _file_beat(holder, event.time):
            return None
        job.events += 1
    elif (incumbent := getattr(holder, slot)) is None:
        setattr(holder, slot, event)
        job.events += 1
    elif is_repeat(owner, incumbent, event):
        return None
    else:
        winner, refusal = arbitrate(owner, incumbent, event)
        setattr(holder, slot, winner)
        if slot == "checkout" and winner is event:
            holder.silent, holder.silent_at = False, None

    touched = news.get(job.id)
    if touched is None:
        touched = news[job.id] = {}
    if level >= _WORK:
        works = touched.get(event.task)
        if works is None:
            works = touched[event.task] = {}
        works[event.rank] = owner  # type: ignore[assignment]
        return refusal
    _touch_lone_workunit(job, news)
    if slot == "end":
        for name, task in job.tasks.items() if level == _JOB else [(event.task, holder)]:
            touched.setdefault(name, {}).update(
                item for item in task.works.items() if not _ended_itself(item[1])
            )
    elif level == _TASK:
        touched[event.task] = holder.works.copy()
    elif slot == "submit":
        _list_tasks(job)
        touched.update((name, task.works.copy()) for name, task in job.tasks.items())
    return refusal


def _ended_itself(work: Work) -> bool:
    """Whether its one attempt was delivered, so that the end of its task or job changes nothing for it."""
    attempts = work.attempts
    return len(attempts) == 1 and attempts[0].deliver is not None and attempts[0].requeue is None


def _touch_lone_workunit(job: Job, news: dict[str, Touched]) -> None:
    """Whether it is one of a bag follows from the rest of its job."""
    if job.workunits == 1:
        news.setdefault(job.id, {})[job.first_task] = job.tasks[job.first_task].works.copy()


def _list_tasks(job: Job) -> None:
    assert job.submit is not None
    for task in job.tasks.values():
        task.listed = False
    for name in job.submit.tasks:
        (job.tasks.get(name) or _add_task(job, name)).listed = True


def _add_task(job: Job, name: str) -> Task:
    task = job.tasks[name] = Task(revision=job.dropped.pop(name, 0) if job.dropped else 0)
    return task


def _attempt(work: Work, number: int) -> Attempt:
    attempts = work.attempts
    if attempts and attempts[-1].number == number:
        return attempts[-1]
    at = bisect_left(attempts, number, key=_number) if attempts else 0
    if at == len(attempts) or attempts[at].number != number:
        attempts.insert(at, Attempt(number=number))
    return attempts[at]


def _file_beat(attempt: Attempt, time: float) -> bool:
    """Keep a heartbeat, and say whether it is news."""
    if attempt.beats is None:
        attempt.beats = Beats(time, [], 0)
    beats = attempt.beats
    at = bisect_left(beats.recent, time)
    if at < len(beats.recent):
        forgotten = at == 0 and beats.count > len(beats.recent) and time >= beats.first
        if forgotten or beats.recent[at] == time:
            return False
    elif attempt.checkout is None or time > attempt.checkout.time:
        attempt.silent, attempt.silent_at = False, None
    beats.recent.insert(at, time)
    del beats.recent[:-MAX_RECENT_BEATS]
    beats.first = min(beats.first, time)
    beats.count += 1
    return True


def _too_many(what: str, event: ev.Event) -> Refusal:
    return Refusal("limit", f"a job may have {MAX_WORKUNITS:,} {what}", encode_msgpack(event))
