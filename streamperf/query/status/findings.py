"""A cluster's status, and what is wrong in it, each with what to do. No Kafka."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from streamperf.model.records import Counters
from streamperf.sink.progress import SinkProgress

# Counters older than this mean that the workers are stuck or behind.
STALE_SECONDS = 30


class Finding(Struct, frozen=True):
    # A problem stops data from flowing, and makes the exit status 1. A warning does neither.
    severity: Literal["problem", "warning"]
    code: str
    message: str
    advice: str


class PartitionLag(Struct):
    """In Kafka offsets. `lost` were deleted by retention before a worker read them."""

    partition: int
    input_lag: int
    sink_lag: int
    lost: int


class RejectSummary(Struct):
    time: float
    kind: str
    reason: str
    source: str


class Status(Struct, kw_only=True):
    v: Literal[1]
    time: float
    broker: str
    cluster: str
    ok: bool = False
    findings: list[Finding] = []
    # These stay empty where the cluster cannot be reached.
    workers: int = 0
    input_records: int = 0
    partitions: list[PartitionLag] = []
    counters: Counters | None = None
    latest_rejects: list[RejectSummary] = []
    # The live sinks, or else the one that spoke last.
    sinks: list[SinkProgress] = []

    @property
    def rejected(self) -> Counter[str]:
        """By kind. Workers know of their own first, and only a sink knows of importers'."""
        counts = Counter(self.counters.scheduler.rejected if self.counters else {})
        for sink in self.sinks:
            counts |= Counter(sink.rejected)
        return +counts

    @property
    def unsealed(self) -> int:
        """Jobs that have ended, and that no sink has had."""
        jobs = self.counters.value.get("jobs", {}) if self.counters else {}
        ended: int = sum(jobs.get(state, 0) for state in ("finished", "failed", "canceled"))
        return max(0, ended - max((sink.jobs for sink in self.sinks), default=0))


def diagnose(status: Status) -> list[Finding]:
    """Problems first."""
    findings = [*_of_workers(status), *_of_sinks(status), *_of_input(status)]
    return sorted(findings, key=lambda finding: finding.severity)


def age(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(0, seconds):.{1 if seconds < 10 else 0}f} s"


def _of_workers(status: Status) -> Iterator[Finding]:
    lag = sum(partition.input_lag for partition in status.partitions)
    counters = status.counters
    if not status.workers:
        waiting = f", and {lag:,} input records are waiting" if lag else ""
        yield Finding(
            "problem",
            "no_worker",
            f"No worker is running{waiting}.",
            "Start `streamperf worker` with the same --broker and --cluster.",
        )
    elif counters is None or status.time - counters.time > STALE_SECONDS:
        since = f"for {age(status.time - counters.time)}" if counters else "yet"
        yield Finding(
            "problem",
            "no_counters",
            f"The workers have published no counters {since}.",
            "Workers that have just started need a moment. Otherwise read their logs, and compare the clocks.",
        )
    elif status.time - counters.as_of > STALE_SECONDS:
        by = f"{age(status.time - counters.as_of)} and " if counters.as_of else ""
        yield Finding(
            "warning",
            "workers_behind",
            f"The workers are {by}{lag:,} input records behind.",
            f"That is normal during a backfill. If it grows, add workers: up to {len(status.partitions)} get work.",
        )


def _of_sinks(status: Status) -> Iterator[Finding]:
    start = "Start `streamperf sink --out DIR` before Kafka's retention passes, and nothing is lost."
    if not status.sinks:
        yield Finding("problem", "no_sink", "No sink has run, so there are no files and no history.", start)
    for sink in status.sinks:
        name = f"the sink for {sink.host}:{sink.folder}"
        if not sink.live(status.time):
            fate = "stopped" if sink.stopped else "fell silent"
            yield Finding(
                "problem",
                "no_sink",
                f"No sink is running: {name} {fate} {age(status.time - sink.time)} ago.",
                f"It said: {sink.error}" if sink.error else start,
            )
        elif sink.error:
            yield Finding(
                "problem", "sink_blocked", f"Nothing is written by {name}.", f"It says: {sink.error}"
            )
        if sink.gaps:
            yield Finding(
                "warning",
                "journal_lost",
                f"Retention deleted {sum(gap.end - gap.start for gap in sink.gaps):,} journal records before "
                f"{name} read them. Its files and history lack what they held.",
                "Keep the journal's retention longer than a sink is ever down.",
            )
        if corrected := [
            f"{count:,} in {file}" for file, count in sorted(sink.corrected_lines.items()) if count
        ]:
            yield Finding(
                "warning",
                "corrected_lines",
                f"Late events have corrected lines that were already written: {', '.join(corrected)}.",
                f"`streamperf export accounting --out {sink.folder}`, or `export gwf`, has the corrected ones.",
            )


def _of_input(status: Status) -> Iterator[Finding]:
    health = status.counters.scheduler if status.counters else None
    if not status.input_records:
        yield Finding(
            "warning",
            "no_input",
            f"Nothing was ever published to cluster {status.cluster}.",
            "Check the clients' broker and cluster, or try `streamperf import FILE`.",
        )
    unread = sum(partition.lost for partition in status.partitions)
    if lost := unread + (health.expired if health else 0):
        yield Finding(
            "problem" if unread else "warning",
            "input_lost",
            f"Retention deleted {lost:,} input records before a worker read them.",
            "Publish or import that period again, since repeats change nothing, and raise the topics' retention.",
        )
    if status.rejected:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(status.rejected.items()))
        yield Finding(
            "warning",
            "rejects",
            f"Input was rejected: {kinds}.",
            "rejected.jsonl in the sink's folder, or `streamperf subscribe rejected --from-start`, has each reason.",
        )
