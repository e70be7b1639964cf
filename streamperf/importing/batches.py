"""Handing batches from the threads that read files, and may block, to the one that publishes."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from streamperf.importing.bookmarks import Bookmark
from streamperf.importing.streams import POLL_SECONDS
from streamperf.model.events import Event
from streamperf.model.records import Rejected

BATCH_EVENTS = 4000
BATCH_REJECTED = 200
LINGER_SECONDS = 0.1
_BATCH_SECONDS = 0.5


@dataclass
class Batch:
    events: list[Event] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    rows: int = 0
    bytes_read: int = 0
    # By followed file: where to start next time, once this batch has been published.
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)


class _Stopped(BaseException):
    """Unwinds a reading thread that nobody listens to any more."""


class Outlet:
    """One reading thread's end: it fills `batch`, and says when that may go."""

    def __init__(self, handoff: "Handoff") -> None:
        self.batch = Batch()
        # Adds what only the end of a batch can tell.
        self.before_sending: Callable[[Batch], None] = lambda batch: None
        self._handoff = handoff
        self._sent_at = 0.0

    def send_if_full(self) -> None:
        full = len(self.batch.events) >= BATCH_EVENTS or len(self.batch.rejected) >= BATCH_REJECTED
        if full or time.monotonic() - self._sent_at > _BATCH_SECONDS:
            self.send()

    def before_waiting(self) -> None:
        if time.monotonic() - self._sent_at >= LINGER_SECONDS:
            self.send()

    def send(self) -> None:
        batch, self.batch = self.batch, Batch()
        self.before_sending(batch)
        self._handoff.put(batch)
        self._sent_at = time.monotonic()


class Handoff:
    """Holds so few batches that a slow broker slows the reading."""

    def __init__(self) -> None:
        self._queue: queue.Queue[Batch | Exception | None] = queue.Queue(maxsize=1)
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    def put(self, item: Batch | Exception | None) -> None:
        while not self._stopped:
            try:
                return self._queue.put(item, timeout=POLL_SECONDS)
            except queue.Full:
                continue
        raise _Stopped

    def run(self, readers: Sequence[Callable[[Outlet], None]]) -> Iterator[Batch]:
        """What the readers send, each from its own thread, and an empty batch whenever they are quiet."""
        for reader in readers:
            threading.Thread(target=self._read, args=(reader,), name="import", daemon=True).start()
        running = len(readers)
        try:
            while running and not self._stopped:
                try:
                    item = self._queue.get(timeout=_BATCH_SECONDS)
                except queue.Empty:
                    item = Batch()
                if isinstance(item, Exception):
                    raise item
                if item is None:
                    running -= 1
                else:
                    yield item
        finally:
            self.stop()

    def _read(self, reader: Callable[[Outlet], None]) -> None:
        outlet = Outlet(self)
        try:
            try:
                reader(outlet)
                outlet.send()
            except Exception as error:
                self.put(error)
            else:
                self.put(None)
        except _Stopped:
            pass
