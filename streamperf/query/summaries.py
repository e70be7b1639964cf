"""Jobs, nodes and pools as they are listed. What is unknown is null or empty."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from streamperf.core.join import job_queued
from streamperf.core.state import Job, Life
from streamperf.model.events import NodeState
from streamperf.model.records import JobPerf
from streamperf.sink.reader import JobSummary

State = Literal["configuring", "queued", "running", "finished", "failed", "canceled"]


class Activity(Struct, gc=False):
    """An open job's workunits by state, and the cores that they hold."""

    queued: int = 0
    running: int = 0
    ended: int = 0
    cores: int = 0


class JobRow(Struct, kw_only=True, gc=False):
    """One job. `activity` is null once it has ended, and `stuck` says why it needs a look, if it does."""

    job: str
    job_number: str
    name: str
    owner: str
    state: State
    queued: float | None
    start: float | None
    end: float | None
    tasks: int
    workunits: int
    activity: Activity | None = None
    stuck: str = ""
    # In the sink's folder, this tells apart jobs that had the same id.
    serial: int | None = None


class NodeRow(Struct, kw_only=True, gc=False):
    """One node. Its `state` is `unknown` if it runs work and has never reported."""

    node: str
    state: NodeState | Literal["unknown"]
    reachable: bool
    cores: int | None
    busy: float = 0
    attempts: int = 0
    reported: float | None


class PoolRow(Struct, kw_only=True, gc=False):
    """One pool. `queued` counts the waiting workunits of the jobs that name it."""

    pool: str
    weight: float | None
    guarantee: int
    allocation: int
    queued: int


def state_of(life: Life) -> State:
    waiting: State = "configuring" if life.queued is None else "queued"
    return life.status or (waiting if life.start is None else "running")


def row_of_job(job: Job, attrs: Mapping[str, Any], tasks: int) -> JobRow:
    return JobRow(
        job=job.id,
        **_names(attrs),
        state=state_of(job.life),
        queued=job_queued(job),
        start=job.life.start,
        end=job.life.end,
        tasks=tasks,
        workunits=job.workunits,
    )


def row_of_record(record: JobPerf | JobSummary) -> JobRow:
    if isinstance(record, JobSummary):
        own: dict[str, Any] = {key: getattr(record, key) for key in ("job_number", "name", "owner", "serial")}
    else:
        own = _names(record.attrs)
    return JobRow(
        job=record.job,
        **own,
        state=record.status,  # type: ignore[arg-type]
        queued=record.queued or None,
        start=record.start or None,
        end=record.end,
        tasks=record.tasks,
        workunits=record.workunits,
    )


def _names(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: str(attrs.get(key, "")) for key in ("job_number", "name", "owner")}
