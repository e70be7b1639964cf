"""The events that clients publish."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from streamperf.model.attrs import Usage
from streamperf.model.limits import (
    MAX_WORKUNITS,
    Amount,
    Cores,
    Count,
    Duration,
    Integer,
    Name,
    Period,
)

Status = Literal["finished", "failed", "canceled"]
NodeState = Literal["online", "draining", "offline", "removed"]
Sizes = tuple[Count, ...]


class BaseEvent(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    time: Annotated[float, Meta(ge=0)]
    v: Literal[1] = 1
    version: Count = 0


class JobEvent(BaseEvent, kw_only=True):
    job: Name


class TaskEvent(JobEvent, kw_only=True):
    task: Name = "0"


class WorkEvent(TaskEvent, kw_only=True):
    rank: Count = 0


class AttemptEvent(WorkEvent, kw_only=True):
    attempt: Integer = 1


class JobSubmit(JobEvent, tag="job.submit", kw_only=True):
    """A job entered the system."""

    tasks: Annotated[tuple[Name, ...], Meta(max_length=MAX_WORKUNITS)] = ()
    held: bool = False
    open: bool = False
    attrs: dict[str, Any] | None = None


class JobRelease(JobEvent, tag="job.release", kw_only=True):
    """A held job may now run."""


class JobEnd(JobEvent, tag="job.end", kw_only=True):
    """A job is over. `events` is how many distinct events it has, this one included."""

    status: Status | None = None
    events: Count | None = None


class JobRetract(JobEvent, tag="job.retract", kw_only=True):
    """Erase all that the job has. Events that arrive after this count anew."""

    reason: str = ""


class TaskReady(TaskEvent, tag="task.ready", kw_only=True):
    """A task was queued, as `totalwork` workunits."""

    totalwork: Annotated[int, Meta(ge=0, le=MAX_WORKUNITS)] = 1
    size_infile: Sizes = ()


class TaskEnd(TaskEvent, tag="task.end", kw_only=True):
    """A task is over."""

    status: Status | None = None
    size_outfile: Sizes = ()


class WorkQueued(WorkEvent, tag="work.queued", kw_only=True):
    """A workunit was queued."""


class WorkCheckout(AttemptEvent, tag="work.checkout", kw_only=True):
    """A client took a workunit, and holds `cores` until it delivers."""

    client_id: Name
    cores: Cores | None = 1
    nodes: tuple[Name, ...] = ()
    resources: dict[Name, Amount] | None = None
    heartbeat: Period | None = None
    attrs: dict[str, Any] | None = None
    provisional: bool = False


class WorkAlive(AttemptEvent, tag="work.alive", kw_only=True):
    """An attempt is still running."""


class WorkSuspend(AttemptEvent, tag="work.suspend", kw_only=True):
    """An attempt was stopped, and holds no cores or resources until it resumes."""


class WorkResume(AttemptEvent, tag="work.resume", kw_only=True):
    """A suspended attempt goes on."""


class WorkMeasure(WorkEvent, tag="work.measure", kw_only=True):
    """Measurements of one step inside an attempt that someone else reports. It bills nothing itself."""

    step: Name = "0"
    runtime: Duration | None = None
    time_data_in: Duration = 0.0
    time_data_out: Duration = 0.0
    max_mem_usage: Count | None = None
    size_predata: Sizes = ()
    size_infile: Sizes = ()
    size_outfile: Sizes = ()
    usage: Usage | None = None


class WorkDeliver(AttemptEvent, tag="work.deliver", kw_only=True):
    """A client finished an attempt, well or badly."""

    exit_status: Integer | None = 0
    status: Status | None = None
    reason: str = ""
    wallclock: Duration | None = None
    suspended: Duration = 0.0
    runtime: Duration | None = None
    time_data_in: Duration = 0.0
    time_data_out: Duration = 0.0
    max_mem_usage: Count | None = None
    size_predata: Sizes = ()
    size_infile: Sizes = ()
    size_outfile: Sizes = ()
    usage: Usage | None = None
    attrs: dict[str, Any] | None = None


class WorkRequeue(AttemptEvent, tag="work.requeue", kw_only=True):
    """The server gave an attempt up."""


class WorkDone(WorkEvent, tag="work.done", kw_only=True):
    """The server's last word on a workunit."""

    status: Status | None = None


class NodeStatus(BaseEvent, tag="node.status", kw_only=True):
    """A node's state from this moment on."""

    node: Name
    state: NodeState
    cores: Cores
    reachable: bool = True
    heartbeat: Period | None = None
    resources: dict[Name, Amount] | None = None


class NodeRetract(BaseEvent, tag="node.retract", kw_only=True):
    """Erase all that the node has reported. Reports that arrive after this count anew."""

    node: Name
    reason: str = ""


class PoolWeight(BaseEvent, tag="pool.weight", kw_only=True):
    """A pool's share of the online cores from this moment on."""

    pool: Name
    weight: Annotated[float, Meta(ge=0, le=1e9)]


AnyJobEvent = (
    JobSubmit
    | JobRelease
    | JobEnd
    | JobRetract
    | TaskReady
    | TaskEnd
    | WorkQueued
    | WorkCheckout
    | WorkAlive
    | WorkSuspend
    | WorkResume
    | WorkMeasure
    | WorkDeliver
    | WorkRequeue
    | WorkDone
)
FleetEvent = NodeStatus | NodeRetract | PoolWeight
Event = AnyJobEvent | FleetEvent


def event_key(event: Event) -> str:
    """The job, node or pool whose partition the event belongs on."""
    if isinstance(event, JobEvent):
        return event.job
    return event.pool if isinstance(event, PoolWeight) else event.node


def event_topic(event: Event) -> str:
    return "events" if isinstance(event, JobEvent) else "nodes"
