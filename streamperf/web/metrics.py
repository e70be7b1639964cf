"""The counters and the pipeline's health, as Prometheus metrics. No label's values can grow without bound."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamperf.core.rollup import WORKER_PATIENCE
from streamperf.model.counters import CATEGORIES, LABELS, NAMED_GROUPS
from streamperf.model.records import CounterValues, RejectKind
from streamperf.query.alerts import recent_alerts
from streamperf.query.capacity import Waiting, waiting_of
from streamperf.query.cluster import LiveCluster
from streamperf.query.collectors import CollectorRow
from streamperf.query.counters import LiveCounters
from streamperf.query.sources import Sources, Unavailable
from streamperf.sink.progress import teams
from streamperf.sink.reader import NoSinkFolder
from streamperf.text import printable

# The most values that a label of pools, queues or sources has, and one of reasons.
MAX_NAMES = 100
MAX_REASONS = 30
HEALTH = "HPC Scheduler"

_VERSION = version("streamperf")
# The format has an escape for a newline, and none for the other controls.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")


class _Snapshot(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


async def exposition(sources: Sources) -> bytes:
    metrics = list(_server(sources))
    with suppress(Unavailable):
        stuck = await sources.ask_cluster(_count_stuck)
        help_text = "Jobs with work on an unreachable node, or past its requested time"
        metrics.append(_gauge("jobs_stuck", help_text, stuck))
        metrics += _waiting(await waiting_of(sources))
    with suppress(NoSinkFolder):
        if (reach := (await sources.sink_reach()).time) is not None:
            help_text = f"{HEALTH}: Time since the moment up to which the sink's books are whole"
            metrics.append(_gauge("books_age_seconds", help_text, max(0.0, time.time() - reach)))
    if not (alerts := await recent_alerts(sources, 1)).warning:
        metrics.append(
            _by_name("alerts_recent", "Alerts raised in the last hour", "kind", alerts.counts.items())
        )
    metrics += _collectors(sources.collectors.rows(time.time()))
    # Counters that were never read are absent, not zero.
    if present := sources.counters.present():
        metrics += [
            *_counters(present.value),
            *_pools(present.value["pools"]),
            *_queues(present.value.get("queues", {})),
            _gauge(
                "counters_truncated",
                "1 if the counters had no room for some queues or pools",
                present.truncated,
            ),
            *_health(present),
        ]
    return generate_latest(_Snapshot(metrics))


def _gauge(name: str, help_text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"streamperf_{name}", help_text, value)


def _by_name(name: str, help_text: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
    """Names that differ only in how a control is spelled share a series."""
    sums: defaultdict[str, float] = defaultdict(float)
    for text, value in values:
        sums[_CONTROLS.sub(lambda found: printable(found[0]), text)] += value
    family = GaugeMetricFamily(f"streamperf_{name}", help_text, labels=[label])
    for text, value in sums.items():
        family.add_metric([text], value)
    return family


def _count_stuck(view: LiveCluster) -> int:
    now = time.time()
    return sum(1 for job in view.jobs.values() if view.why_stuck(job, now))


def _counters(values: CounterValues) -> Iterator[Metric]:
    # All are gauges: more work can undo an end, and so lower even `finished`. Only a counter may end in _total.
    for group, labels in LABELS.items():
        for key, label in labels.items() if group in values and group not in NAMED_GROUPS else ():
            name = group if key == "total" else f"{group}_{key}"
            yield _gauge(name, f"{CATEGORIES[group]}: {label}", values[group][key])


def _pools(pools: CounterValues) -> Iterator[Metric]:
    shown = sorted(pools, key=lambda name: (-pools[name]["guarantee"], name))[:MAX_NAMES]
    for key, label in LABELS["pools"].items():
        values = ((name, pools[name][key]) for name in shown)
        yield _by_name(f"pool_{key}_cores", f"{CATEGORIES['pools']}: {label}", "pool", values)
    help_text = f"Pools left out, beyond the {MAX_NAMES} with the largest guarantees"
    yield _gauge("pools_omitted", help_text, len(pools) - len(shown))


def _queues(queues: CounterValues) -> Iterator[Metric]:
    for key, label in LABELS["queues"].items():
        values = ((name, queue[key]) for name, queue in queues.items())
        yield _by_name(f"queue_{key}", f"{CATEGORIES['queues']}: {label}", "queue", values)


def _waiting(waiting: Waiting) -> Iterator[Metric]:
    yield _gauge("work_suspended", f"{CATEGORIES['work']}: Number of suspended workunits", waiting.suspended)
    # What follows a reason's first phrase, such as a list of nodes, would make ever new series.
    words: Counter[str] = Counter()
    for reason, queued in waiting.reasons.items():
        words[re.split("[,:(]", reason)[0].strip()[:60] or "none"] += queued
    values = (
        (word if at < MAX_REASONS else "other", count) for at, (word, count) in enumerate(words.most_common())
    )
    yield _by_name(
        "work_waiting", f"{CATEGORIES['work']}: Queued, by the scheduler's reason", "reason", values
    )


def _collectors(rows: list[CollectorRow]) -> Iterator[Metric]:
    shown = sorted(rows, key=lambda row: (not row.message, row.source))[:MAX_NAMES]
    ages = ((row.source, row.age) for row in shown)
    yield _by_name("collector_age_seconds", f"{HEALTH}: Time since a source's last good poll", "source", ages)
    working = ((row.source, row.state in ("live", "backfilling")) for row in shown)
    yield _by_name(
        "collector_up", f"{HEALTH}: Whether a source's collector runs, and can poll", "source", working
    )


def _health(present: LiveCounters) -> Iterator[Metric]:
    health = present.scheduler
    silence = max(0.0, time.time() - present.time)
    for name, help_text, value in (
        ("counters_age_seconds", "Time since the moment up to which every event is counted", present.age),
        (
            "checkpoint_age_seconds",
            "Time since every partition was last committed",
            health.checkpoint_age + silence,
        ),
        ("lag_records", "Input records that no worker has read yet", health.lag),
        ("events_per_second", "Events read a second, over the last five", health.events_per_second),
        ("workers", "Workers that own a partition", health.workers if silence < WORKER_PATIENCE else 0),
        ("partitions", "Partitions, and so the most workers that can be used", health.partitions),
    ):
        yield _gauge(name, f"{HEALTH}: {help_text}", value)
    yield CounterMetricFamily("streamperf_events", f"{HEALTH}: Events read, repeats included", health.events)
    yield CounterMetricFamily(
        "streamperf_expired_records", f"{HEALTH}: Input records that retention deleted unread", health.expired
    )
    rejected = CounterMetricFamily("streamperf_rejected", f"{HEALTH}: Events refused", labels=["kind"])
    for kind in get_args(RejectKind):
        rejected.add_metric([kind], health.rejected.get(kind, 0))
    yield rejected


def _server(sources: Sources) -> Iterator[Metric]:
    info = GaugeMetricFamily(
        "streamperf_info", "The cluster's name and the server's version", labels=["name", "version"]
    )
    info.add_metric([sources.settings.cluster, _VERSION], 1)
    yield info
    connected = sources.counters.freshness().state != "disconnected"
    yield _gauge("kafka_up", f"{HEALTH}: Whether the server can read Kafka", connected)
    writing = teams(sink for sink in sources.sinks.values() if sink.live(time.time()) and not sink.error)
    yield _gauge(
        "sinks", f"{HEALTH}: Sinks that are running and can write. A full set of slices is one.", len(writing)
    )
