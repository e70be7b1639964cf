"""A short way for the usual workunit: one attempt, with a checkout and perhaps a deliver, and times in order.

It gives what the full rules give, to the byte. Whatever it does not plainly recognise, it leaves to them.
"""

from streamperf.core import perf
from streamperf.core.outputs import Outputs
from streamperf.core.state import Hold, Job, Life, Task, Work
from streamperf.core.steps import CounterSteps
from streamperf.model.counters import GPU_PARTS
from streamperf.model.records import JobPerf, TaskPerf, WorkPerf


def derive_plain(
    job: Job,
    name: str,
    task: Task,
    works: dict[int, Work],
    built: dict[int, WorkPerf],
    steps: CounterSteps,
    outputs: Outputs,
) -> dict[int, Work]:
    """Derive the workunits that have only gone further on the usual way, and return the others."""
    if job.alias or task.tally is not None:
        return works
    others = {}
    shared = (job.submit.attrs if job.submit is not None else None) or {}
    job_pool, job_queue, job_owner = shared.get("pool"), shared.get("queue"), shared.get("owner", "")
    announced = task.ready if task.ready is not None else job.submit
    closed = task.end is not None or job.end is not None
    first_queued, first_start, ended = task.first_queued, task.first_start, 0

    for rank, work in works.items():
        attempts, old = work.attempts, work.life
        if (
            len(attempts) != 1
            or old.end is not None
            or work.done is not None
            or work.measures
            or work.replaced
        ):
            others[rank] = work
            continue
        attempt = attempts[0]
        checkout, deliver, held = attempt.checkout, attempt.deliver, attempt.hold
        if checkout is None or attempt.requeue is not None or attempt.pauses:
            others[rank] = work
            continue

        pool, queue, owner = job_pool, job_queue, job_owner
        if checkout.attrs is not None or (deliver is not None and deliver.attrs is not None):
            own = perf.own_attrs(attempt) or {}
            pool, queue, owner = own.get("pool", pool), own.get("queue", queue), own.get("owner", owner)
        pool = None if pool is None else str(pool)
        queue = None if queue is None else str(queue) or None
        start, cores = checkout.time, checkout.cores or 0
        gpus = round(checkout.resources.get("gpu", 0) * GPU_PARTS) if checkout.resources else 0
        stated = work.queued if work.queued is not None else announced
        queued = start if stated is None else stated.time

        if (
            queued > start
            or (
                (closed or attempt.silent) if deliver is None else (deliver.time < start or deliver.suspended)
            )
            or (old.queued is not None and (old.queued != queued or work.queue != queue))
            or (held is not None and held != Hold(start, None, cores, pool, queue, gpus))
        ):
            others[rank] = work
            continue

        end = status = None
        if deliver is not None:
            end, status = deliver.time, deliver.status or ("failed" if deliver.exit_status else "finished")
        waits, starts, ends = steps.runs[pool, queue, cores, gpus, status]
        if old.queued is None:
            waits.append(queued)
            work.queue = queue
            if first_queued is None or queued < first_queued:
                first_queued = queued
        if held is None:
            starts.append(start)
            if first_start is None or start < first_start:
                first_start = start
        attempt.hold = Hold(start, end, cores, pool, queue, gpus)
        work.life = Life(None, queued, start, end, status)
        if end is not None:
            ends.append(end)
            attempt.end = end
            ended += 1
            built[rank] = stats = perf.work_perf(work)
            if outputs.tables:
                record = perf.work_record(job, name, rank, str(owner), stats)
                outputs.put_row("work-perf", (job.id, name, rank), work, record)

    task.first_queued, task.first_start = first_queued, first_start
    task.parts_ended += ended
    return others


def derive_lone(job: Job, steps: CounterSteps, outputs: Outputs) -> JobPerf | None:
    """Derive a new job that has its end and one plain workunit, and return its record. Else change nothing."""
    name, submit, closing = job.first_task, job.submit, job.end
    task = job.tasks[name]
    if closing is None or task.ready is not None or task.end is not None or task.listed:
        return None
    works: dict[int, WorkPerf] = {}
    if (submit is not None and submit.held) or derive_plain(
        job, name, task, task.works, works, steps, outputs
    ):
        return None
    ((rank, work),) = works.items()
    task.life = life = task.works[rank].life
    queued = life.queued if submit is None else submit.time
    job.life = Life(None, queued, life.start, closing.time, closing.status or life.status)
    job.parts_ended, job.first_queued, job.first_start = 1, life.queued, life.start
    steps.add_life("tasks", life)
    steps.add_life("jobs", job.life)

    stats = TaskPerf(
        work.queued, work.checkout, work.end, work.resp, work.size_infile, work.out_infile, work.status
    )
    task_id = f"{job.id}_{name}"
    record = perf.job_head(job, {task_id: stats}, {f"{task_id}_{rank}": work}, work.attrs)
    if outputs.tables:
        outputs.put_row("task-perf", (job.id, name), task, perf.task_record(job, name, task, stats))
        outputs.put_row("job-perf", (job.id,), job, record)
    return record
