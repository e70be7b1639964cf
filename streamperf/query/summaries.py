"""Jobs, nodes and pools as they are listed. What is unknown is null or empty."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from streamperf.core.join import job_queued
from streamperf.core.state import Job, Life, Task, Work
from streamperf.model.events import NodeState
from streamperf.model.records import JobPerf
from streamperf.sink.reader import JobSummary

State = Literal["configuring", "queued", "running", "finished", "failed", "canceled"]
_NAMES = ("job_number", "name", "owner", "queue", "account", "source")


class Activity(Struct, gc=False):
    """An open job's workunits by state, and what they hold. The `suspended` are among the `running`."""

    queued: int = 0
    running: int = 0
    ended: int = 0
    cores: int = 0
    suspended: int = 0
    gpus: float = 0


class JobRow(Struct, kw_only=True, gc=False):
    """One job. `activity` is null once it has ended, and `stuck` says why it needs a look, if it does.

    `total_work` is its workunits, with those of a `totalwork` that no event has named yet. It is `suspended` while
    all its running workunits are. `reason` is why its scheduler lets it wait.
    """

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
    queue: str = ""
    account: str = ""
    source: str = ""
    total_work: int = 0
    suspended: bool = False
    reason: str = ""
    sealed: bool = False
    # How many earlier jobs had this id.
    generation: int = 0


class NodeRow(Struct, kw_only=True, gc=False):
    """One node. Its `state` is `unknown` if it runs work and has never reported."""

    node: str
    state: NodeState | Literal["unknown"]
    reachable: bool
    cores: int | None
    busy: float = 0
    attempts: int = 0
    reported: float | None
    gpus: float = 0
    gpus_busy: float = 0


class PoolRow(Struct, kw_only=True, gc=False):
    """One pool. `queued` counts the waiting workunits of the jobs that name it.

    It is `short` while it has some, and less than 90% of its guarantee.
    """

    pool: str
    weight: float | None
    guarantee: int
    allocation: int
    queued: int
    short: bool = False

    def __post_init__(self) -> None:
        self.short = self.queued > 0 and self.allocation < 0.9 * self.guarantee


def expected_work(task: Task) -> int:
    """The workunits that an open task is known to have in all."""
    return task.ready.totalwork if task.ready is not None and task.life.end is None else 0


def may_see(viewer: str | None, owner: str) -> bool:
    """None is somebody who sees all. A job without an owner is nobody's."""
    return viewer is None or bool(owner and owner == viewer)


def checkout_attrs(work: Work) -> Mapping[str, Any]:
    """Those of its last attempt."""
    checkout = work.attempts[-1].checkout if work.attempts else None
    return (checkout and checkout.attrs) or {}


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
        total_work=job.workunits,
        reason=str(attrs.get("reason", "")) if job.life.end is None else "",
        sealed=job.sealed,
        generation=job.generation,
    )


def row_of_record(record: JobPerf | JobSummary) -> JobRow:
    if isinstance(record, JobSummary):
        own: dict[str, Any] = {key: getattr(record, key) for key in (*_NAMES, "serial")}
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
        total_work=record.workunits,
        generation=record.generation,
        sealed=isinstance(record, JobSummary),
    )


def _names(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: str(attrs.get(key, "")) for key in _NAMES}
