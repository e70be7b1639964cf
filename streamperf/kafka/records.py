"""Sending records and waiting for the broker's word, and reading a stretch of one partition."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition

from streamperf.settings import Settings


class Record(NamedTuple):
    # The short name, without the cluster's.
    topic: str
    partition: int
    value: bytes
    key: bytes | None = None


async def send_records(producer: AIOKafkaProducer, settings: Settings, records: Iterable[Record]) -> None:
    """Return once the broker has them all. The caller sets the deadline."""
    receipts = []
    try:
        for topic, partition, value, key in records:
            receipts.append(await producer.send(settings.topic(topic), value, key, partition))
        await asyncio.gather(*receipts)
    finally:
        # Or asyncio would log each later failure as one that nobody retrieved.
        for receipt in receipts:
            receipt.cancel()


async def read_between(
    consumer: AIOKafkaConsumer, partition: TopicPartition, start: int, end: int
) -> AsyncIterator[ConsumerRecord]:
    """From `start` to at least `end` of a partition that is assigned. The caller sets the deadline."""
    if start < end:
        consumer.seek(partition, start)
        # The position, unlike the last record's offset, also moves past transaction markers and aborted records.
        while await consumer.position(partition) < end:
            for record in (await consumer.getmany(partition, timeout_ms=50)).get(partition, ()):
                yield record
