"""The latest alerts, as a follower of the topic keeps them."""

import time
from collections import Counter, deque
from typing import TYPE_CHECKING, get_args

from msgspec import Struct

from streamperf.errors import StreamperfError
from streamperf.model.codec import decode_record
from streamperf.model.records import Alert, AlertKind
from streamperf.query.feed import Feed
from streamperf.query.summaries import may_see

if TYPE_CHECKING:
    from streamperf.query.sources import Sources

# Offsets of each partition that are read on connecting, and the alerts that are kept of each partition.
KEPT = 1000
RECENT_SECONDS = 3600


class Alerts(Struct):
    """The newest first. `counts` is by kind, of the last hour. `warning` says why newer ones may be missing."""

    alerts: list[Alert]
    counts: dict[str, int]
    total: int
    warning: str


class LatestAlerts:
    def __init__(self) -> None:
        self.kept: list[deque[Alert]] = []
        self.problem = "the alerts are still being read from Kafka"

    async def read(self, feed: Feed) -> None:
        kept = [deque[Alert](maxlen=KEPT) for _ in range(feed.partitions)]
        for fetches in (feed.backlog(last=KEPT), feed.news()):
            async for partition, records in fetches:
                kept[partition] += (decode_record(record.value, Alert) for record in records if record.value)
            self.kept, self.problem = kept, ""

    def fail(self, error: StreamperfError) -> None:
        self.problem = str(error)


async def recent_alerts(
    sources: "Sources", limit: int = 100, kind: AlertKind | None = None, *, viewer: str | None = None
) -> Alerts:
    """A viewer sees those of their own jobs, and those of nodes."""
    seen = [
        alert
        for kept in sources.alerts.kept
        for alert in kept
        if alert.job is None or may_see(viewer, alert.owner)
    ]
    since = time.time() - RECENT_SECONDS
    counts = Counter(alert.kind for alert in seen if alert.time >= since)
    chosen = sorted((alert for alert in seen if kind in (None, alert.kind)), key=lambda alert: -alert.time)
    by_kind = {name: counts[name] for name in get_args(AlertKind)}
    return Alerts(chosen[:limit], by_kind, len(chosen), sources.alerts.problem)
