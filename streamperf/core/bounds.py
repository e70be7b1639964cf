"""The limits on a job as a whole. Those on one event are checked at intake."""

from typing import Any

from streamperf.core.attempts import numbered
from streamperf.core.state import Job, Work
from streamperf.model import events as ev
from streamperf.model.codec import encode_msgpack
from streamperf.model.intake import Refusal
from streamperf.model.limits import MAX_ATTEMPT_SECONDS, MAX_JOB_BYTES, MAX_REPEATED, MAX_WORKUNITS

# A job with fewer events and listed tasks than this is far from every limit, and is spared the checks.
UNWEIGHED = 64


def refuse(job: Job, event: Any) -> Refusal | None:
    """Why the job has no room for the event, if so. What lets the job end always has room."""
    job.weight = job.weight or weight_of(job, job.submit)
    tasks, workunits, retries, weight = len(job.tasks), job.workunits, job.retries, job.weight
    if isinstance(event, ev.TaskEvent):
        task = job.tasks.get(event.task)
        tasks += task is None
        if isinstance(event, ev.WorkEvent):
            work = task.works.get(event.rank) if task is not None else None
            if work is None:
                workunits += 1
            elif isinstance(event, ev.AttemptEvent) and _is_retry(work, event.attempt):
                retries += 1
                if refusal := too_repeated(
                    len(work.attempts) + len(work.replaced or ()), "a workunit", "attempts", event
                ):
                    return refusal
    elif isinstance(event, ev.JobSubmit):
        tasks += len(set(event.tasks).difference(job.tasks))
        weight = weight_of(job, event)
    else:
        return None

    if workunits > MAX_WORKUNITS:
        return _limit(f"a job may have {MAX_WORKUNITS:,} workunits", event)
    if tasks > MAX_WORKUNITS:
        return _limit(f"a job may have {MAX_WORKUNITS:,} tasks", event)
    if (records := max(tasks, workunits) + retries) * weight > MAX_JOB_BYTES:
        return _limit(
            f"a job's records may repeat {MAX_JOB_BYTES:,} bytes of its id and its submit's `attrs`, "
            f"and {records:,} of {weight:,} bytes each are more",
            event,
        )
    if job.size > MAX_JOB_BYTES and not isinstance(event, ev.WorkAlive):
        return _limit(f"a job's events may have {MAX_JOB_BYTES:,} bytes together", event)
    return None


def _is_retry(work: Work, number: int) -> bool:
    return bool(work.attempts) and numbered(work, number) is None


def weight_of(job: Job, submit: ev.JobSubmit | None) -> int:
    """The bytes that each of the job's records repeats."""
    return 3 * len(job.id.encode()) + len(encode_msgpack(submit and submit.attrs))


def size_of(event: Any) -> int:
    size = len(encode_msgpack(event))
    if size > 1000:  # in memory, an item of a list takes eight bytes at least
        size += 8 * sum(
            len(value) for name in event.__struct_fields__ if type(value := getattr(event, name)) is tuple
        )
    return size


def too_repeated(count: int, holder: str, what: str, event: ev.BaseEvent) -> Refusal | None:
    """A refusal if `holder`, which has `count` of `what`, may not have one more."""
    return _limit(f"{holder} may have {MAX_REPEATED:,} {what}", event) if count >= MAX_REPEATED else None


def too_long(checkout: ev.WorkCheckout) -> Refusal:
    return _limit(
        f"an attempt may last {MAX_ATTEMPT_SECONDS:,} seconds, and this checkout is longer before its deliver; "
        "`time` must be Unix seconds",
        checkout,
    )


def _limit(reason: str, event: ev.BaseEvent) -> Refusal:
    return Refusal("limit", reason, encode_msgpack(event))
