"""A worker's row on the topic `workers`, and the broker's time, which writing it reveals."""

import logging
import os
import socket
import time
import uuid
from collections.abc import Iterable

from aiokafka import AIOKafkaProducer

from streamperf.model.codec import encode_msgpack
from streamperf.settings import DAY, Settings
from streamperf.state.audit import DamagedBooks
from streamperf.state.notes import WorkerNote

log = logging.getLogger(__name__)

# It outlasts the worker's replacing its own process, which is no death.
_ID = "_STREAMPERF_WORKER_ID"
NOTE_INTERVAL = 30.0
# A clock that agrees with the broker's this closely is better than one set by a round trip.
TOLERANCE = 1.0
# A stored time that is further ahead than this was written by a wrong clock.
FUTURE = 60.0


class Presence:
    """Call `announce` before anything else. Nothing in the state depends on this machine's clock."""

    def __init__(self, settings: Settings, producer: AIOKafkaProducer) -> None:
        self._topic = settings.topic("workers")
        self._settings = settings
        self._producer = producer
        identity = os.environ.setdefault(_ID, uuid.uuid4().hex)
        self.note = WorkerNote(id=identity, name=f"{socket.gethostname()}:{os.getpid()}")
        # What turns monotonic time into this machine's, as of the last note, and into the broker's.
        self._to_local = self._to_broker = time.time() - time.monotonic()

    def now(self) -> float:
        """The broker's time."""
        return time.monotonic() + self._to_broker

    def at(self, local: float) -> float:
        """The broker's time at a past reading of this machine's clock."""
        return self.now() - max(0.0, time.time() - local)

    def note_ready(self) -> None:
        if self.note.ready_at is None:
            self.note.ready_at, self.note.time = self.now(), 0.0

    def is_due(self) -> bool:
        jumped = abs(time.time() - time.monotonic() - self._to_local) > TOLERANCE
        return jumped or self.now() - self.note.time > NOTE_INTERVAL

    async def announce(self) -> None:
        """Write the note, and set the time by the broker's stamp on it."""
        self.note.time, sent = self.now(), time.time()
        receipt = await self._producer.send_and_wait(self._topic, encode_msgpack(self.note), self.note.key())
        stamp, answered = receipt.timestamp / 1000, time.time()
        skew = 0.0 if sent - TOLERANCE <= stamp <= answered + TOLERANCE else answered - stamp
        self._to_local = time.time() - time.monotonic()
        self._to_broker = self._to_local - skew
        former, self.note.skew = self.note.skew, skew
        if abs(skew - former) > 10 * TOLERANCE:
            log.warning("this machine's clock is %+.0f s from the broker's, so the broker's is used", skew)
            await self.announce()

    async def send(self, name: str, value: bytes) -> None:
        """One record outside any transaction, stamped with the broker's time."""
        await self._producer.send_and_wait(
            self._settings.topic(name), value, timestamp_ms=int(self.now() * 1000)
        )

    async def sign_off(self, failure: BaseException | None) -> None:
        self.note.stopped, self.note.damaged = True, isinstance(failure, DamagedBooks)
        self.note.error = (str(failure) or repr(failure))[:2000] if failure else ""
        await self.announce()

    async def forget(self, notes: Iterable[WorkerNote]) -> None:
        """Delete the notes of workers that are long gone."""
        for note in notes:
            if note.time < self.now() - DAY:
                await self._producer.send_and_wait(self._topic, None, note.key())
