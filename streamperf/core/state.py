"""What a partition knows of a job: its facts, and what was last derived from them.

These structs are stored as arrays in the changelog and the archive. A new field goes last, with a default, and
never in `Row` or `Parent`, where it would shift the fields of their subclasses.
"""

from typing import NamedTuple

from msgspec import Struct

from streamperf.model import events as ev


class Life(NamedTuple):
    """When a job, task or workunit entered each state, and how it ended."""

    configured: float | None = None
    queued: float | None = None
    start: float | None = None
    end: float | None = None
    status: ev.Status | None = None


UNBORN = Life()


class Hold(Struct, array_like=True, frozen=True, gc=False):
    """The cores that an attempt holds."""

    start: float
    end: float | None
    cores: int
    pool: str | None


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
    checkout: ev.WorkCheckout | None = None
    deliver: ev.WorkDeliver | None = None
    requeue: ev.WorkRequeue | None = None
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
    queued: ev.WorkQueued | None = None
    done: ev.WorkDone | None = None
    # In the order of their numbers.
    attempts: list[Attempt] = []
    unattempted: Attempt | None = None
    life: Life = UNBORN
    overruled: list[ev.AnyJobEvent] | None = None


class Parent(Row):
    """A task or a job, with a running summary of its parts, so that one part's news need not read the rest."""

    life: Life = UNBORN
    overruled: list[ev.AnyJobEvent] | None = None
    parts_ended: int = 0
    first_queued: float | None = None
    first_start: float | None = None


class Task(Parent):
    ready: ev.TaskReady | None = None
    end: ev.TaskEnd | None = None
    # Whether `job.submit` lists it, and whether any other event names it.
    listed: bool = False
    named: bool = False
    works: dict[int, Work] = {}


class Job(Parent):
    id: str = ""
    submit: ev.JobSubmit | None = None
    release: ev.JobRelease | None = None
    end: ev.JobEnd | None = None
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
