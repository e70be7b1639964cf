"""What a collector asks of a scheduler.

A scheduler says how things stand and what its records hold. Working out what changed, what vanished and what to
publish is shared. Its methods are called from one thread at a time, may block, and raise SchedulerError rather
than give a partial answer. What a collector has to conclude by itself has versions below RECORDED, so the
delivers, requeues and dones of a scheduler's records must have that version or a higher one.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Struct

from streamperf.errors import StreamperfError
from streamperf.model.events import Event, JobSubmit, NodeState, WorkCheckout

RECORDED = 2**32

# Whatever a scheduler keeps of one line of its queue.
QueueRow = TypeVar("QueueRow", bound=Hashable)


class SchedulerError(StreamperfError):
    """A command failed, hung or printed something else than expected."""


class Unit(NamedTuple):
    """One workunit of a job."""

    task: str = "0"
    rank: int = 0


# Most jobs have no other, and share this one.
ONLY_UNIT = Unit()


class Node(NamedTuple):
    state: NodeState
    cores: int
    gpus: int = 0
    reachable: bool = True


class Listing(Struct, kw_only=True):
    """One job as the queue shows it."""

    # None if the queue does not tell. The lowest 28 bits of its version are set for it, so that news wins.
    submit: JobSubmit | None = None
    # Since when each pending workunit has been queued. Why it waits is the submit's attr `reason`.
    waiting: dict[Unit, float] = {}
    # With a version below that of the scheduler's records. Suspended workunits are among them.
    running: dict[Unit, WorkCheckout] = {}
    # When each suspension began, or None for just now.
    suspended: dict[Unit, float | None] = {}
    # When a workunit that was suspended went on, if that is known.
    resumed: dict[Unit, float] = {}
    # What the queue says of workunits that have ended. No events: it is ending, and the outcome is not known yet.
    ended: dict[Unit, Sequence[Event]] = {}


class Found(NamedTuple):
    """What the records say of workunits that left the queue."""

    events: Sequence[Event] = ()
    # The jobs that the records still have as pending or running.
    unfinished: Collection[str] = ()
    # The jobs that may only be hidden from this user. They are left as they are.
    hidden: Collection[str] = ()
    # What left the queue after this may have a record that is not written yet.
    whole_until: float = float("inf")


class Scheduler(Protocol[QueueRow]):
    # What the ids of its jobs start with, before a colon.
    source: str
    # What it calls itself, or "". Two that differ must not share a source.
    cluster: str
    # For how many seconds a record is waited for, before an attempt that left the queue is given up as lost.
    patience: float

    @property
    def notes(self) -> list[str]:
        """What the operator should know, though collecting goes on."""

    def now(self) -> float:
        """The present by the scheduler's clock. It is asked first in each poll."""

    def nodes(self) -> Mapping[str, Node]:
        """Every node, by its host name."""

    def weights(self) -> Mapping[str, float]:
        """Every pool's weight. Asked once a minute at most."""

    def queue(self) -> Mapping[str, Sequence[QueueRow]]:
        """The rows of every listed job, by the job's id. They should be equal while nothing happens to it."""

    def describe(self, job: str, rows: Sequence[QueueRow]) -> Listing:
        """Asked only for the jobs whose rows changed."""

    def records(self, start: float, end: float) -> Iterable[Sequence[Event]]:
        """The events of the runs that ended between these times, in batches of whole runs.

        It is asked at every poll, and for each piece of a backfill. Each start is the end before it, unless that
        call failed. So it must also give what was recorded late, and should not give a run twice.
        """

    def look_up(self, missing: Mapping[str, Collection[Unit]]) -> Found:
        """A last look for workunits that are open, not listed, and were not among the records."""
