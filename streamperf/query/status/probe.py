"""Looking at a cluster from outside: offsets, members and the latest records. It changes nothing."""

from collections.abc import AsyncIterator, Container, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from streamperf.errors import StreamperfError
from streamperf.kafka.catalog import LATER_TOPICS
from streamperf.kafka.connection import open_admin, open_consumer
from streamperf.kafka.expansion import bound_expansion
from streamperf.kafka.records import read_between, read_partition
from streamperf.kafka.topic_configs import TopicFault
from streamperf.kafka.topics import (
    INPUT_TOPICS,
    TOPICS,
    check_partitions,
    find_topic_faults,
    partition_counts,
    worker_group,
)
from streamperf.kafka.usage import count_workers
from streamperf.model.codec import decode_record
from streamperf.model.records import Counters, Rejected
from streamperf.settings import Settings
from streamperf.sink.progress import PROGRESS_VERSION, SinkProgress
from streamperf.state.notes import Notes, PartitionNote, read_notes

Offsets = dict[TopicPartition, int]

# How far to look back for a topic's last records. Transaction markers take offsets too.
_LOOK_BACK = 16


class MissingTopics(StreamperfError):
    """The cluster does not exist, or not all of it."""


class PartitionsChanged(StreamperfError):
    """A topic's number of partitions is not the cluster's."""


class Clients(NamedTuple):
    admin: AIOKafkaAdminClient
    committed: AIOKafkaConsumer
    # Its end offsets include open transactions, whose records somebody will still have to read.
    uncommitted: AIOKafkaConsumer


@asynccontextmanager
async def open_probe(settings: Settings) -> AsyncIterator["Probe"]:
    async with open_admin(settings) as admin:
        counts = await partition_counts(admin, settings)
        advice = (
            "Check --cluster, and that this user may describe its topics. `streamperf worker` creates them."
        )
        if not counts:
            clusters = sorted(
                t.removesuffix(".journal") for t in await admin.list_topics() if t.endswith(".journal")
            )
            others = f" (it has {', '.join(clusters[:10])})" if clusters else ""
            raise MissingTopics(f"Kafka has no cluster named {settings.cluster}{others}. {advice}")
        if missing := [settings.topic(name) for name in TOPICS if name not in (*counts, *LATER_TOPICS)]:
            raise MissingTopics(f"Kafka lacks the topics {', '.join(missing)}. {advice}")
        try:
            partitions = check_partitions(settings, counts)
        except StreamperfError as error:
            raise PartitionsChanged(str(error)) from None
        async with (
            open_consumer(settings, fetch_max_wait_ms=50, auto_offset_reset="earliest") as committed,
            open_consumer(settings, isolation_level="read_uncommitted") as uncommitted,
        ):
            yield Probe(settings, partitions, counts, Clients(admin, committed, uncommitted))


class Probe:
    def __init__(self, settings: Settings, partitions: int, names: Container[str], clients: Clients) -> None:
        def partitions_of(*names: str) -> list[TopicPartition]:
            return [
                TopicPartition(settings.topic(name), number)
                for name in names
                for number in range(partitions if TOPICS[name].partitioned else 1)
            ]

        self._settings = settings
        self._group = worker_group(settings)
        self._clients = clients
        self.input = partitions_of(*INPUT_TOPICS)
        self.journal = partitions_of("journal")
        self._noted, [self._partials] = partitions_of("events"), partitions_of("partials")
        self._names = names
        self._rejected = partitions_of("rejected")
        self._counters, self._sinks = partitions_of("counters", "sinks")
        self._progress: dict[str, SinkProgress] = {}
        self._progress_offset = 0

    async def starts(self, partitions: Sequence[TopicPartition]) -> Offsets:
        return dict(await self._clients.uncommitted.beginning_offsets(partitions))

    async def ends(self, partitions: Sequence[TopicPartition]) -> Offsets:
        return dict(await self._clients.uncommitted.end_offsets(partitions))

    async def checkpoints(self) -> Offsets:
        """How far the workers have committed each input partition."""
        committed = await self._clients.admin.list_consumer_group_offsets(self._group, partitions=self.input)
        return {p: max(0, committed[p].offset) if p in committed else 0 for p in self.input}

    async def partition_notes(self) -> tuple[list[PartitionNote], PartitionNote]:
        """Those of the input's partitions in order, and the roll-up's."""
        places = [*self._noted, self._partials]
        committed = await self._clients.admin.list_consumer_group_offsets(self._group, partitions=places)
        *notes, rollup = (
            PartitionNote.decode(committed[p].metadata if p in committed else "") for p in places
        )
        return notes, rollup

    async def notes(self) -> Notes:
        return await read_notes(self._settings) if "workers" in self._names else Notes([], [], [])

    async def topic_faults(self) -> list[TopicFault]:
        return await find_topic_faults(self._clients.admin, self._settings)

    async def arrival(self, partition: TopicPartition, offset: int) -> float | None:
        """When the first record from `offset` on arrived, if there is one."""
        bound_expansion()
        patience = self._settings.connect_timeout
        async for records in read_partition(self._clients.committed, partition, patience, offset):
            return float(records[0].timestamp / 1000)
        return None

    async def workers(self) -> int:
        return await count_workers(self._clients.admin, self._settings)

    async def counters(self) -> Counters | None:
        records = await self._last(self._counters)
        return decode_record(records[-1].value, Counters) if records else None

    async def rejects(self, count: int) -> list[Rejected]:
        """The latest ones, newest first."""
        found: list[Rejected] = []
        for partition in self._rejected:
            found += [
                decode_record(record.value, Rejected) for record in (await self._last(partition))[-count:]
            ]
        return sorted(found, key=lambda reject: -reject.time)[:count]

    async def sinks(self) -> list[SinkProgress]:
        """The last word of every sink that the cluster has had, newest first."""
        start, end = await self._readable(self._sinks)
        news = read_between(self._clients.committed, self._sinks, max(start, self._progress_offset), end)
        latest = {record.key: record.value async for record in news}
        for value in filter(None, latest.values()):
            progress = decode_record(value, SinkProgress, PROGRESS_VERSION)
            self._progress[progress.id] = progress
        self._progress_offset = end
        return sorted(self._progress.values(), key=lambda progress: -progress.time)

    async def _readable(self, partition: TopicPartition) -> tuple[int, int]:
        if self._clients.committed.assignment() != {partition}:
            self._clients.committed.assign([partition])
        start = (await self.starts([partition]))[partition]
        return start, (await self._clients.committed.end_offsets([partition]))[partition]

    async def _last(self, partition: TopicPartition) -> list[ConsumerRecord]:
        start, end = await self._readable(partition)
        while end > start:
            low = max(start, end - _LOOK_BACK)
            if records := [
                record async for record in read_between(self._clients.committed, partition, low, end)
            ]:
                return records
            end = low
        return []
