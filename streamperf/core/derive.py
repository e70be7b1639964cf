"""Bringing what follows from a job's facts up to date: lives, counters and table rows."""

from streamperf.core import join, perf
from streamperf.core.outputs import Outputs
from streamperf.core.state import UNBORN, Attempt, Hold, Job, Task, Touched, Work
from streamperf.core.steps import CounterSteps
from streamperf.model.events import WorkCheckout
from streamperf.model.limits import MAX_VALUE_BYTES
from streamperf.model.records import JobPerf, WorkPerf

# More entries than these cannot fit in a record, however short each is, so they are not even built.
_MAX_WORK_STATS = MAX_VALUE_BYTES // 180
_MAX_TASK_STATS = MAX_VALUE_BYTES // 70


def derive_job(job: Job, touched: Touched, steps: CounterSteps, outputs: Outputs) -> JobPerf | None:
    """Derive the touched parts of a job, and then the job. Returns its record if it has ended."""
    certain = True
    built = {}
    for name, works in touched.items():
        task = job.tasks[name]
        old = task.life
        built[name] = _derive_works(job, name, task, works, steps, outputs)
        _derive_task(job, name, task, outputs)
        if task.life != old:
            steps.change_life("tasks", old, task.life)
            certain &= join.summarise(job, old, task.life)
    if not certain:
        join.resummarise(job, job.tasks.values())

    life = join.job_life(job)
    if life != job.life:
        steps.change_life("jobs", job.life, life)
        job.life = life
    if life.end is None:
        if job.digest:
            outputs.delete_row("job-perf", (job.id,), job)
        return None
    record = perf.job_record(
        job, built, with_tasks=len(job.tasks) <= _MAX_TASK_STATS, with_works=job.workunits <= _MAX_WORK_STATS
    )
    outputs.put_row("job-perf", (job.id,), job, record)
    return record


def _derive_works(
    job: Job, name: str, task: Task, works: dict[int, Work], steps: CounterSteps, outputs: Outputs
) -> dict[int, WorkPerf]:
    certain = True
    built = {}
    for rank, work in works.items():
        if work.attempts:
            join.end_attempts(job, task, work)
            for attempt in work.attempts:
                if attempt.checkout is not None:
                    _derive_hold(job, attempt, attempt.checkout, steps)
        life = join.work_life(job, task, work)
        if life != work.life:
            steps.change_life("work", work.life, life)
            certain &= join.summarise(task, work.life, life)
            work.life = life
        if life.end is not None:
            built[rank] = stats = perf.work_perf(work)
            outputs.put_row(
                "work-perf", (job.id, name, rank), work, perf.work_record(job, name, rank, work, stats)
            )
        elif work.digest:
            outputs.delete_row("work-perf", (job.id, name, rank), work)
    if not certain:
        join.resummarise(task, task.works.values())
    return built


def _derive_task(job: Job, name: str, task: Task, outputs: Outputs) -> None:
    if task.named or task.listed:
        task.life = join.task_life(job, task)
    else:  # only a submit that has since been overruled knew of it
        task.life = UNBORN
        del job.tasks[name]
        if task.revision:
            job.dropped = job.dropped or {}
            job.dropped[name] = task.revision
    if task.life.end is not None:
        outputs.put_row("task-perf", (job.id, name), task, perf.task_record(job, name, task))
    elif task.digest:
        outputs.delete_row("task-perf", (job.id, name), task)


def _derive_hold(job: Job, attempt: Attempt, checkout: WorkCheckout, steps: CounterSteps) -> None:
    end = None if attempt.end is None else max(attempt.end, checkout.time)
    hold = Hold(checkout.time, end, checkout.cores or 0, perf.attribute(job, attempt, "pool"))
    if hold != attempt.hold:
        steps.change_hold(attempt.hold, hold)
        attempt.hold = hold
