"""The records on the derived topics and in `perf.jsonl`."""

from typing import Any, Literal

from msgspec import Struct

from streamperf.model.attrs import Usage
from streamperf.model.events import Status
from streamperf.model.structs import often_set

RECORD_VERSION: Literal[1] = 1

# Groups of named counters, such as {"jobs": {"queued": 3}}. `pools` and `queues` nest once more, by name.
CounterValues = dict[str, dict[str, Any]]


class WorkPerf(Struct, omit_defaults=True, gc=False):
    """One workunit. The client's fields come from its highest attempt."""

    queued: int
    end: int
    resp: int
    checkout: int
    deliver: int
    clientresp: int
    time_data_in: int
    time_data_out: int
    runtime: int
    max_mem_usage: int
    client_id: str
    size_predata: tuple[int, ...]
    size_infile: tuple[int, ...]
    out_infile: tuple[int, ...]
    status: Status
    attempts: int
    # The attempt's own attrs, without the job's.
    attrs: dict[str, Any] | None = None
    # time_data_in and time_data_out as given, where rounding changed them.
    exact_transfer: tuple[float, float] | None = None


class TaskPerf(Struct, omit_defaults=True, gc=False):
    """One task."""

    queued: int
    start: int
    end: int
    resp: int
    size_infile: tuple[int, ...]
    out_infile: tuple[int, ...]
    status: Status


@often_set
class WorkPerfRecord(WorkPerf, kw_only=True):
    """A row of the `work-perf` table. `truncated` says that sizes and attrs were left out to fit."""

    v: Literal[1]
    id: str
    job: str
    task: str
    rank: int
    owner: str
    revision: int
    truncated: bool = False


@often_set
class TaskPerfRecord(TaskPerf, kw_only=True):
    """A row of the `task-perf` table. `truncated` says that the sizes were left out to fit."""

    v: Literal[1]
    id: str
    job: str
    task: str
    owner: str
    revision: int
    truncated: bool = False


@often_set
class JobPerf(Struct, omit_defaults=True, gc=False):
    """A row of the `job-perf` table, and a line of `perf.jsonl`.

    `truncated` says that `work_stats`, and if need be `task_stats` and `attrs`, were left out to fit.
    """

    v: Literal[1]
    id: str
    job: str
    queued: int
    start: int
    end: int
    resp: int
    status: Status
    owner: str
    # The submit's attrs, over those of the job's first attempt.
    attrs: dict[str, Any]
    tasks: int
    workunits: int
    task_stats: dict[str, TaskPerf]
    work_stats: dict[str, WorkPerf]
    revision: int
    truncated: bool = False
    # How many earlier jobs had this id.
    generation: int = 0


@often_set
class AttemptRecord(Struct, omit_defaults=True, gc=False):
    """One sealed attempt, on the `accounting` topic. What is unknown is absent.

    The sink also gets one, with a null `attempt`, for each workunit that ended without any.
    """

    v: Literal[1]
    job: str
    task: str
    rank: int
    attempt: int | None
    revision: int
    status: Status | Literal["lost"]
    owner: str
    # Whether the job has several workunits.
    bag: bool
    # When it was delivered or lost, or when the workunit without attempts ended.
    end: int
    # The job's attrs, under the checkout's, under the deliver's.
    attrs: dict[str, Any]
    # When the attempt before it ended, else when the workunit was queued. Never inferred from the checkout.
    queued: int | None = None
    checkout: int | None = None
    deliver: int | None = None
    # The deliver's, else deliver - checkout. Absent if lost, or with neither a wallclock nor a checkout.
    wallclock: int | None = None
    cores: int | None = None
    client_id: str = ""
    nodes: tuple[str, ...] = ()
    resources: dict[str, float] | None = None
    exit_status: int | None = None
    reason: str = ""
    max_mem_usage: int | None = None
    usage: Usage | None = None
    truncated: bool = False
    generation: int = 0
    # From when until when it held nothing: in order, apart, and within its checkout and its end.
    suspended: tuple[tuple[int, int], ...] = ()
    # As delivered, and rounded as in a WorkPerf. `runtime` is absent where it was not stated.
    time_data_in: int = 0
    time_data_out: int = 0
    runtime: int | None = None
    size_predata: tuple[int, ...] = ()
    size_infile: tuple[int, ...] = ()
    size_outfile: tuple[int, ...] = ()


AlertKind = Literal["failed", "lost", "overdue", "straggler", "unreachable"]


class Alert(Struct, kw_only=True, gc=False):
    """Something that needs a look, on the `alerts` topic. It is about an attempt, or else about a node."""

    v: Literal[1]
    time: float
    kind: AlertKind
    job: str | None = None
    task: str | None = None
    rank: int | None = None
    attempt: int | None = None
    node: str | None = None
    name: str = ""
    owner: str = ""
    host: str
    reason: str
    # How many of this kind the job has had, with those that were held back.
    count: int = 1


RejectKind = Literal["undecodable", "invalid", "limit", "conflict", "expired", "set_aside"]


class Rejected(Struct, kw_only=True):
    """Something refused: why, where it came from, and its bytes (base64 in JSON)."""

    v: Literal[1]
    time: float
    kind: RejectKind
    reason: str
    # A topic or a file.
    source: str
    partition: int | None = None
    offset: int | None = None
    # The event's position in a record that holds a list.
    index: int | None = None
    line: int | None = None
    data: bytes = b""
    # The start of `data`, for people to read.
    preview: str = ""
    truncated: bool = False


class Health(Struct, kw_only=True):
    """The pipeline's own state, as the workers report it."""

    workers: int
    partitions: int
    # Input records that no worker has read yet.
    lag: int
    # Events read, repeats included, and rejects by kind, since the start of the stream.
    events: int
    rejected: dict[str, int]
    # Input records that retention deleted before they were read.
    expired: int
    events_per_second: float
    # Seconds since every partition was last known to have committed all that it had read.
    checkpoint_age: float


class Counters(Struct, kw_only=True, omit_defaults=True):
    """The present values. `as_of` is the moment up to which every partition has been read."""

    v: Literal[1]
    time: float
    as_of: float
    value: CounterValues
    scheduler: Health
    # Whether some pools or queues were left out to fit.
    truncated: bool = False


class Window(Struct, kw_only=True):
    """The counters over [start, end): their last value, their mean, and how many entered each state."""

    v: Literal[1]
    start: int
    end: int
    value: CounterValues
    mean: CounterValues
    entered: CounterValues
    revision: int = 1
    # Whether some pools or queues were left out to fit.
    truncated: bool = False


DERIVED_TOPICS: dict[str, type[Struct]] = {
    "work-perf": WorkPerfRecord,
    "task-perf": TaskPerfRecord,
    "job-perf": JobPerf,
    "accounting": AttemptRecord,
    "counters": Counters,
    "windows": Window,
    "alerts": Alert,
    "rejected": Rejected,
}
