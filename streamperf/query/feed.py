"""Reading one topic: what it holds now, and then what comes. A broker that goes away is an error."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import BrokerUnreachable, explaining_silence, open_admin, open_consumer
from streamperf.kafka.records import RECORDS_AT_ONCE, read_to_end
from streamperf.kafka.topic_ids import topic_ids
from streamperf.kafka.topics import partition_counts
from streamperf.settings import Settings

# A partition's number, and some of its records.
Fetched = tuple[int, list[ConsumerRecord]]

RETRY_SECONDS = 1.0
_QUIET_MS = 3000
# Compaction drops a deletion after 15 minutes, so a reader that stood still for long must start again.
_LONGEST_PAUSE = 300.0


class NoSuchCluster(StreamperfError):
    """The broker answers, and has no topics of this cluster."""


class Feed:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, partitions: int, patience: float) -> None:
        self.partitions = partitions
        self._consumer = consumer
        self._places = [TopicPartition(topic, number) for number in range(partitions)]
        self._patience = patience

    async def ends(self) -> dict[int, int]:
        ends = await asyncio.wait_for(self._consumer.end_offsets(self._places), self._patience)
        return {place.partition: end for place, end in ends.items()}

    async def topic_id(self) -> str:
        topic: str = self._places[0].topic
        return (await asyncio.wait_for(topic_ids(self._consumer._client, [topic]), self._patience))[topic]

    async def backlog(self, last: int = 0) -> AsyncIterator[Fetched]:
        """The records that exist now: all, or those at the `last` offsets of each partition."""
        consumer, places = self._consumer, self._places
        async with asyncio.timeout(self._patience):
            starts, ends = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
        consumer.assign(places)
        for place in places:
            consumer.seek(place, max(starts[place], ends[place] - last if last else 0))
        async for records in read_to_end(consumer, ends, 3 * self._patience):
            yield records[0].partition, records

    async def news(self) -> AsyncIterator[Fetched]:
        """What comes after the backlog, without end."""
        while True:
            asked_at = time.time()
            fetched = await self._consumer.getmany(timeout_ms=_QUIET_MS, max_records=RECORDS_AT_ONCE)
            if not fetched:
                # A consumer that has lost its broker only falls silent.
                await self.ends()
            if time.time() - asked_at > _LONGEST_PAUSE:
                raise TimeoutError
            for place, records in fetched.items():
                yield place.partition, records
            await asyncio.sleep(0)


@asynccontextmanager
async def open_feed(settings: Settings, name: str) -> AsyncIterator[Feed]:
    with explaining_silence(settings):
        async with open_admin(settings) as admin:
            counts = await asyncio.wait_for(partition_counts(admin, settings), settings.connect_timeout)
        if not counts.get(name):
            raise NoSuchCluster(
                f"Kafka at {settings.broker} has no cluster named {settings.cluster}. "
                "Check --cluster, or start `streamperf worker`, which creates it."
            )
        async with open_consumer(settings, auto_offset_reset="none", retry_backoff_ms=250) as consumer:
            yield Feed(consumer, settings.topic(name), counts[name], settings.connect_timeout)


async def keep_reading(
    settings: Settings,
    name: str,
    read: Callable[[Feed], Awaitable[None]],
    on_failure: Callable[[StreamperfError], None],
) -> NoReturn:
    """Call `read` with a new feed each time that it fails, until `on_failure` raises."""
    while True:
        try:
            async with open_feed(settings, name) as feed:
                await read(feed)
        except StreamperfError as error:
            on_failure(error)
            is_passing = isinstance(error, BrokerUnreachable | NoSuchCluster)
            await asyncio.sleep(RETRY_SECONDS if is_passing else 15 * RETRY_SECONDS)
