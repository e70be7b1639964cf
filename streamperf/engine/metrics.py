"""Every metric of a worker. `worker --health` serves them at /metrics."""

from prometheus_client import CollectorRegistry, Gauge, Histogram

REGISTRY = CollectorRegistry()
_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)


def _histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
    return Histogram(f"streamperf_worker_{name}", meaning, buckets=buckets, registry=REGISTRY)


def _gauge(name: str, meaning: str) -> Gauge:
    return Gauge(f"streamperf_worker_{name}", meaning, registry=REGISTRY)


CHECKPOINT_TIME = _histogram("checkpoint_seconds", "Time to derive and commit one checkpoint.", _SECONDS)
BATCH_SIZE = _histogram("batch_events", "Events in one checkpoint.", (0, 1, 10, 100, 1000, 10_000, 30_000))
TAKEOVER_TIME = _histogram("takeover_seconds", "Time from fencing a partition to working on it.", _SECONDS)
PARTITIONS = _gauge("partitions", "Partitions that this worker works on.")
OPEN_JOBS = _gauge("open_jobs", "Jobs that it holds in memory.")
STATE_SIZE = _gauge("state_bytes", "Size of its partitions' state, which a takeover has to read.")
