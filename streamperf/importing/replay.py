"""Releasing a trace's events at the pace at which they happened."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator

from streamperf.importing.streams import POLL_SECONDS
from streamperf.model.events import Event, JobEvent

# A row tells of its job's whole life, so events are sorted. This many wait at once, for each file.
LOOKAHEAD_EVENTS = 100_000


def in_time_order(events: Iterable[Event]) -> Iterator[Event]:
    """Sorted, but for an event that comes more than the lookahead late. Ties keep their order."""
    waiting: list[tuple[float, int, Event]] = []
    for entry in ((event.time, index, event) for index, event in enumerate(events)):
        if len(waiting) < LOOKAHEAD_EVENTS:
            heapq.heappush(waiting, entry)
        else:
            yield heapq.heappushpop(waiting, entry)[2]
    yield from (event for _, _, event in sorted(waiting))


def replay(
    files: Iterable[Iterable[Event]],
    speed: float,
    before_waiting: Callable[[], None],
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[Event]:
    """Each event when its turn comes, unchanged. The first job starts the clock."""
    origin: tuple[float, float] | None = None
    for event in heapq.merge(*map(in_time_order, files), key=lambda event: event.time):
        if origin is None and isinstance(event, JobEvent):
            origin = clock(), event.time
        while origin and (wait := origin[0] + (event.time - origin[1]) / speed - clock()) > 0:
            before_waiting()
            sleep(min(wait, POLL_SECONDS))
        yield event
