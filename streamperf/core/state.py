"""What a partition knows of a job: its facts, and what was last derived from them.

These structs are stored as arrays in the changelog and the archive. A new field goes last, with a default.
"""

from msgspec import Struct

from streamperf.model.events import (
    AnyJobEvent,
    JobEnd,
    JobRelease,
    JobSubmit,
    Status,
    TaskEnd,
    TaskReady,
    WorkCheckout,
    WorkDeliver,
    WorkDone,
    WorkQueued,
    WorkRequeue,
)

# When something began to be configured, was queued, started and ended, and how it ended.
Life = tuple[float | None, float | None, float | None, float | None, Status | None]
UNBORN: Life = (None, None, None, None, None)

# The cores that an attempt holds: from when, until when, how many, and in which pool.
Hold = tuple[float, float | None, int, str | None]


class Row(Struct, array_like=True, gc=False):
    """Something with a published record. `digest` is that record's, and 0 while none stands."""

    revision: int = 0
    digest: int = 0


class Beats(Struct, array_like=True, gc=False):
    """An attempt's `work.alive` times: the first, the latest few in order, and how many there were."""

    first: float
    recent: list[float]
    count: int


class Attempt(Row):
    # None stands for the absence of attempts in a workunit that ended, which has a record too.
    number: int | None = None
    checkout: WorkCheckout | None = None
    deliver: WorkDeliver | None = None
    requeue: WorkRequeue | None = None
    beats: Beats | None = None
    # When it was delivered or lost.
    end: float | None = None
    hold: Hold | None = None
    # Whether it missed three heartbeats, and when it will have, on the partition's clock.
    silent: bool = False
    silent_at: float | None = None
    # Since when it has been waiting to be sealed, on the partition's clock.
    unsealed_since: float | None = None
    # Whether a sign of life has arrived on time, so that later ones are news however long they were held up.
    live: bool = False


class Work(Row):
    queued: WorkQueued | None = None
    done: WorkDone | None = None
    # In the order of their numbers.
    attempts: list[Attempt] = []
    unattempted: Attempt | None = None
    life: Life = UNBORN
    overruled: list[AnyJobEvent] | None = None


class Parent(Row):
    """A task or a job, with a running summary of its parts, so that one part's news need not read the rest."""

    life: Life = UNBORN
    overruled: list[AnyJobEvent] | None = None
    parts_ended: int = 0
    first_queued: float | None = None
    first_start: float | None = None


class Task(Parent):
    ready: TaskReady | None = None
    end: TaskEnd | None = None
    # Whether `job.submit` lists it, and whether any other event names it.
    listed: bool = False
    named: bool = False
    works: dict[int, Work] = {}


class Job(Parent):
    id: str = ""
    submit: JobSubmit | None = None
    release: JobRelease | None = None
    end: JobEnd | None = None
    tasks: dict[str, Task] = {}
    workunits: int = 0
    # How many identities its events have.
    events: int = 0
    # The last news, on the partition's clock.
    heard_at: float = 0.0
    # Its line in `perf.jsonl`, once it has been sealed.
    line: Row | None = None
    # Whether the archive has it as it is now.
    sealed: bool = False
    # The last revision of each task that only an overruled submit listed, in case it comes back.
    dropped: dict[str, int] | None = None
    # The task of the workunit that was named first.
    first_task: str = ""


# The workunits of one job that have news, by task and rank.
Touched = dict[str, dict[int, Work]]
