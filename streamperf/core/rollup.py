"""Summing the partitions' shares of the counters into the present values and the closed windows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from heapq import nlargest
from itertools import accumulate, takewhile

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from streamperf.model.codec import encode_json, encode_msgpack
from streamperf.model.counters import (
    ALLOCATION,
    QUEUE_SERIES,
    WEIGHT,
    Delta,
    DeltaRow,
    advance_window,
    counter_values,
    pools_of,
    queues_of,
)
from streamperf.model.losses import Loss
from streamperf.model.records import RECORD_VERSION, Counters, Health, Window

ROLLUP_VERSION = 1
# A closed window is published again if it changes within this many seconds.
REVISABLE = 3600
# A partition whose share has not been renewed for this long is not counted as having a worker.
WORKER_PATIENCE = 10.0
DELTAS_PER_RECORD = 900
POOL_BYTES = 200_000
MAX_QUEUES = 100
# Release 05851cc did not count its deltas. On upgrade the count starts here, which no new partition reaches.
UNCOUNTED, SENT_AT_UPGRADE = -1, 2**50


class Share(Struct, gc=False):
    """Where one partition stands, and how its counters changed since its last share."""

    partition: int
    worker: str
    # When the worker wrote this, and the arrival time up to which it has committed the partition.
    time: float
    as_of: float
    lag: int
    # Since the start of the stream.
    events: int
    rejected: dict[str, int]
    expired: int
    deltas: list[DeltaRow] = []
    # How many deltas the partition has sent, these included.
    sent: int = UNCOUNTED

    def in_parts(self) -> list["Share"]:
        """Shares that add up to this one, and that each fit in a record however long the pools' names are."""
        parts = []
        for start in range(0, len(self.deltas) or 1, DELTAS_PER_RECORD):
            end = min(start + DELTAS_PER_RECORD, len(self.deltas))
            parts.append(
                replace(self, deltas=self.deltas[start:end], sent=self.sent - len(self.deltas) + end)
            )
        return parts


class Shares(Struct, kw_only=True):
    """A record on the `partials` topic."""

    v: int = ROLLUP_VERSION
    shares: list[Share]


def condense(deltas: Iterable[DeltaRow], as_of: float) -> list[DeltaRow]:
    """Deltas with those too old for any published window summed into one minute. A backfill has millions."""
    horizon = int(as_of - 2 * REVISABLE) // 60 * 60
    recent = []
    nets: defaultdict[str, int] = defaultdict(int)
    entries: defaultdict[str, int] = defaultdict(int)
    for delta in deltas:
        minute, series, net, _, _, entered = delta
        if minute >= horizon:
            recent.append(delta)
        else:
            nets[series] += net
            entries[series] += entered
    return [*((0, series, net, 0, 0, entries[series]) for series, net in nets.items()), *recent]


def _fitting(pools: list[str], levels: Mapping[str, int]) -> list[str]:
    """The pools that a record has room for. Unless that is all, only the weighted and the busy, in that order."""
    if len(pools) < POOL_BYTES // 100 and sum(map(_pool_bytes, pools)) <= POOL_BYTES:
        return pools
    ranked = [pool for pool in pools if levels.get(WEIGHT + pool) or levels.get(ALLOCATION + pool)]
    ranked.sort(key=lambda pool: (not levels.get(WEIGHT + pool), not levels.get(ALLOCATION + pool)))
    sizes = takewhile(POOL_BYTES.__ge__, accumulate(map(_pool_bytes, ranked)))
    return sorted(pool for pool, _ in zip(ranked, sizes, strict=False))


def _pool_bytes(pool: str) -> int:
    return 2 * len(encode_json(pool)) + 100


def _busiest(queues: list[str], levels: Mapping[str, int]) -> list[str]:
    """The queues that a record lists."""

    def load(queue: str) -> int:
        return sum(levels.get(QUEUE_SERIES[state] + queue, 0) for state in ("queued", "running"))

    return queues if len(queues) <= MAX_QUEUES else sorted(nlargest(MAX_QUEUES, queues, key=load))


class Rollup(Struct, kw_only=True):
    """Stored whole in its changelog."""

    v: int = ROLLUP_VERSION
    # The offset on `partials` that this stands for.
    offset: int = 0
    topic_id: str = ""
    loss: Loss | None = None
    shares: dict[int, Share] = {}
    # Each series' level at `base`, its entries over all time, and the deltas from `base` on by minute and series.
    base: int = 60
    levels: dict[str, int] = {}
    entries: dict[str, int] = {}
    minutes: dict[int, dict[str, list[int]]] = {}
    # The windows before this moment have been published, the revisable ones with these revisions and digests.
    closed: int = 0
    published: dict[int, tuple[int, int]] = {}
    # Whether a delta has fallen before `closed` since windows were last compared.
    revised: bool = False

    def lacks_deltas_before(self, share: Share) -> bool:
        known = self.shares.get(share.partition)
        received = 0 if known is None else SENT_AT_UPGRADE if known.sent == UNCOUNTED else known.sent
        return share.sent - len(share.deltas) > received

    def add(self, share: Share) -> None:
        """Deltas that it has had, by way of a restatement, are passed over."""
        known = self.shares.get(share.partition)
        if known is None or known.sent == UNCOUNTED or share.sent > known.sent:
            self.add_deltas(share.deltas)
        share.deltas = []
        # A worker that lost the partition may still send a stale share without deltas.
        if known is None or (share.sent, share.events, share.as_of) >= (
            known.sent,
            known.events,
            known.as_of,
        ):
            self.shares[share.partition] = share

    def add_deltas(self, deltas: Iterable[DeltaRow]) -> None:
        for minute, series, net, seconds, micros, entries in deltas:
            self.entries[series] = self.entries.get(series, 0) + entries
            self.revised |= minute < self.closed
            if minute < self.base:
                self.levels[series] = self.levels.get(series, 0) + net
            else:
                cell = self.minutes.setdefault(minute, {}).setdefault(series, [0, 0, 0, 0])
                cell[:] = map(sum, zip(cell, (net, seconds, micros, entries), strict=True))

    def as_of(self, partitions: int) -> float:
        return min(share.as_of for share in self.shares.values()) if len(self.shares) == partitions else 0.0

    def events(self) -> int:
        return sum(share.events for share in self.shares.values())

    def present(self, now: float, partitions: int, events_per_second: float) -> Counters:
        levels = Counter(self.levels)
        for minute, cells in self.minutes.items():
            if minute <= now:
                for series, cell in cells.items():
                    levels[series] += cell[0]
        shares = self.shares.values()
        health = Health(
            workers=len({share.worker for share in shares if share.time > now - WORKER_PATIENCE}),
            partitions=partitions,
            lag=sum(share.lag for share in shares),
            events=self.events(),
            rejected=dict(sum((Counter(share.rejected) for share in shares), Counter())),
            expired=sum(share.expired for share in shares),
            events_per_second=events_per_second,
            checkpoint_age=max(0.0, now - min((share.time for share in shares), default=now)),
        )
        pools, queues, truncated = self._listed(levels)
        value = counter_values(levels, pools, queues)
        return Counters(
            v=RECORD_VERSION,
            time=now,
            as_of=self.as_of(partitions),
            value=value,
            scheduler=health,
            truncated=truncated,
        )

    def close_windows(self, until: float) -> list[Window]:
        """The windows that end by `until` and are new, and those of the last hour that have changed."""
        closed = int(until) // 60 * 60
        if closed <= 0 or (closed <= self.closed and not self.revised):
            return []
        if not self.closed:
            self._rebase(closed - 60)
        self.closed, self.revised = max(closed, self.closed), False
        windows = []
        levels = dict(self.levels)
        pools, queues, truncated = self._listed(levels)
        for start in range(self.base, self.closed, 60):
            deltas = [Delta(start, series, *cell) for series, cell in self.minutes.get(start, {}).items()]
            window = advance_window(levels, start, start + 60, deltas, pools, queues)
            window.truncated = truncated
            digest = xxh3_64_intdigest(encode_msgpack(window))
            revision, known = self.published.get(start, (0, 0))
            if digest != known:
                window.revision = revision + 1
                self.published[start] = (window.revision, digest)
                windows.append(window)
        self._rebase(self.closed - REVISABLE - 60)
        return windows

    def _listed(self, levels: Mapping[str, int]) -> tuple[list[str], list[str], bool]:
        """The pools and the queues for a record, and whether any are left out."""
        pools, queues = pools_of(self.entries), queues_of(self.entries)
        fitting = _fitting(pools, levels)
        return fitting, _busiest(queues, levels), len(fitting) < len(pools) or len(queues) > MAX_QUEUES

    def _rebase(self, base: int) -> None:
        self.base = max(self.base, base)
        for minute in [minute for minute in self.minutes if minute < self.base]:
            for series, cell in self.minutes.pop(minute).items():
                self.levels[series] = self.levels.get(series, 0) + cell[0]
        self.published = {start: row for start, row in self.published.items() if start >= self.base}
