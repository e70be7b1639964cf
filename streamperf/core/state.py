"""What a partition knows of a job: its facts, and what was last derived from them.

These structs are stored as arrays in the changelog and the archive, so a field is known by its position, and `Row`
and `Parent` can gain none. Appending one to another struct is a new format too: older code would drop it unseen.
So raise STATE_VERSION and ARCHIVE_VERSION, and keep a sample.

The derived fields are also the record of what the counters were given, and are what a correction takes back. A new
one's default must therefore mean that nothing was counted. If the same facts now give other results, raise RULES.
"""

from msgspec import Struct

from streamperf.model import events as ev
from streamperf.model.structs import often_set

# The version of the join's rules. A job that was derived under an older one is derived again whole.
RULES = 2
# The most tasks and workunits of a narrow job.
NARROW = 40


class Life(Struct, array_like=True, frozen=True, gc=False):
    """When a job, task or workunit entered each state, and how it ended."""

    configured: float | None = None
    queued: float | None = None
    start: float | None = None
    end: float | None = None
    status: ev.Status | None = None


UNBORN = Life()


# From when until when. It has no end while it lasts.
Span = tuple[float, float | None]


class Hold(Struct, array_like=True, frozen=True, gc=False):
    """What an attempt holds from `start` to `end`, its pauses aside. GPUs are in thousandths."""

    start: float
    end: float | None
    cores: int
    pool: str | None
    queue: str | None = None
    gpus: int = 0
    pauses: tuple[Span, ...] = ()


class Retry(Struct, array_like=True, frozen=True, gc=False):
    """A workunit's wait after one attempt, and the start of the next."""

    queued: float
    start: float | None
    queue: str | None


class Backlog(Struct, array_like=True, frozen=True, gc=False):
    """The part of a ready task's `totalwork` that no event has named."""

    start: float
    end: float | None
    count: int
    queue: str | None


class Tally(Struct, array_like=True, gc=False):
    """What the end of a task or job with many parts would otherwise have to read them all for."""

    last_end: float
    failed: int
    canceled: int
    # Of a task: its lowest rank, and whether any workunit may have sizes.
    lowest: int = 0
    sized: bool = False


class Watch(Struct, array_like=True, gc=False):
    """When a task's running attempts are next looked at for alerts."""

    # In arrival time.
    due: float | None = None
    # The seconds after which one straggles, and how many workunits had ended when that was worked out.
    patience: float | None = None
    ended: int = 0


class Row(Struct, array_like=True, gc=False):
    """Something with a published record. `digest` is that record's, and 0 while none stands."""

    revision: int = 0
    digest: int = 0


class Beats(Struct, array_like=True, gc=False):
    """An attempt's `work.alive` times: the first, the latest few in order, and how many there were."""

    first: float
    recent: list[float]
    count: int


@often_set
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
    # In the order of their times.
    pauses: list[ev.WorkSuspend | ev.WorkResume] | None = None
    # Its deliver with the measurements of its steps added, where it has any.
    measured: ev.WorkDeliver | None = None
    # A checkout too long before the deliver to be believed. It counts again if the deliver is corrected.
    misdated: ev.WorkCheckout | None = None
    # The kinds of alert that it has raised.
    alerted: tuple[str, ...] = ()


@often_set
class Work(Row):
    queued: ev.WorkQueued | None = None
    done: ev.WorkDone | None = None
    # In the order of their numbers.
    attempts: list[Attempt] = []
    unattempted: Attempt | None = None
    life: Life = UNBORN
    overruled: list[ev.AnyJobEvent] | None = None
    # The queue of its first wait and its first run.
    queue: str | None = None
    retries: tuple[Retry, ...] = ()
    # Provisional attempts whose place another has taken.
    replaced: list[Attempt] | None = None
    # In the order of their times and steps.
    measures: list[ev.WorkMeasure] | None = None


class Parent(Row):
    """A task or a job, with a running summary of its parts, so that one part's news need not read the rest."""

    life: Life = UNBORN
    overruled: list[ev.AnyJobEvent] | None = None
    parts_ended: int = 0
    first_queued: float | None = None
    first_start: float | None = None


@often_set
class Task(Parent):
    ready: ev.TaskReady | None = None
    end: ev.TaskEnd | None = None
    # Whether `job.submit` lists it, and whether any other event names it.
    listed: bool = False
    named: bool = False
    works: dict[int, Work] = {}
    unnamed: Backlog | None = None
    tally: Tally | None = None
    watch: Watch | None = None


@often_set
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
    rules: int = 1
    # An event dated after this may belong to the next job with this id.
    horizon: float = 0.0
    # Whether any of its attempts has been sealed.
    billed: bool = False
    # Whether news of the job as a whole has yet to reach its unfinished parts (1), or all of them (2).
    stale: int = 0
    # Towards MAX_JOB_BYTES: its events, what each of its records repeats, and its attempts after the first.
    size: int = 0
    weight: int = 0
    retries: int = 0
    tally: Tally | None = None
    # For each earlier job with this id, the time up to which events are that job's.
    earlier: tuple[float, ...] = ()
    generation: int = 0
    # Its key in the changelog and the archive, once a later job has taken its id.
    alias: str = ""
    # The times of the `job.retract` events that its id has had.
    retractions: tuple[float, ...] = ()
    # By kind: how many alerts it has had since it was last quiet, and when the last one came.
    alerts: dict[str, tuple[int, float]] | None = None
    # Whether the first job with this id is one that release 05851cc forgot. Only its time in `earlier` is known.
    forgot_first: bool = False


# The workunits of one job that have news, by task and rank.
Touched = dict[str, dict[int, Work]]
