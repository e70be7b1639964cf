"""A cluster's status, and what is wrong in it, each with what to do. It asks Kafka nothing."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from streamperf.kafka.topic_configs import TopicFault
from streamperf.model.losses import Loss
from streamperf.model.records import Counters
from streamperf.query.collectors import CollectorRow
from streamperf.sink.progress import SinkProgress, teams
from streamperf.sink.slices import WHOLE, absent
from streamperf.state.notes import WorkerNote

# Counters older than this mean that the workers are stuck or behind.
STALE_SECONDS = 30
# Workers keep dying if this many have, in this many seconds.
DEATHS, DEATHS_SPAN = 3, 600


class Finding(Struct, frozen=True):
    # A problem stops data from flowing or makes the books wrong, and the exit status 1. A warning does not.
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


class Standstill(Struct):
    """A partition that does not advance. `tries` and `suspect` are those of its note."""

    partition: int
    seconds: float
    tries: int
    suspect: str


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
    # The live sinks, or else the one that spoke last, and the last of each slice that those lack.
    sinks: list[SinkProgress] = []
    collectors: list[CollectorRow] = []
    # Of the last day's workers, newest first.
    worker_notes: list[WorkerNote] = []
    standstills: list[Standstill] = []
    # Those that the operator has not accepted.
    losses: list[Loss] = []
    topic_faults: list[TopicFault] = []
    # How far this machine's clock is ahead of the broker's, where that is far.
    skew: float = 0.0

    @property
    def broker_time(self) -> float:
        return self.time - self.skew

    @property
    def books_are_right(self) -> bool:
        """False for a problem that catching up does not mend."""
        damaged = any(finding.code == "books_damaged" for finding in self.findings)
        return not (damaged or self.losses or any(sink.problems for sink in self.sinks))

    @property
    def rejected(self) -> Counter[str]:
        """By kind. Workers know of their own first, and only a sink knows of importers'."""
        counts = Counter(self.counters.scheduler.rejected if self.counters else {})
        for team in teams(self.sinks):
            counts |= sum((Counter(sink.rejected) for sink in team), Counter[str]())
        return +counts

    @property
    def unsealed(self) -> int:
        """Jobs that have ended, and that no sink has had."""
        jobs = self.counters.value.get("jobs", {}) if self.counters else {}
        ended: int = sum(jobs.get(state, 0) for state in ("finished", "failed", "canceled"))
        return max(0, ended - max((sum(sink.jobs for sink in team) for team in teams(self.sinks)), default=0))


def diagnose(status: Status) -> list[Finding]:
    """Problems first."""
    parts = (_of_books, _of_partitions, _of_workers, _of_lives, _of_sinks, _of_collectors, _of_input)
    findings = [finding for part in parts for finding in part(status)]
    return sorted(findings, key=lambda finding: finding.severity)


def age(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(0, seconds):.{1 if seconds < 10 else 0}f} s"


def _of_books(status: Status) -> Iterator[Finding]:
    for fault in status.topic_faults:
        severity: Literal["problem", "warning"] = "warning" if fault.severity == "warning" else "problem"
        yield Finding(severity, "topic_config", fault.message, fault.advice)
    for loss in {loss.message: loss for loss in status.losses}.values():
        advice = f"{loss.advice} Then run `streamperf repair --accept`."
        yield Finding("problem", "loss", f"{age(status.broker_time - loss.time)} ago: {loss.message}", advice)
    # It stands until a worker has got on since. Each partition finds an owner, so none does while one is damaged.
    steady = max((note.ready_at or 0 for note in status.worker_notes if not note.error), default=0)
    if last := next((note for note in status.worker_notes if note.error), None):
        message, stop, advice = last.error.partition(". ")
        if last.damaged and (last.time > steady or not status.workers):
            yield Finding("problem", "books_damaged", message + stop.strip(), advice)
        elif last is status.worker_notes[0] and not status.workers:
            yield Finding("problem", "worker_failed", f"The last worker, {last.name}, failed.", last.error)


def _of_partitions(status: Status) -> Iterator[Finding]:
    blamed = [standstill for standstill in status.standstills if standstill.suspect]
    for standstill in blamed:
        yield Finding(
            "problem",
            "partition_stuck",
            f"Partition {standstill.partition} does not advance: {standstill.tries} workers in a row got nowhere, "
            f"and one ended while it read only the record {standstill.suspect}.",
            f"If more memory does not help, run `streamperf repair --set-aside {standstill.suspect}`, and start "
            "a worker. The record's bytes then go to `rejected`.",
        )
    if others := [standstill for standstill in status.standstills if not standstill.suspect]:
        numbers = ", ".join(str(standstill.partition) for standstill in others)
        yield Finding(
            "problem",
            "partition_stuck",
            f"{'Partitions' if others[1:] else 'Partition'} {numbers} did not advance in the last "
            f"{age(min(standstill.seconds for standstill in others))}.",
            "Workers that have just started need a moment. Otherwise read their logs, and keep restarting them: "
            "if one record is at fault, they close in on it, and `status` names it.",
        )


def _of_lives(status: Status) -> Iterator[Finding]:
    now = status.broker_time
    recent = [note for note in status.worker_notes if note.time > now - DEATHS_SPAN]
    # A worker that is killed cannot say so. The group's members are taken to be those that spoke last.
    silent = [note for note in recent if not note.stopped]
    alive = silent[: status.workers]
    deaths = len(silent) - len(alive) + sum(bool(note.error) for note in recent)
    if deaths >= DEATHS:
        steady = alive and all(note.ready_at and note.ready_at < now - STALE_SECONDS for note in alive)
        yield Finding(
            "warning" if steady else "problem",
            "workers_dying",
            f"{deaths} workers have died in the last {age(DEATHS_SPAN)}.",
            "Read their logs, and the supervisor's: one that ends without a word has usually run out of memory.",
        )
    skews = {note.name: note.skew for note in alive} | {"this machine": status.skew}
    for name, skew in skews.items():
        if abs(skew) > STALE_SECONDS:
            yield Finding(
                "warning",
                "clock_skew",
                f"The clock of {name} is {age(abs(skew))} {'ahead of' if skew > 0 else 'behind'} the broker's.",
                "Workers go by the broker's clock. Run NTP on both machines.",
            )


def _of_collectors(status: Status) -> Iterator[Finding]:
    for row in status.collectors:
        if row.state != "live":
            failed = row.state == "stale" or (row.state == "failing" and row.age > row.stale_after)
            message, stop, advice = row.message.partition(". ")
            usual = (
                "Read its log." if row.state == "failing" else "The books of that period are not whole yet."
            )
            code = f"collector_{row.state}"
            yield Finding("problem" if failed else "warning", code, message + stop.strip(), advice or usual)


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
    elif counters is None or status.broker_time - counters.time > STALE_SECONDS:
        since = f"for {age(status.broker_time - counters.time)}" if counters else "yet"
        yield Finding(
            "problem",
            "no_counters",
            f"The workers have published no counters {since}.",
            "Workers that have just started need a moment. Otherwise read their logs.",
        )
    elif status.broker_time - counters.as_of > STALE_SECONDS:
        by = f"{age(status.broker_time - counters.as_of)} and " if counters.as_of else ""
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
    for missing in absent(sink.slice for sink in status.sinks):
        advice = start.replace("DIR", f"DIR --slice {missing.number}/{missing.of}")
        yield Finding(
            "problem", "no_sink", f"No sink has run for {missing}, so the books are not whole.", advice
        )
    for sink in status.sinks:
        name = f"the sink for {sink.host}:{sink.folder}"
        if not sink.live(status.time):
            fate = "stopped" if sink.stopped else "fell silent"
            yield Finding(
                "problem",
                "no_sink",
                f"No sink is running{'' if sink.slice == WHOLE else f' for {sink.slice}'}: "
                f"{name} {fate} {age(status.time - sink.time)} ago.",
                f"It said: {sink.error}" if sink.error else start,
            )
        elif sink.error:
            yield Finding(
                "problem", "sink_blocked", f"Nothing is written by {name}.", f"It says: {sink.error}"
            )
        for problem in sink.problems:
            yield Finding("problem", problem.code, problem.message, problem.advice)
        if sink.gaps and not sink.problems:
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
                f"`streamperf export accounting --out {sink.slice.books_of(Path(sink.folder))}`, or `export gwf`, "
                "has the corrected ones.",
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
