"""What each sink says about itself on the topic `sinks`, keyed by its folder's id."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from streamperf.sink.database import Gap
from streamperf.sink.slices import WHOLE, Slice, absent

PROGRESS_VERSION: Literal[1] = 1
REPORT_INTERVAL = 1.0
# Long enough for a large commit on a slow disk, and for clocks that disagree a little.
SILENT_AFTER = 15.0


class Problem(Struct, frozen=True):
    """Why a folder's books or files are not right, and how to mend them."""

    code: str
    message: str
    advice: str


class SinkProgress(Struct, kw_only=True):
    v: Literal[1]
    id: str
    host: str
    folder: str
    time: float
    stopped: bool
    # The journal before these offsets is in the files, by partition.
    offsets: dict[int, int]
    gaps: list[Gap]
    # What the files have had: sealed jobs, and rejects by kind, importers' included.
    jobs: int
    rejected: dict[str, int]
    # By file, the lines that a later revision would write differently, or not at all.
    corrected_lines: dict[str, int]
    # Why the sink cannot go on, or why it stopped.
    error: str
    problems: list[Problem] = []
    slice: Slice = WHOLE

    def live(self, now: float) -> bool:
        return not self.stopped and now - self.time < SILENT_AFTER


def teams(sinks: Iterable[SinkProgress]) -> list[list[SinkProgress]]:
    """The sinks that between them have every partition once. One that does not split them is a team alone."""
    found: defaultdict[object, dict[Slice, SinkProgress]] = defaultdict(dict)
    for sink in sinks:
        found[sink.id if sink.slice == WHOLE else sink.slice.of].setdefault(sink.slice, sink)
    return [list(team.values()) for team in found.values() if not absent(team)]
