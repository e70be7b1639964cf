"""The events that a collector concludes by itself. Those of two collectors never conflict, and records beat them."""

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from streamperf.formats.versions import earliest
from streamperf.importing.collect.scheduler import RECORDED, Unit
from streamperf.model import events as ev
from streamperf.model.codec import encode_msgpack

VANISHED = "left the scheduler's queue with no record"
# The lowest bits of a submit's version: a 1, the job's age in seconds, and a digest.
NEWS_BITS = 28
_DIGEST_BITS = 4
_NEWS = 1 << NEWS_BITS - _DIGEST_BITS


def digest_of(event: ev.Event) -> int:
    return xxh3_64_intdigest(encode_msgpack(event))


def latest_submit(submit: ev.JobSubmit, digest: int, now: float, standing: int) -> ev.JobSubmit:
    """What a queue says of a job changes, so each telling gets a version above the `standing` one."""
    precedence = submit.version >> NEWS_BITS
    news = _NEWS // 2 + max(0, int(now - submit.time))
    if standing >> NEWS_BITS == precedence:
        news = max(news, (standing >> _DIGEST_BITS) % _NEWS + 1)
    low = min(news, _NEWS - 1) << _DIGEST_BITS | digest % 2**_DIGEST_BITS
    return replace(submit, version=precedence << NEWS_BITS | low)


def queued(job: str, unit: Unit, time: float) -> ev.WorkQueued:
    return ev.WorkQueued(time=time, job=job, task=unit.task, rank=unit.rank, version=earliest(time))


def turned(job: str, unit: Unit, attempt: int, time: float, is_suspended: bool) -> ev.Event:
    kind = ev.WorkSuspend if is_suspended else ev.WorkResume
    return kind(time=time, job=job, task=unit.task, rank=unit.rank, attempt=attempt)


def requeued(job: str, unit: Unit, attempt: int, time: float) -> ev.WorkRequeue:
    version = RECORDED - 1 - int(time)
    return ev.WorkRequeue(
        time=int(time), job=job, task=unit.task, rank=unit.rank, attempt=attempt, version=version
    )


def canceled(job: str, unit: Unit, time: float) -> ev.WorkDone:
    version = RECORDED - 1 - int(time)
    return ev.WorkDone(
        time=int(time), job=job, task=unit.task, rank=unit.rank, status="canceled", version=version
    )


def not_canceled(deliver: ev.WorkDeliver) -> ev.WorkDone:
    """With no status of its own, it takes its highest attempt's."""
    return ev.WorkDone(
        time=deliver.time,
        job=deliver.job,
        task=deliver.task,
        rank=deliver.rank,
        version=RECORDED + int(deliver.time),
    )


def vanished(job: str, unit: Unit, attempt: int, last_seen: float) -> ev.WorkDeliver:
    """It is charged for as long as it was seen to run."""
    return ev.WorkDeliver(
        time=int(last_seen),
        job=job,
        task=unit.task,
        rank=unit.rank,
        attempt=attempt,
        version=int(last_seen),
        exit_status=None,
        status="failed",
        reason=VANISHED,
    )
