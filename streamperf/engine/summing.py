"""The roll-up: the partitions' shares in, the `counters` and `windows` topics out."""

import logging
import time
from collections import deque
from collections.abc import Mapping

from streamperf.core.rollup import ROLLUP_VERSION, Rollup, Shares
from streamperf.engine.batch import Batch, LogEnd
from streamperf.engine.shard import Shard
from streamperf.model.codec import ENCODERS, decode_record, encode_msgpack
from streamperf.model.records import Window

log = logging.getLogger(__name__)

ROLLUP_KEY = encode_msgpack(("rollup",))
PRESENT_INTERVAL = 1.0
CHANGED_INTERVAL = 0.1
RATE_SPAN = 5.0
# Shares are replayed after a crash, so they need committing only to keep that short.
COMMIT_INTERVAL = 5.0


class SumShard(Shard):
    inputs = ("partials",)
    changelog_name = "rollup"

    def _restore(self, entries: Mapping[bytes, bytes]) -> None:
        stored = entries.get(ROLLUP_KEY)
        self._rollup = decode_record(stored, Rollup, ROLLUP_VERSION) if stored else Rollup()
        self.offsets["partials"] = self._rollup.offset
        self._encode = ENCODERS[self._settings.encoding]
        self._event_counts: deque[tuple[float, int]] = deque()
        self._published_at = self._committed_at = 0.0
        self._unpublished = self._uncommitted = False

    async def ingest(self, name: str, batch: Batch) -> None:
        for record in batch.records:
            for share in decode_record(record.value, Shares, ROLLUP_VERSION).shares:
                if share.deltas:
                    self._unpublished = self._uncommitted = True
                self._rollup.add(share)
        self.offsets[name] = batch.end

    def skip_expired(self, name: str, offset: int) -> None:
        log.warning(
            "retention deleted unread records of %s: the live counters may be off", self._settings.topic(name)
        )
        self.offsets[name] = offset

    async def tick(self, ends: Mapping[str, LogEnd]) -> None:
        now, as_of = time.time(), self._rollup.as_of(self._resources.partitions)
        if not as_of:
            return
        if (
            abs(now - self._published_at)
            >= (CHANGED_INTERVAL if self._unpublished else PRESENT_INTERVAL) - 0.05
        ):
            self._published_at, self._unpublished = now, False
            present = self._rollup.present(now, self._resources.partitions, self._rate(now))
            await self._resources.producer.send_and_wait(
                self._settings.topic("counters"), self._encode(present)
            )
        windows = self._rollup.close_windows(as_of - self._settings.grace)
        if windows or (self._uncommitted and abs(now - self._committed_at) >= COMMIT_INTERVAL):
            await self._commit(windows)

    async def flush(self) -> None:
        if self._uncommitted:
            await self._commit([])

    def _rate(self, now: float) -> float:
        self._event_counts.append((now, self._rollup.events()))
        while self._event_counts[0][0] < now - RATE_SPAN:
            self._event_counts.popleft()
        (since, before), (_, events) = self._event_counts[0], self._event_counts[-1]
        return (events - before) / (now - since) if now > since else 0.0

    async def _commit(self, windows: list[Window]) -> None:
        self._committed_at, self._uncommitted = time.time(), False
        self._rollup.offset = self.offsets["partials"]
        async with self.writer.transaction(self._input_offsets()):
            await self.writer.write("windows", 0, ((b"%d" % w.start, self._encode(w)) for w in windows))
            await self._write_state({ROLLUP_KEY: encode_msgpack(self._rollup)})
