"""Bringing what follows from a job's facts up to date: lives, counters and table rows."""

from streamperf.core import join, perf
from streamperf.core.ledger import Ledger
from streamperf.core.outbox import Outbox
from streamperf.core.state import UNBORN, Attempt, Hold, Job, Task, Touched, Work
from streamperf.model.limits import MAX_VALUE_BYTES
from streamperf.model.records import JobPerf

# More entries than these cannot fit in a record, however short each is, so they are not even built.
_MAX_WORK_STATS = MAX_VALUE_BYTES // 180
_MAX_TASK_STATS = MAX_VALUE_BYTES // 70


def derive_job(job: Job, touched: Touched, ledger: Ledger, outbox: Outbox) -> JobPerf | None:
    """Derive the touched parts of a job, and then the job. Returns its record if it has ended."""
    certain = True
    for name, works in touched.items():
        task = job.tasks[name]
        old = task.life
        _derive_task(job, name, task, works, ledger, outbox)
        if task.life != old:
            ledger.change_life("tasks", old, task.life)
            certain &= join.summarise(job, old, task.life)
    if not certain:
        join.resummarise(job, job.tasks.values())

    life = join.job_life(job)
    if life != job.life:
        ledger.change_life("jobs", job.life, life)
        job.life = life
    if life[3] is None:
        if job.digest:
            outbox.delete_row("job-perf", (job.id,), job)
        return None
    record = perf.job_record(
        job, with_tasks=len(job.tasks) <= _MAX_TASK_STATS, with_works=job.workunits <= _MAX_WORK_STATS
    )
    outbox.put_row("job-perf", (job.id,), job, record)
    return record


def _derive_task(
    job: Job, name: str, task: Task, works: dict[int, Work], ledger: Ledger, outbox: Outbox
) -> None:
    certain = True
    for rank, work in works.items():
        if work.attempts:
            join.end_attempts(job, task, work)
            for attempt in work.attempts:
                if (hold := _hold(job, attempt)) != attempt.hold:
                    ledger.change_hold(attempt.hold, hold)
                    attempt.hold = hold
        life = join.work_life(job, task, work)
        if life != work.life:
            ledger.change_life("work", work.life, life)
            certain &= join.summarise(task, work.life, life)
            work.life = life
        if life[3] is not None:
            outbox.put_row("work-perf", (job.id, name, rank), work, perf.work_record(job, name, rank, work))
        elif work.digest:
            outbox.delete_row("work-perf", (job.id, name, rank), work)
    if not certain:
        join.resummarise(task, task.works.values())

    if task.named or task.listed:
        task.life = join.task_life(job, task)
    else:  # only a submit that has since been overruled knew of it
        task.life = UNBORN
        del job.tasks[name]
    if task.life[3] is not None:
        outbox.put_row("task-perf", (job.id, name), task, perf.task_record(job, name, task))
    elif task.digest:
        outbox.delete_row("task-perf", (job.id, name), task)


def _hold(job: Job, attempt: Attempt) -> Hold | None:
    checkout, end = attempt.checkout, attempt.end
    if checkout is None:
        return None
    if end is not None and end < checkout.time:
        end = checkout.time
    return checkout.time, end, checkout.cores or 0, perf.attribute(job, attempt, "pool")
