"""Preloading a cluster's input, and timing a process that works through it."""

import asyncio
import math
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from aiokafka import ConsumerRecord, TopicPartition

from streamperf.kafka.connection import open_admin, open_consumer, open_producer
from streamperf.kafka.placement import partition_of
from streamperf.kafka.topics import ensure_topics, worker_group
from streamperf.local.broker import LocalKafka
from streamperf.local.child import Child
from streamperf.local.supervisor import command_line, environment
from streamperf.model.codec import encode_msgpack
from streamperf.model.packing import pack_events
from streamperf.settings import Settings

PARTITIONS = 8
WORKER = command_line("worker")

# Each partition's records, as keys and values.
Input = dict[int, list[tuple[bytes | None, bytes]]]


class Timing(NamedTuple):
    # How many records of each partition were committed, and what that cost after start-up.
    offsets: dict[int, int]
    cpu: float
    wall: float
    peak_rss: int


@contextmanager
def kafka(address: str | None) -> Iterator[str]:
    if address:
        yield address
        return
    with tempfile.TemporaryDirectory() as data, LocalKafka(Path(data)) as broker:
        yield broker.address


def one_per_record(events: Iterable[dict[str, Any]]) -> Input:
    records: Input = defaultdict(list)
    for event in events:
        key = event.get("job") or event["node"]
        records[partition_of(key, PARTITIONS)].append((key.encode(), encode_msgpack(event)))
    return records


def batched(records: Input) -> Input:
    return {
        partition: [(None, pack.value) for pack in pack_events([value for _, value in own])]
        for partition, own in records.items()
    }


def new_cluster(broker: str) -> Settings:
    return Settings(broker=broker, cluster=f"bench-{uuid.uuid4().hex[:8]}", partitions=PARTITIONS)


async def preload(settings: Settings, records: Input, topic: str = "events") -> None:
    await ensure_topics(settings)
    async with open_producer(settings, max_batch_size=131_072) as producer:

        async def send(partition: int, own: list[tuple[bytes | None, bytes]]) -> None:
            batch = producer.create_batch()
            for key, value in own:
                if batch.append(timestamp=None, key=key, value=value) is None:
                    await (await producer.send_batch(batch, settings.topic(topic), partition=partition))
                    batch = producer.create_batch()
                    batch.append(timestamp=None, key=key, value=value)
            await (await producer.send_batch(batch, settings.topic(topic), partition=partition))

        await asyncio.gather(*(send(partition, own) for partition, own in records.items()))


@contextmanager
def working(
    settings: Settings, command: Sequence[str], count: int = 1, once_said: str = "working"
) -> Iterator[list[psutil.Process]]:
    """Start processes, and return once each has said that it is working."""
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.NamedTemporaryFile("r"))
        output = stack.enter_context(open(log.name, "a"))
        options = {"env": environment(settings), "stdout": output, "stderr": subprocess.STDOUT}
        children = [Child(list(command), **options) for _ in range(count)]
        for child in children:
            stack.callback(child.stop, 10)
        said = ""
        while (said := said + log.read()).count(once_said) < count:
            if any(child.poll() is not None for child in children):
                raise RuntimeError(f"{command} ended:\n{said}")
            time.sleep(0.005)
        yield [psutil.Process(child.pid) for child in children]


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def time_until_committed(
    settings: Settings,
    processes: list[psutil.Process],
    ends: dict[int, int],
    limit: float = math.inf,
    topic: str = "events",
) -> Timing:
    """Time the processes until their group has committed `ends`, or until its first commit after `limit` seconds."""
    cpu, wall, peak = cpu_seconds(processes), time.monotonic(), 0
    offsets: dict[int, int] = {}
    async with open_admin(settings) as admin:
        while True:
            committed = await admin.list_consumer_group_offsets(worker_group(settings))
            former, elapsed = offsets, time.monotonic() - wall
            offsets = {
                at.partition: o.offset for at, o in committed.items() if at.topic == settings.topic(topic)
            }
            peak = max(peak, *(process.memory_info().rss for process in processes))
            done = all(offsets.get(partition, 0) >= end for partition, end in ends.items())
            if done or (elapsed > limit and offsets != former):
                return Timing(offsets, cpu_seconds(processes) - cpu, elapsed, peak)
            await asyncio.sleep(0.05)


def lengths(records: Input) -> dict[int, int]:
    return {partition: len(own) for partition, own in records.items()}


async def read_topic(
    settings: Settings, topic: str, partitions: int = PARTITIONS
) -> AsyncIterator[ConsumerRecord]:
    places = [TopicPartition(settings.topic(topic), partition) for partition in range(partitions)]
    async with open_consumer(settings, auto_offset_reset="earliest") as consumer:
        consumer.assign(places)
        ends = await consumer.end_offsets(places)
        while behind := [place for place in places if await consumer.position(place) < ends[place]]:
            for records in (await consumer.getmany(*behind, timeout_ms=200)).values():
                for record in records:
                    yield record
