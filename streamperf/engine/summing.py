"""The roll-up: the partitions' shares in, the `counters` and `windows` topics out."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping

from streamperf.core.rollup import ROLLUP_VERSION, UNCOUNTED, Rollup, Share, Shares
from streamperf.engine.adoption import resume
from streamperf.engine.batch import Batch, LogEnd
from streamperf.engine.presence import FUTURE
from streamperf.engine.recounting import recount
from streamperf.engine.shard import Shard
from streamperf.model.codec import ENCODERS, decode_record, encode_msgpack
from streamperf.model.records import Window
from streamperf.state.notes import PartitionNote

log = logging.getLogger(__name__)

ROLLUP_KEY = encode_msgpack(("rollup",))
PRESENT_INTERVAL = 1.0
CHANGED_INTERVAL = 0.1
# A record so large that repeating it would take more bytes a second than this is repeated less often.
IDLE_BYTES = 20_000
LONGEST_INTERVAL = 5.0
RATE_SPAN = 5.0
# Shares are replayed after a crash, so they need committing only to keep that short.
COMMIT_INTERVAL = 5.0


class SumShard(Shard):
    inputs = ("partials",)
    changelog_name = "rollup"
    # While the books are counted anew, shares wait and nothing is published.
    _recounting: asyncio.Task[Rollup] | None = None

    async def _restore(self, entries: Mapping[bytes, bytes]) -> None:
        stored = entries.get(ROLLUP_KEY)
        self._rollup = rollup = decode_record(stored, Rollup, ROLLUP_VERSION) if stored else Rollup()
        self._encode = ENCODERS[self._settings.encoding]
        self._event_counts: deque[tuple[float, int]] = deque()
        self._waiting: list[Share] = []
        self._published_at = self._committed_at = 0.0
        self._idle_interval = PRESENT_INTERVAL
        self._unpublished = self._uncommitted = False
        self.offsets["partials"], fate = resume(self.extents["partials"], rollup.offset, rollup.topic_id)
        if fate:
            self._notice_missed_shares()
        if rollup.closed > self._resources.presence.now() + FUTURE:
            self._rollup = Rollup()
            self._recount("a wrong clock has closed windows that are still to come")
        for share in rollup.shares.values():
            self._mend_time(share)

    async def ingest(self, name: str, batch: Batch) -> None:
        for record in batch.records:
            for share in decode_record(record.value, Shares, ROLLUP_VERSION).shares:
                self._add(share)
        self.offsets[name] = batch.end

    def skip_expired(self, name: str, offset: int) -> None:
        self._notice_missed_shares()
        self.offsets[name] = offset

    async def tick(self, ends: Mapping[str, LogEnd]) -> None:
        if self._recounting and self._recounting.done():
            self._rollup, self._recounting = self._recounting.result(), None
            self._unpublished = self._uncommitted = True
            waiting, self._waiting = self._waiting, []
            for share in waiting:
                self._add(share)
        now, as_of = self._resources.presence.now(), self._rollup.as_of(self._resources.partitions)
        if self._recounting or not as_of:
            return
        interval = CHANGED_INTERVAL if self._unpublished else self._idle_interval
        if abs(now - self._published_at) >= interval - 0.05:
            self._published_at, self._unpublished = now, False
            present = self._encode(self._rollup.present(now, self._resources.partitions, self._rate(now)))
            self._idle_interval = min(max(PRESENT_INTERVAL, len(present) / IDLE_BYTES), LONGEST_INTERVAL)
            await self._resources.presence.send("counters", present)
        windows = self._rollup.close_windows(as_of - self._settings.grace)
        if windows or (self._uncommitted and abs(now - self._committed_at) >= COMMIT_INTERVAL):
            await self._commit(windows)

    async def flush(self) -> None:
        if self._uncommitted and not self._recounting:
            await self._commit([])

    async def close(self) -> None:
        if self._recounting:
            self._recounting.cancel()
        await super().close()

    def _add(self, share: Share) -> None:
        self._mend_time(share)
        if self._rollup.lacks_deltas_before(share):
            self._recount(f"shares of partition {share.partition} are missing")
        if self._recounting:
            self._waiting.append(share)
            return
        if share.deltas:
            self._unpublished = self._uncommitted = True
        self._rollup.add(share)

    def _mend_time(self, share: Share) -> None:
        if max(share.time, share.as_of) > self._resources.presence.now() + FUTURE:
            share.time = share.as_of = 0.0

    def _notice_missed_shares(self) -> None:
        """Where deltas are counted, the next share shows whether the missed ones held any."""
        if any(share.sent == UNCOUNTED for share in self._rollup.shares.values()):
            self._recount(f"unread records of {self._settings.topic('partials')} are gone")

    def _recount(self, reason: str) -> None:
        if not self._recounting:
            log.warning("counting the books anew for the live counters, since %s", reason)
            now = self._resources.presence.now()
            self._recounting = asyncio.create_task(recount(self._settings, self._rollup, now))

    def _rate(self, now: float) -> float:
        self._event_counts.append((now, self._rollup.events()))
        while len(self._event_counts) > 2 and self._event_counts[0][0] < now - RATE_SPAN:
            self._event_counts.popleft()
        (since, before), (_, events) = self._event_counts[0], self._event_counts[-1]
        return (events - before) / (now - since) if now > since else 0.0

    async def _commit(self, windows: list[Window]) -> None:
        rollup = self._rollup
        self._committed_at, self._uncommitted = self._resources.presence.now(), False
        rollup.offset, rollup.topic_id = self.offsets["partials"], self.extents["partials"].topic_id
        note = PartitionNote(losses=[rollup.loss] if rollup.loss else [])
        async with self.writer.transaction(self._input_offsets(note)):
            await self.writer.write("windows", 0, ((b"%d" % w.start, self._encode(w)) for w in windows))
            await self._write_state(self.changelog.records_for({ROLLUP_KEY: encode_msgpack(rollup)}))
