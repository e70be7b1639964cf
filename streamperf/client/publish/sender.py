"""The queue between a publisher's callers and its sending thread, with the spool as the way out."""

import atexit
import logging
import os
import random
import sys
import threading
import time
import weakref
from typing import NamedTuple

from streamperf.client.publish.spool import Parcel, Spool
from streamperf.client.publish.transport import Refusals, Transport
from streamperf.settings import Settings

log = logging.getLogger(__name__)

LINGER_SECONDS = 0.05
MAX_BATCH_BYTES = 2_000_000
MAX_QUEUED_BYTES = 32_000_000
ROOM_SECONDS = 1.0
MAX_RETRY_SECONDS = 15.0
IDLE_SECONDS = 120.0
# How often a publisher that is running looks for what other processes have spooled.
SPOOL_LOOK_SECONDS = 60.0


class Totals(NamedTuple):
    """What became of the events that one publisher took in this process."""

    sent: int = 0
    spooled: int = 0
    dropped: int = 0


class Sender:
    """An event leaves the queue only when the broker has it, the spool has it, or it is counted as dropped.

    The thread starts with the first event, and ends on `close` or when it has long had nothing to do.
    """

    def __init__(self, settings: Settings, patience: float) -> None:
        self._settings = settings
        self._patience = patience
        self._reset()
        _senders.add(self)

    def _reset(self) -> None:
        self.totals = Totals()
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._spool = Spool(self._settings)
        self._thread: threading.Thread | None = None
        self._queue: list[Parcel] = []
        self._queued_bytes = 0
        # Events are numbered as they come. Those below `_settled` have left the queue.
        self._settled = 0
        self._awaited = 0
        self._answered_at = 0.0
        self._retry_at = 0.0
        self._failures = 0
        self._diverted = False
        self._closing = False
        self._reported_dropped = 0
        self._reported_refusals: set[str] = set()

    def add(self, parcel: Parcel) -> None:
        with self._lock:
            self._queue.append(parcel)
            self._queued_bytes += len(parcel[2])
            if len(self._queue) == 1 or self._closing:
                self._wake()
            elif self._queued_bytes > MAX_QUEUED_BYTES:
                self._make_room()

    def _make_room(self) -> None:
        """A caller in a tight loop starves the sending thread, so it yields before it blames the broker."""
        patience = 0 if self._failures else ROOM_SECONDS
        if not self._changed.wait_for(lambda: self._queued_bytes <= MAX_QUEUED_BYTES, patience):
            self._divert("the broker is not keeping up.")

    def flush(self, timeout: float | None = None) -> bool:
        """Empty the queue. Return whether the broker took every event since the last flush."""
        with self._lock:
            if self._failures:
                self._divert(None)
            else:
                self._await_queue(timeout)
            diverted, self._diverted = self._diverted, False
            return not diverted

    def close(self) -> None:
        with self._lock:
            if self._closing and not self._queue:
                return
            # One more try, however recently the last one failed.
            self._closing, self._retry_at = True, 0.0
            thread = self._thread
            deadline = self._await_queue(None)
        if thread is not None:
            thread.join(max(0.0, deadline - time.monotonic()))
        if self.totals.dropped > self._reported_dropped:
            self._report_dropped()

    def _await_queue(self, timeout: float | None) -> float:
        """Wait for as long as the broker keeps answering, and spool what is left. Return the last deadline."""
        patience = self._patience if timeout is None else timeout
        target = self._awaited = self._settled + len(self._queue)
        self._changed.notify_all()
        deadline = time.monotonic() + patience
        try:
            while self._settled < target and self._changed.wait(deadline - time.monotonic()):
                deadline = max(deadline, self._answered_at + patience)
        finally:
            if self._settled < target:
                self._divert(f"Kafka at {self._settings.broker} did not answer within {patience:g} s.")
        return deadline

    def _wake(self) -> None:
        if _process.exiting:
            self._divert("the program is exiting.")
            return
        self._closing = False
        self._changed.notify_all()
        if self._thread is None:
            _process.flush_at_exit()
            self._thread = threading.Thread(target=self._run, name="streamperf-publisher", daemon=True)
            try:
                self._thread.start()
            except RuntimeError as error:
                self._thread = None
                self._divert(f"{error}.")

    def _run(self) -> None:
        transport = Transport(self._settings)
        backlog, looked_at = True, time.monotonic()
        while work := self._next_batch(backlog):
            batch, until = work
            try:
                if batch:
                    backlog |= self._succeeded(until, transport.send(batch))
            except Exception as error:
                backlog = self._failed(error)
                continue
            if time.monotonic() > looked_at + SPOOL_LOOK_SECONDS:
                self._spool.held.clear()
                backlog = True
            if backlog:
                backlog = self._send_spooled(transport, broker_answers=bool(batch))
                looked_at = time.monotonic()
        transport.close()

    def _send_spooled(self, transport: Transport, broker_answers: bool) -> bool:
        """Send some of the spool, and say whether to come back for more."""
        try:
            claim, refusals = transport.send_claim(self._spool)
        except Exception as error:
            if not broker_answers:
                return self._failed(error)
            # Trouble with older events must not send new ones to the spool as well.
            log.warning("streamperf: events stay in %s: %s", self._spool.folder, error)
            return False
        return self._succeeded(0, refusals) or bool(claim.segments)

    def _next_batch(self, backlog: bool) -> tuple[list[Parcel], int] | None:
        """The next events to send, and the number of the one after them. None ends the thread."""
        with self._lock:
            while not self._closing and (pause := self._retry_at - time.monotonic()) > 0:
                self._divert(None)
                self._changed.wait_for(lambda: self._closing, min(pause, 0.25))
            if not backlog:
                self._changed.wait_for(lambda: self._queue or self._closing, IDLE_SECONDS)
                if not self._queue and (self._closing or not self._failures):
                    self._thread = None
                    return None
            if self._queue and self._queued_bytes < MAX_BATCH_BYTES:
                self._changed.wait_for(lambda: self._awaited > self._settled, LINGER_SECONDS)
            size = count = 0
            for _, _, event in self._queue:
                if size >= MAX_BATCH_BYTES:
                    break
                size += len(event)
                count += 1
            return self._queue[:count], self._settled + count

    def _succeeded(self, until: int, refusals: Refusals) -> bool:
        """Let go of the events numbered below `until`, and say whether an outage just ended."""
        with self._lock:
            recovered = self._failures > 0
            self._failures, self._answered_at = 0, time.monotonic()
            # A flush that gave up may have spooled them meanwhile. They are then sent twice, which is harmless.
            count = max(0, until - self._settled)
            refused = [parcel for parcel in self._queue[:count] if parcel in refusals] if refusals else []
            self.totals = self.totals._replace(sent=self.totals.sent + count - len(refused))
            for reason in set(refusals.values()) - self._reported_refusals:
                self._reported_refusals.add(reason)
                self._report_spooled(reason)
            if refused:
                self._keep(refused)
            self._remove(count)
            return recovered

    def _failed(self, error: Exception) -> bool:
        """Spool the queue, and say whether to try again."""
        log.debug("sending failed", exc_info=error)
        with self._lock:
            self._divert(str(error) or repr(error))
            self._failures += 1
            # Jitter keeps a whole cluster from coming back in the same instant.
            pause = min(MAX_RETRY_SECONDS, 0.5 * 2 ** min(self._failures, 10)) * _jitter.uniform(0.5, 1)
            self._retry_at = time.monotonic() + pause
            return not self._closing

    def _divert(self, reason: str | None) -> None:
        """Move the whole queue to the spool. The first reason of an outage is logged."""
        if not (parcels := self._queue[:]):
            return
        if reason and not self._failures:
            self._failures = 1
            self._report_spooled(reason)
        self._keep(parcels)
        self._remove(len(parcels))

    def _keep(self, parcels: list[Parcel]) -> None:
        kept = self._spool.keep(parcels)
        sent, spooled, dropped = self.totals
        self.totals = Totals(sent, spooled + kept, dropped + len(parcels) - kept)
        self._diverted = True
        if self.totals.dropped > 2 * self._reported_dropped:
            self._report_dropped()

    def _remove(self, count: int) -> None:
        self._queued_bytes -= sum(len(event) for _, _, event in self._queue[:count])
        del self._queue[:count]
        self._settled += count
        self._changed.notify_all()

    def _report_spooled(self, reason: str) -> None:
        log.warning(
            "streamperf: %s Events wait in %s for the next client or `streamperf flush`.",
            reason,
            self._spool.folder,
        )

    def _report_dropped(self) -> None:
        self._reported_dropped = self.totals.dropped
        log.warning(
            "streamperf: %d events dropped, because the spool in %s is full or cannot be written. "
            "See the settings `spool_limit` and `spool_dir`.",
            self.totals.dropped,
            self._spool.folder,
        )


class _Process:
    """What all senders do when this process ends or forks."""

    def __init__(self) -> None:
        self.exiting = False
        self.forked = False
        self._finalized = False

    def flush_at_exit(self) -> None:
        # A child of multiprocessing skips atexit, but runs that module's own finalizers.
        if not self._finalized and (util := sys.modules.get("multiprocessing.util")):
            self._finalized = True
            util.Finalize(None, self.exit, exitpriority=0)

    def exit(self) -> None:
        self.exiting = True
        for sender in list(_senders):
            sender.close()

    def start_afresh(self) -> None:
        """The parent still sends what it had queued, and its threads and locks mean nothing here."""
        self.exiting, self.forked, self._finalized = False, True, False
        for sender in _senders:
            sender._reset()


def may_end_abruptly() -> bool:
    """Whether this is a child process of the kind that pools end without running any exit handler."""
    multiprocessing = sys.modules.get("multiprocessing")
    return _process.forked or bool(multiprocessing and multiprocessing.parent_process())


# Not the shared generator: a program that seeds it expects the same numbers with or without a broker.
_jitter = random.SystemRandom()
_senders: weakref.WeakSet[Sender] = weakref.WeakSet()
_process = _Process()
atexit.register(_process.exit)
os.register_at_fork(after_in_child=_process.start_afresh)
