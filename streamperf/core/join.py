"""The rules of the join: when each attempt, workunit, task and job is queued, starts and ends."""

from collections.abc import Collection

from streamperf.core.state import Attempt, Job, Life, Parent, Task, Work
from streamperf.model.events import Status, WorkDeliver


def deliver_status(deliver: WorkDeliver) -> Status:
    return deliver.status or ("failed" if deliver.exit_status else "finished")


def last_sign_of_life(attempt: Attempt) -> float:
    assert attempt.checkout is not None
    return max(attempt.checkout.time, attempt.beats.recent[-1]) if attempt.beats else attempt.checkout.time


def end_attempts(job: Job, task: Task, work: Work) -> None:
    """Set each attempt's `end`: when it was delivered or lost, if it was."""
    first = work.attempts[0]
    if first.deliver is not None and len(work.attempts) == 1:
        first.end = first.deliver.time
        return
    cutoff = None
    for closing in (work.done, task.end, job.end):
        if closing is not None and (cutoff is None or closing.time < cutoff):
            cutoff = closing.time
    for attempt in reversed(work.attempts):
        if attempt.deliver is not None:
            attempt.end = attempt.deliver.time
        elif attempt.requeue is not None:
            attempt.end = _earlier(cutoff, attempt.requeue.time)
        elif cutoff is None and attempt.silent:
            attempt.end = last_sign_of_life(attempt)
        else:
            attempt.end = cutoff
        if attempt is not first:
            for event in (attempt.checkout, attempt.deliver, attempt.requeue):
                cutoff = _earlier(cutoff, event.time if event else None)
            cutoff = _earlier(cutoff, attempt.beats.first if attempt.beats else None)


def stated_queued(job: Job, task: Task, work: Work) -> float | None:
    """When an event says that the workunit was queued."""
    event = work.queued or task.ready or job.submit
    return None if event is None else event.time


def work_life(job: Job, task: Task, work: Work) -> Life:
    start = None
    for attempt in work.attempts:
        if attempt.checkout is not None and (start is None or attempt.checkout.time < start):
            start = attempt.checkout.time
    queued = stated_queued(job, task, work)
    if queued is None:
        queued = start

    highest = work.attempts[-1] if work.attempts else None
    deliver = highest.deliver if highest is not None else None
    if work.done is not None:
        status = work.done.status or (deliver_status(deliver) if deliver else "finished")
        return Life(None, queued, start, work.done.time, status)
    if highest is not None and deliver is not None and highest.requeue is None:
        return Life(None, queued, start, deliver.time, deliver_status(deliver))
    if closing := task.end or job.end:
        status = "canceled" if start is None else closing.status or "finished"
        return Life(None, queued, start, closing.time, status)
    if highest is not None and highest.silent and highest.requeue is None:
        return Life(None, queued, start, last_sign_of_life(highest), "failed")
    return Life(None, queued, start)


def task_life(job: Job, task: Task) -> Life:
    configured = job.submit.time if job.submit is not None and task.listed else None
    queued = task.ready.time if task.ready is not None else task.first_queued
    start = task.first_start
    works = task.works.values()
    if task.end is not None:
        return Life(configured, queued, start, task.end.time, task.end.status or _combined_status(works))
    expected = task.ready.totalwork if task.ready is not None else 1
    if works and task.parts_ended == len(works) >= expected:
        return Life(configured, queued, start, _last_end(works), _combined_status(works))
    if job.end is not None:
        status = "canceled" if start is None else job.end.status or "finished"
        return Life(configured, queued, start, job.end.time, status)
    return Life(configured, queued, start)


def job_queued(job: Job) -> float | None:
    return job.submit.time if job.submit is not None else job.first_queued


def job_life(job: Job) -> Life:
    configured, queued, start = None, job_queued(job), job.first_start
    if job.submit is not None and job.submit.held:
        configured, queued = queued, _earlier(start, job.release.time if job.release else None)
    tasks = job.tasks.values()
    if job.end is not None:
        return Life(configured, queued, start, job.end.time, job.end.status or _combined_status(tasks))
    if tasks and job.parts_ended == len(tasks):
        return Life(configured, queued, start, _last_end(tasks), _combined_status(tasks))
    return Life(configured, queued, start)


def summarise(parent: Parent, old: Life, new: Life) -> bool:
    """Update a parent's summary for a part whose life changed. False if only `resummarise` can tell."""
    queued, start = new.queued, new.start
    parent.parts_ended += (new.end is not None) - (old.end is not None)
    certain = True
    if queued != old.queued:
        if queued is not None and (parent.first_queued is None or queued < parent.first_queued):
            parent.first_queued = queued
        elif old.queued == parent.first_queued:
            certain = False
    if start != old.start:
        if start is not None and (parent.first_start is None or start < parent.first_start):
            parent.first_start = start
        elif old.start == parent.first_start:
            certain = False
    return certain


def resummarise(parent: Parent, parts: Collection[Work | Task]) -> None:
    parent.first_queued = min((t for part in parts if (t := part.life.queued) is not None), default=None)
    parent.first_start = min((t for part in parts if (t := part.life.start) is not None), default=None)


def _last_end(parts: Collection[Work | Task]) -> float:
    return max([part.life.end or 0.0 for part in parts])


def _combined_status(parts: Collection[Work | Task]) -> Status:
    statuses = {part.life.status for part in parts}
    return "failed" if "failed" in statuses else "canceled" if "canceled" in statuses else "finished"


def _earlier(one: float | None, other: float | None) -> float | None:
    return other if one is None or (other is not None and other < one) else one
