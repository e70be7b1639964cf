"""The journal: what one checkpoint of one partition tells the sink."""

from typing import NamedTuple

from msgspec import Struct

from streamperf.model.counters import DeltaRow
from streamperf.model.records import Rejected

JOURNAL_VERSION = 2


class AttemptKey(NamedTuple):
    job: str
    task: str
    rank: int
    attempt: int | None
    generation: int = 0


class JournalEntry(Struct, kw_only=True):
    """Each key appears at most once in an entry. `jobs` and `attempts` are encoded as on the derived topics.

    `retracted` takes effect first, then `withdrawn`, then the records. A record of revision 1 is new.
    """

    v: int = JOURNAL_VERSION
    # A whole JobPerf for each job that was sealed for the first time, or again with a change.
    jobs: list[bytes] = []
    # An AttemptRecord for each such attempt, and for each such workunit that ended without one.
    attempts: list[bytes] = []
    # Sealed records that no longer hold: a silent attempt spoke again, or a workunit ran after all.
    withdrawn: list[AttemptKey] = []
    rejected: list[Rejected] = []
    deltas: list[DeltaRow] = []
    # Jobs whose records all go, of every generation.
    retracted: list[str] = []
    # A random number, and that of the partition's entry before it: 0 before the first, and -1 if unknown.
    # A reader that finds the chain broken has read entries that Kafka no longer has.
    mark: int = -1
    follows: int = -1

    def __bool__(self) -> bool:
        return any((self.jobs, self.attempts, self.withdrawn, self.rejected, self.deltas, self.retracted))
