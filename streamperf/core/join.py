"""The rules of the join: when each workunit, task and job is queued, starts and ends."""

from collections.abc import Collection, Iterable
from itertools import pairwise

from streamperf.core.attempts import attribute, deliver_status, earlier, last_sign_of_life
from streamperf.core.state import NARROW, Attempt, Backlog, Job, Life, Retry, Tally, Task, Work
from streamperf.model.events import Status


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


def waits(job: Job, work: Work, life: Life) -> tuple[str | None, tuple[Retry, ...]]:
    """The queue of a workunit's first wait and run, and its later waits."""
    attempts = work.attempts
    first = next((attempt for attempt in attempts if attempt.hold is not None), None)
    if first is None or first.hold is None:
        return attribute(job, attempts[-1] if attempts else None, "queue") or None, ()
    retries = [
        Retry(min(before.end or 0.0, hold.start), hold.start, hold.queue)
        for before, attempt in pairwise(attempts)
        if (hold := attempt.hold) is not None and attempt is not first
    ]
    last = attempts[-1]
    if last.requeue is not None and last.end is not None and (life.end is None or last.end < life.end):
        retries.append(Retry(last.end, None, attribute(job, last, "queue") or None))
    return first.hold.queue, tuple(retries)


def work_state(work: Work) -> tuple[str | None, str | None]:
    """The state and the queue in which the counters have a workunit, once all its events' times have passed."""
    queued, start, status = work.life.queued, work.life.start, work.life.status
    if work.retries:
        last = work.retries[-1]
        return status or ("queued" if last.start is None else "running"), last.queue
    return status or ("running" if start is not None else None if queued is None else "queued"), work.queue


def is_suspended(attempt: Attempt) -> bool:
    return attempt.hold is not None and bool(attempt.hold.pauses) and attempt.hold.pauses[-1][1] is None


def unnamed_work(job: Job, task: Task) -> Backlog | None:
    ready, end = task.ready, task.life.end
    if ready is None or ready.totalwork <= len(task.works):
        return None
    end = None if end is None else max(end, ready.time)
    return Backlog(ready.time, end, ready.totalwork - len(task.works), attribute(job, None, "queue") or None)


def task_life(job: Job, task: Task) -> Life:
    configured = job.submit.time if job.submit is not None and task.listed else None
    queued = task.ready.time if task.ready is not None else task.first_queued
    start = task.first_start
    if task.end is not None:
        status = task.end.status or _combined_status(tally_of(task))
        return Life(configured, queued, start, task.end.time, status)
    expected = task.ready.totalwork if task.ready is not None else 1
    if task.works and task.parts_ended == len(task.works) >= expected and not _is_open(job):
        tally = tally_of(task)
        return Life(configured, queued, start, tally.last_end, _combined_status(tally))
    if job.end is not None:
        status = "canceled" if start is None else job.end.status or "finished"
        return Life(configured, queued, start, job.end.time, status)
    return Life(configured, queued, start)


def _is_open(job: Job) -> bool:
    return job.end is None and job.submit is not None and job.submit.open


def job_queued(job: Job) -> float | None:
    return job.submit.time if job.submit is not None else job.first_queued


def job_life(job: Job) -> Life:
    configured, queued, start = None, job_queued(job), job.first_start
    if job.submit is not None and job.submit.held:
        configured, queued = queued, earlier(start, job.release.time if job.release else None)
    if job.end is not None:
        return Life(
            configured, queued, start, job.end.time, job.end.status or _combined_status(tally_of(job))
        )
    if job.tasks and job.parts_ended == len(job.tasks) and not _is_open(job):
        tally = tally_of(job)
        return Life(configured, queued, start, tally.last_end, _combined_status(tally))
    return Life(configured, queued, start)


def summarise(parent: Task | Job, old: Life, new: Life) -> bool:
    """Update a parent's summary for a part whose life changed. False if only `resummarise` can tell."""
    queued, start = new.queued, new.start
    parent.parts_ended += (new.end is not None) - (old.end is not None)
    if (tally := parent.tally) is not None:
        tally.failed += (new.status == "failed") - (old.status == "failed")
        tally.canceled += (new.status == "canceled") - (old.status == "canceled")
        if new.end is not None and new.end >= tally.last_end:
            tally.last_end = new.end
        elif old.end == tally.last_end:
            parent.tally = None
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


def resummarise(parent: Task | Job, parts: Collection[Work | Task]) -> None:
    parent.first_queued = min((t for part in parts if (t := part.life.queued) is not None), default=None)
    parent.first_start = min((t for part in parts if (t := part.life.start) is not None), default=None)


def tally_of(parent: Task | Job) -> Tally:
    """That of a parent with many parts is kept, and `summarise` and `tally_work` keep it up."""
    if parent.tally is not None:
        return parent.tally
    parts = parent.works if isinstance(parent, Task) else parent.tasks
    last_end, failed, canceled = 0.0, 0, 0
    for part in parts.values():
        end, status = part.life.end, part.life.status
        if end is not None:
            last_end = end if end > last_end else last_end
            if status != "finished":
                failed += status == "failed"
                canceled += status == "canceled"
    tally = Tally(last_end, failed, canceled)
    if len(parts) > NARROW:
        parent.tally = tally
        if isinstance(parent, Task):
            tally.lowest = min(parent.works)
            for rank, work in parent.works.items():
                tally_work(tally, rank, work)
    return tally


def tally_work(tally: Tally, rank: int, work: Work) -> None:
    tally.lowest = min(tally.lowest, rank)
    tally.sized = tally.sized or has_sizes([work])


def has_sizes(works: Iterable[Work]) -> bool:
    for work in works:
        for attempt in work.attempts:
            deliver = attempt.measured or attempt.deliver
            if deliver is not None and (deliver.size_infile or deliver.size_outfile):
                return True
    return False


def _combined_status(tally: Tally) -> Status:
    return "failed" if tally.failed else "canceled" if tally.canceled else "finished"
