"""Bringing what follows from a job's facts up to date: lives, counters and table rows."""

from streamperf.core import attempts, join, perf
from streamperf.core.facts import ALL_PARTS, unfinished
from streamperf.core.outputs import Outputs
from streamperf.core.plain import derive_lone, derive_plain
from streamperf.core.state import RULES, UNBORN, Job, Task, Touched, Work
from streamperf.core.steps import CounterSteps
from streamperf.model.limits import MAX_VALUE_BYTES
from streamperf.model.records import JobPerf, TaskPerf, WorkPerf

# More entries than these cannot fit in a record, however short each is, so they are not even built.
_MAX_WORK_STATS = MAX_VALUE_BYTES // 180
_MAX_TASK_STATS = MAX_VALUE_BYTES // 70


def derive_job(job: Job, touched: Touched, steps: CounterSteps, outputs: Outputs) -> JobPerf | None:
    """Derive the touched parts of a job, and then the job. Returns its row on `job-perf` if it has one.

    `touched` gains the parts that news of the whole job reaches. Only the latest job with an id has rows.
    """
    is_lone = job.workunits == 1 == len(job.tasks) and job.end is not None and job.life is UNBORN
    if is_lone and (record := derive_lone(job, steps, outputs)) is not None:
        job.stale, job.rules = 0, RULES
        touched[job.first_task] = job.tasks[job.first_task].works
        return record

    if job.stale == ALL_PARTS or job.rules < RULES:
        for name, task in job.tasks.items():
            touched[name] = task.works
    elif job.stale:
        for name, task in job.tasks.items():
            touched.setdefault(name, {}).update(unfinished(task))
    job.stale, job.rules = 0, RULES

    certain = True
    built = {}
    for name, works in touched.items():
        task = job.tasks[name]
        old = task.life
        stats: dict[int, WorkPerf] = {}
        if works and (others := derive_plain(job, name, task, works, stats, steps, outputs)):
            _derive_works(job, name, task, others, stats, steps, outputs)
        built[name] = _derive_task(job, name, task, steps, outputs), stats
        if task.life != old:
            steps.change_life("tasks", old, task.life)
            certain &= join.summarise(job, old, task.life)
    if not certain:
        join.resummarise(job, job.tasks.values())

    life = join.job_life(job)
    if life != job.life:
        steps.change_life("jobs", job.life, life)
        job.life = life
    if life.end is None or job.alias:
        if job.digest:
            outputs.delete_row("job-perf", (job.id,), job)
        return None
    record = perf.job_record(
        job, built, with_tasks=len(job.tasks) <= _MAX_TASK_STATS, with_works=job.workunits <= _MAX_WORK_STATS
    )
    if outputs.tables:
        outputs.put_row("job-perf", (job.id,), job, record)
    return record


def delete_rows(job: Job, outputs: Outputs) -> None:
    """Take all of a job's rows out of the tables."""
    for name, task in job.tasks.items():
        for rank, work in task.works.items():
            if work.digest:
                outputs.delete_row("work-perf", (job.id, name, rank), work)
        if task.digest:
            outputs.delete_row("task-perf", (job.id, name), task)
    if job.digest:
        outputs.delete_row("job-perf", (job.id,), job)


def _derive_works(
    job: Job,
    name: str,
    task: Task,
    works: dict[int, Work],
    built: dict[int, WorkPerf],
    steps: CounterSteps,
    outputs: Outputs,
) -> None:
    certain = True
    for rank, work in works.items():
        if work.attempts:
            _derive_attempts(job, task, work, steps)
        life = join.work_life(job, task, work)
        queue, retries = join.waits(job, work, life)
        if life != work.life or queue != work.queue or retries != work.retries:
            steps.change_work(work, life, queue, retries)
            certain &= join.summarise(task, work.life, life)
            work.life, work.queue, work.retries = life, queue, retries
        if task.tally is not None:
            join.tally_work(task.tally, rank, work)
        if life.end is not None and not job.alias:
            built[rank] = stats = perf.work_perf(work)
            if outputs.tables:
                owner = attempts.attribute(job, work.attempts[-1] if work.attempts else None, "owner")
                record = perf.work_record(job, name, rank, owner or "", stats)
                outputs.put_row("work-perf", (job.id, name, rank), work, record)
        elif work.digest:
            outputs.delete_row("work-perf", (job.id, name, rank), work)
    if not certain:
        join.resummarise(task, task.works.values())


def _derive_attempts(job: Job, task: Task, work: Work, steps: CounterSteps) -> None:
    inherited = {}
    if len(work.attempts) > 1 or work.replaced:
        attempts.replace_provisional(work)
        inherited = attempts.inherited_pauses(work)
        for attempt in work.replaced or ():
            steps.change_hold(attempt.hold, None)
            attempt.hold = None
    attempts.end_attempts(job, task, work)
    if work.measures:
        attempts.add_measures(work, work.measures)
    for attempt in work.attempts:
        hold = None
        if attempt.checkout is not None:
            hold = attempts.hold_of(job, attempt, attempt.checkout, inherited.get(attempt.number))
        if hold != attempt.hold:
            steps.change_hold(attempt.hold, hold)
            attempt.hold = hold


def _derive_task(job: Job, name: str, task: Task, steps: CounterSteps, outputs: Outputs) -> TaskPerf | None:
    if task.named or task.listed:
        task.life = join.task_life(job, task)
    else:  # only a submit that has since been overruled knew of it
        task.life = UNBORN
        del job.tasks[name]
        if task.revision:
            job.dropped = job.dropped or {}
            job.dropped[name] = task.revision
    if task.ready is not None and (unnamed := join.unnamed_work(job, task)) != task.unnamed:
        steps.change_backlog(task.unnamed, unnamed)
        task.unnamed = unnamed
    if task.life.end is not None and not job.alias:
        stats = perf.task_perf(task)
        if outputs.tables:
            outputs.put_row("task-perf", (job.id, name), task, perf.task_record(job, name, task, stats))
        return stats
    if task.digest:
        outputs.delete_row("task-perf", (job.id, name), task)
    return None
