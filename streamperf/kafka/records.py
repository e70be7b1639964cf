"""Sending records and waiting for the broker's word, and reading partitions to their ends."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition

from streamperf.kafka.connection import explaining_silence, open_consumer
from streamperf.settings import Settings

# Few enough that handling them never holds up the event loop.
RECORDS_AT_ONCE = 2000


class Record(NamedTuple):
    # The short name, without the cluster's.
    topic: str
    partition: int
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes]] | None = None


async def send_records(producer: AIOKafkaProducer, settings: Settings, records: Iterable[Record]) -> None:
    """Return once the broker has them all. The caller sets the deadline."""
    receipts = []
    try:
        for topic, partition, value, key, headers in records:
            receipts.append(await producer.send(settings.topic(topic), value, key, partition, None, headers))
        await asyncio.gather(*receipts)
    finally:
        # Or asyncio would log each later failure as one that nobody retrieved.
        for receipt in receipts:
            receipt.cancel()


async def read_to_end(
    consumer: AIOKafkaConsumer, ends: Mapping[TopicPartition, int], patience: float = float("inf")
) -> AsyncIterator[list[ConsumerRecord]]:
    """From where the consumer stands to exactly `ends`, where it is left. Each list is of one partition.

    Raises TimeoutError when nothing has come for `patience` seconds.
    """
    heard_at = time.monotonic()
    # The position, unlike the last record's offset, also moves past transaction markers and aborted records.
    while unread := [place for place, end in ends.items() if await consumer.position(place) < end]:
        fetched = await consumer.getmany(*unread, timeout_ms=50, max_records=RECORDS_AT_ONCE)
        for place, records in fetched.items():
            if records[-1].offset >= ends[place]:
                consumer.seek(place, ends[place])
                records = [record for record in records if record.offset < ends[place]]
            if records:
                yield records
            await asyncio.sleep(0)
            heard_at = time.monotonic()
        if time.monotonic() - heard_at > patience:
            raise TimeoutError


async def read_partition(
    consumer: AIOKafkaConsumer, place: TopicPartition, patience: float, start: int = 0
) -> AsyncIterator[list[ConsumerRecord]]:
    """What one partition holds now, from `start` on. It replaces the consumer's assignment."""
    consumer.assign([place])
    async with asyncio.timeout(patience):
        starts, ends = await consumer.beginning_offsets([place]), await consumer.end_offsets([place])
    consumer.seek(place, max(start, starts[place]))
    async for records in read_to_end(consumer, ends, patience):
        yield records


async def read_table(settings: Settings, name: str) -> dict[bytes, bytes]:
    """The latest value of each key in a compacted topic of one partition."""
    place = TopicPartition(settings.topic(name), 0)
    latest: dict[bytes, bytes | None] = {}
    with explaining_silence(settings):
        async with open_consumer(settings, auto_offset_reset="earliest", fetch_max_wait_ms=20) as consumer:
            async for records in read_partition(consumer, place, 3 * settings.connect_timeout):
                latest |= {record.key: record.value for record in records}
    return {key: value for key, value in latest.items() if value is not None}


async def read_between(
    consumer: AIOKafkaConsumer, partition: TopicPartition, start: int, end: int
) -> AsyncIterator[ConsumerRecord]:
    """A stretch of a partition that is assigned. The caller sets the deadline."""
    consumer.seek(partition, start)
    async for records in read_to_end(consumer, {partition: end}):
        for record in records:
            yield record
