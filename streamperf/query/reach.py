"""How far a sink's folder has come, told by comparing its offsets with the journal's ends."""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from streamperf.errors import StreamperfError
from streamperf.query.counters import LatestCounters
from streamperf.query.feed import Feed
from streamperf.sink.database import FolderState
from streamperf.sink.reader import FolderReader
from streamperf.units import moment

# A sink that is no further behind than this is only committing.
BEHIND_AFTER = 10.0
SINK_BEHIND = (
    "The sink is stopped or behind, so the books lack the latest work. `streamperf status` says more."
)
_MARK_SECONDS = 1.0
_MARKS = 600


class Reach(Struct):
    """The books hold all that happened before `time`. `behind` says that the sink has stopped, or lags."""

    time: float | None
    behind: bool = False
    message: str = ""


class JournalMark(NamedTuple):
    """All that happened before `as_of` lies before these offsets of the journal with this id."""

    as_of: float
    topic_id: str
    ends: Mapping[int, int]

    def is_of(self, state: FolderState) -> bool:
        return state.origin is not None and state.origin.topic_id == self.topic_id

    def is_in(self, state: FolderState) -> bool:
        return self.is_of(state) and all(state.offsets.get(at, 0) >= end for at, end in self.ends.items())


class JournalMarks:
    def __init__(self, counters: LatestCounters) -> None:
        self._counters = counters
        self._marks: deque[JournalMark] = deque(maxlen=_MARKS)
        # The latest that the folder is known to have reached.
        self._reached: JournalMark | None = None

    async def take(self, feed: Feed) -> JournalMark:
        as_of = self._counters.record.as_of if self._counters.record else 0.0
        return JournalMark(as_of, await feed.topic_id(), await feed.ends())

    async def read(self, feed: Feed) -> None:
        while True:
            if (mark := await self.take(feed)).as_of:
                self._marks.append(mark)
            await asyncio.sleep(_MARK_SECONDS)

    def fail(self, error: StreamperfError) -> None:
        self._marks.clear()

    def reach(self, folder: FolderReader) -> Reach:
        """Without Kafka, the books end with their last change."""
        state, marks, extent = folder.state, self._marks.copy(), folder.extent()
        last_change = extent[1] + 60 if extent else None
        if not marks or not marks[-1].is_of(state):
            return Reach(last_change)
        known = (*reversed(marks), self._reached)
        self._reached = reached = next((mark for mark in known if mark and mark.is_in(state)), None)
        # Before the first mark, nothing says for how long the sink has had work to do.
        if marks[-1].as_of - (reached or marks[0]).as_of <= BEHIND_AFTER:
            return Reach(max(reached.as_of, last_change or 0) if reached else last_change)
        time = reached.as_of if reached else last_change and min(last_change - 60, marks[0].as_of)
        ending = "" if time is None else f" They end at {moment(time, '%Y-%m-%d %H:%M:%S %Z')}."
        return Reach(time, True, SINK_BEHIND + ending)
