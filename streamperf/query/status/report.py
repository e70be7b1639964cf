"""How a cluster is doing, and waiting until it has caught up."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, NamedTuple

from aiokafka.errors import KafkaError

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import (
    AccessDenied,
    BadCredentials,
    BrokerUnreachable,
    ProtocolMismatch,
    TlsFailure,
)
from streamperf.kafka.retrying import retrying
from streamperf.kafka.stopping import cancel_until_done
from streamperf.query.collectors import read_collectors
from streamperf.query.status.findings import (
    STALE_SECONDS,
    Finding,
    PartitionLag,
    RejectSummary,
    Standstill,
    Status,
    diagnose,
)
from streamperf.query.status.probe import MissingTopics, Offsets, PartitionsChanged, Probe, open_probe
from streamperf.settings import Settings
from streamperf.sink.progress import SinkProgress, teams
from streamperf.sink.slices import absent
from streamperf.state.notes import SUSPECT_TRIES, PartitionNote

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 0.5
# One look covers what was published before the call, and one more what workers forwarded from it.
# The limit lets the wait end on a cluster whose input never pauses.
_MOST_LOOKS = 3
_LATEST_REJECTS = 3
_LATEST_WORKERS = 200
_CLOCKS_AGREE = 10.0
_CODES: dict[type, str] = {
    BrokerUnreachable: "broker_unreachable",
    BadCredentials: "bad_credentials",
    TlsFailure: "tls_failure",
    ProtocolMismatch: "protocol_mismatch",
    AccessDenied: "access_denied",
    MissingTopics: "missing_topics",
    PartitionsChanged: "partitions_changed",
}


class NotCaughtUp(StreamperfError):
    """The time ran out."""


class Waiting(NamedTuple):
    """What `wait_until_caught_up` is waiting for, and how many Kafka records that has left."""

    subject: str
    records: int = 0

    def __str__(self) -> str:
        return f"waiting for {self.subject}" + (f": {self.records:,} records to go" if self.records else "")


async def take_status(settings: Settings) -> Status:
    """Never raises for the cluster's faults: they are the findings."""
    status = Status(v=1, time=time.time(), broker=settings.broker, cluster=settings.cluster)

    async def look() -> None:
        async with open_probe(settings) as probe:
            await _observe(probe, status)
        status.collectors = (await read_collectors(settings)).rows(time.time())

    try:
        await _within(2 * settings.connect_timeout + 5, retrying(settings, look))
        status.findings = diagnose(status)
    except (StreamperfError, KafkaError, TimeoutError) as error:
        status.findings = [_obstacle(error, settings)]
    status.ok = all(finding.severity != "problem" for finding in status.findings)
    return status


async def wait_until_caught_up(
    settings: Settings, timeout: float | None, on_progress: Callable[[Waiting], None] | None = None
) -> None:
    """Return once all that was published before the call is in the counters, and all that is sealed is on disk.

    Waits for the broker and the topics too. Raises NotCaughtUp after `timeout` seconds.
    """
    waiting = Waiting(f"Kafka at {settings.broker}")

    async def pause(now: Waiting, seconds: float) -> None:
        nonlocal waiting
        waiting = now
        if on_progress:
            on_progress(now)
        await asyncio.sleep(seconds)

    async def keep_trying() -> None:
        while True:
            try:
                async with open_probe(settings) as probe:
                    async for now in _catch_up(probe):
                        await pause(now, _POLL_SECONDS)
                return
            except MissingTopics:
                await pause(Waiting(f"the topics of cluster {settings.cluster}"), _RETRY_SECONDS)
            except (BrokerUnreachable, KafkaError, TimeoutError):
                await pause(Waiting(f"Kafka at {settings.broker}"), _RETRY_SECONDS)

    try:
        await _within(timeout, keep_trying())
    except TimeoutError:
        raise NotCaughtUp(f"not caught up after {timeout:g} s; still {waiting}") from None


async def _within(seconds: float | None, work: Coroutine[Any, Any, None]) -> None:
    """Like asyncio.wait_for, but it cancels until the work ends: aiokafka can swallow a cancellation."""
    task = asyncio.create_task(work)
    try:
        finished, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        await cancel_until_done(task)
    if not finished and task.cancelled():
        raise TimeoutError
    task.result()


async def _catch_up(probe: Probe) -> AsyncIterator[Waiting]:
    said_before = {sink.id: sink.time for sink in await probe.sinks()}
    ends = None
    for _ in range(_MOST_LOOKS):
        seen, ends = ends, await probe.ends(probe.input)
        if ends == seen:
            break
        while lag := sum(_lags(ends, await probe.checkpoints()).values()):
            yield Waiting("the workers", lag)
    moment, before = time.time(), await probe.counters()
    if not before or abs(before.time - moment) > _CLOCKS_AGREE:
        # The workers go by the broker's clock, which the next counters show.
        while (counters := await probe.counters()) is None or counters == before:
            yield Waiting("the workers' counters")
        if abs(counters.time - time.time()) > _CLOCKS_AGREE:
            moment = counters.time
    while not (counters := await probe.counters()) or counters.as_of < moment:
        yield Waiting("the workers' counters")
    ends = await probe.ends(probe.journal)
    while True:
        sinks = await probe.sinks()
        # A recent word is not enough: that sink may have died since, and its folder been restored.
        heard = [sink for sink in sinks if sink.time != said_before.get(sink.id) and not sink.stopped]
        live = [sink for sink in sinks if sink in heard or sink.live(time.time())]
        lag = sum(_sink_lags(ends, live).values())
        if teams(heard) and not lag:
            return
        yield Waiting("the sink" if live else "a sink to start", lag)


async def _observe(probe: Probe, status: Status) -> None:
    # Ends come last, so that no reader seems ahead of them; starts first, so that none seems overtaken.
    starts = await probe.starts(probe.input)
    status.workers = await probe.workers()
    checkpoints = await probe.checkpoints()
    rejects = await probe.rejects(_LATEST_REJECTS)
    status.latest_rejects = [RejectSummary(r.time, r.kind, r.reason, r.source) for r in rejects]
    sinks = await probe.sinks()
    status.topic_faults = await probe.topic_faults()
    notes, (partition_notes, rollup_note) = await probe.notes(), await probe.partition_notes()
    status.worker_notes = sorted(notes.workers, key=lambda note: -note.time)[:_LATEST_WORKERS]
    losses = (loss for note in (*partition_notes, rollup_note) for loss in note.losses)
    status.losses = [loss for loss in losses if loss not in notes.accepted]
    await _observe_counters(probe, status)
    status.sinks = [sink for sink in sinks if sink.live(status.time)] or sinks[:1]
    for missing in absent(sink.slice for sink in status.sinks):
        status.sinks += [sink for sink in sinks if sink.slice == missing][:1]
    ends = await probe.ends(probe.input)
    status.input_records = sum(ends.values())
    lags, lost = _lags(ends, checkpoints), _lags(starts, checkpoints)
    sink_lags = _sink_lags(await probe.ends(probe.journal), status.sinks)
    status.partitions = [PartitionLag(p, lags[p] - lost[p], sink_lags[p], lost[p]) for p in sorted(lags)]
    for number, note in enumerate(partition_notes):
        unread = {p: at for p, at in checkpoints.items() if p.partition == number and at < ends[p]}
        if standstill := await _standstill(probe, status, number, note, unread):
            status.standstills.append(standstill)


async def _observe_counters(probe: Probe, status: Status) -> None:
    """Counters that seem stale or early, and yet are renewed, show that this machine's clock is not the broker's."""
    status.counters = before = await probe.counters()
    if status.workers and before and abs(time.time() - before.time) > STALE_SECONDS:
        await asyncio.sleep(1.5)
        if (counters := await probe.counters()) and counters != before:
            skew = time.time() - counters.time
            status.counters, status.skew = counters, skew if abs(skew) > _CLOCKS_AGREE else 0.0
    status.time = time.time()


async def _standstill(
    probe: Probe, status: Status, number: int, note: PartitionNote, unread: Offsets
) -> Standstill | None:
    seconds = status.broker_time - note.moved_at
    if note.tries >= SUSPECT_TRIES:
        return Standstill(number, seconds, note.tries, note.suspect)
    if status.workers and note.moved_at and seconds > STALE_SECONDS:
        # An idle partition stands still too, so what counts is how long a record has waited.
        for place, offset in unread.items():
            arrival = await probe.arrival(place, offset)
            if arrival is not None and (waited := status.broker_time - arrival) > STALE_SECONDS:
                return Standstill(number, min(seconds, waited), note.tries, note.suspect)
    return None


def _lags(ends: Offsets, reached: Offsets) -> Counter[int]:
    """By partition number, over all the topics given."""
    lags: Counter[int] = Counter()
    for partition, end in ends.items():
        lags[partition.partition] += max(0, end - reached[partition])
    return lags


def _sink_lags(ends: Offsets, sinks: Sequence[SinkProgress]) -> Counter[int]:
    def reached(number: int) -> int:
        return min((sink.offsets.get(number, 0) for sink in sinks if sink.slice.has(number)), default=0)

    return _lags(ends, {p: reached(p.partition) for p in ends})


def _obstacle(error: Exception, settings: Settings) -> Finding:
    """Why the cluster could not be looked at."""
    if isinstance(error, StreamperfError):
        # Its message goes on to say what to do.
        message, stop, advice = str(error).replace("\n", " ").partition(". ")
        return Finding("problem", _CODES.get(type(error), "cannot_read"), message + stop.strip(), advice)
    return Finding(
        "problem",
        "broker_unhealthy",
        f"Kafka at {settings.broker} is not answering in full ({error!r}).",
        "If it has just started, ask again. Otherwise check that all its brokers are up.",
    )
