"""The latest counters, and how far to trust them."""

import asyncio
import time
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from streamperf.errors import StreamperfError
from streamperf.model.codec import decode_record
from streamperf.model.records import Counters
from streamperf.query.collectors import CollectorRow, Collectors
from streamperf.query.feed import Feed, NoSuchCluster
from streamperf.units import duration

STALE_AFTER = 5.0


class LiveCounters(Counters, kw_only=True):
    """The present values. `age` is the seconds since `as_of`, and they are `stale` beyond 5."""

    age: float
    stale: bool
    collectors: list[CollectorRow]


class Freshness(Struct):
    """Whether the counters can be trusted, and if not, why. `age` is null while there are none."""

    state: Literal["live", "stale", "waiting", "disconnected"]
    message: str
    age: float | None

    def __str__(self) -> str:
        age = "" if self.age is None else f"what is shown is {duration(self.age)} old. "
        return f"{self.state}: {age}{self.message}"


class LatestCounters:
    def __init__(self) -> None:
        self.record: Counters | None = None
        self.collectors = Collectors()
        self.failure: StreamperfError | None = None
        self._changed = asyncio.Event()

    async def read_last(self, feed: Feed) -> None:
        async for _, records in feed.backlog(last=1):
            self.record = decode_record(records[-1].value, Counters)

    async def read(self, feed: Feed) -> None:
        await self.read_last(feed)
        self.failure = None
        self._announce()
        async for _, records in feed.news():
            self.record = decode_record(records[-1].value, Counters)
            self._announce()

    def fail(self, error: StreamperfError) -> None:
        self.failure = error
        self._announce()

    async def changed(self, timeout: float) -> None:
        """Return at the next record or failure, or after `timeout` seconds."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), timeout)

    def present(self) -> LiveCounters | None:
        if self.record is None:
            return None
        age = round(max(0.0, time.time() - self.record.as_of), 3)
        return LiveCounters(
            **asdict(self.record),
            age=age,
            stale=age > STALE_AFTER,
            collectors=self.collectors.rows(time.time()),
        )

    def freshness(self) -> Freshness:
        present = self.present()
        age = present.age if present else None
        if self.failure is not None:
            state = "waiting" if isinstance(self.failure, NoSuchCluster) else "disconnected"
            return Freshness(state, str(self.failure), age)  # type: ignore[arg-type]
        if present is None:
            return Freshness(
                "waiting", "No worker has published counters yet. Start `streamperf worker`.", age
            )
        if not present.stale:
            return Freshness("live", "", age)
        if (silence := time.time() - present.time) > STALE_AFTER / 2:
            cause = f"No worker has published counters for {duration(silence)}."
        elif present.scheduler.checkpoint_age > STALE_AFTER:
            cause = "Some partitions have no worker that makes progress."
        else:
            cause = f"The workers are {present.scheduler.lag:,} records behind."
        return Freshness("stale", f"{cause} `streamperf status` says more.", age)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
