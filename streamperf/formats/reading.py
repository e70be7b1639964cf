"""What every reader takes and gives.

A format is a module with two functions:

    recognise(head: Sequence[str]) -> bool
    read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]

Lines come without their ending and are numbered from 1. Bytes that are not UTF-8 arrive as U+FFFD.
A followed file never ends, so a reader yields each row as early as it can.
Whatever a reader assumes or drops it counts, with `options.count`. Each job gets the attr `source`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, NamedTuple, Protocol

from streamperf.errors import StreamperfError
from streamperf.formats.tally import Tally
from streamperf.model.events import Event, WorkCheckout

# A line of nothing else is an empty row, as a spreadsheet saves it.
FILLER = ' \t,;|"'


# Given a source and the ids that a job may have, it gives the checkouts that the books hold of those and others.
Recall = Callable[[str, Collection[str]], Iterable[WorkCheckout]]


class Row(NamedTuple):
    """The events that one row stands for. They are published together, or not at all.

    `line` is 0 for events that no single row stands for, such as those of a header.
    """

    line: int
    events: Sequence[Event]


class CheckedRow(Row):
    """A row whose reader vouches that checking would neither refuse nor change its events."""

    __slots__ = ()


class Problem(NamedTuple):
    """A row that cannot be read: where, why, and its text."""

    line: int
    reason: str
    text: str = ""
    over_limit: bool = False


class UnreadableFile(StreamperfError):
    """A file that is refused whole. The importer puts the file's name before the message."""


@dataclass(frozen=True)
class ReadOptions:
    source: str | None = None
    timezone: tzinfo | None = None
    columns: Sequence[str] | None = None
    path: str = "-"
    # Tells the user something once, such as which zone was assumed.
    note: Callable[[str], None] = lambda message: None
    # Whether the next line may be hours away, so that a finished row must not wait for it.
    following: bool = False
    tally: Tally = field(default_factory=Tally)
    # Shared by the files of one import or one followed folder, for what carries over from file to file.
    memory: dict[str, Any] = field(default_factory=dict)
    # Stored with a followed file's bookmark, for what the reader needs even if the file's head is cut off.
    kept: dict[str, str] = field(default_factory=dict)
    # For a format whose rows do not name their job.
    recall: Recall | None = None

    def count(self, what: str, line: int = 0, noun: str = "row", amount: int = 1) -> None:
        """Count something that was assumed or dropped. The user reads `3 rows (first on line 7): WHAT`."""
        self.tally.add(what, line, noun, amount)


class Format(Protocol):
    def recognise(self, head: Sequence[str], /) -> bool: ...

    def read(self, lines: Iterable[str], options: ReadOptions, /) -> Iterator[Row | Problem]: ...
