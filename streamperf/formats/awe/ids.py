"""AWE's ids, and how its three kinds of log are made to agree."""

import re
from enum import IntEnum

# No id has an attempt number, and each log sees other attempts. So in every log a workunit's latest attempt
# is number 1, and one that is superseded is filed again under a number below 0.
LATEST_ATTEMPT = 1
DEFAULT_SOURCE = "awe"

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=_)", re.IGNORECASE)


class Authority(IntEnum):
    """Where logs tell of one fact, the higher one stands."""

    HEARSAY = 1
    SERVER_LOG = 2
    CLIENT_SUCCESS = 3
    PERF_RECORD = 4
    # Only the server's log names a job's owner.
    SUBMISSION = 5


def earlier_attempt(ended: float) -> int:
    return int(ended) - 2**33


def clients_attempt(checkout: float) -> int:
    """What a client's log calls an attempt that it cannot know to be the latest. The server's telling replaces it."""
    return int(checkout) - 2**34


def job_name(job: str, source: str | None) -> str:
    """A UUID is distinct without a source, and comes out as it went in."""
    return f"{source}:{job}" if source else job


def split_task(task_id: str) -> tuple[str, str]:
    """The job and the task's name, which may hold underscores."""
    job = match[0] if (match := _UUID.match(task_id)) else task_id.partition("_")[0]
    name = task_id[len(job) + 1 :].rstrip("/")
    if not (job and name):
        raise ValueError(f"{task_id[:80]!r} is no task id, which is JOB_TASK")
    return job, name


def split_rank(work_id: str) -> tuple[str, int]:
    """The task's id and the rank."""
    task_id, _, rank = work_id.rpartition("_")
    if not (task_id and rank.isascii() and rank.isdigit() and len(rank) < 19):
        raise ValueError(f"{work_id[:80]!r} is no workunit id, which is JOB_TASK_RANK")
    return task_id, int(rank)
