"""Opening Kafka clients from settings, with failures that say what to do."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError

from streamperf.errors import StreamperfError
from streamperf.model.limits import MAX_RECORD_BYTES
from streamperf.settings import Settings


class BrokerUnreachable(StreamperfError):
    """No broker answered."""


def client_options(settings: Settings) -> dict[str, Any]:
    """The arguments that every aiokafka client takes: where the brokers are, and how to log in."""
    return {"bootstrap_servers": settings.broker.split(","), "client_id": "streamperf"}


@asynccontextmanager
async def open_producer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
    defaults = {
        "enable_idempotence": True,
        "compression_type": "lz4",
        "max_request_size": 2 * MAX_RECORD_BYTES,
    }
    producer = AIOKafkaProducer(**client_options(settings) | defaults | options)
    try:
        await _start(producer, settings)
        yield producer
    finally:
        await producer.stop()


@asynccontextmanager
async def open_consumer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer of committed records only, which commits no offset unless asked."""
    defaults = {"isolation_level": "read_committed", "enable_auto_commit": False}
    consumer = AIOKafkaConsumer(**client_options(settings) | defaults | options)
    try:
        await _start(consumer, settings)
        yield consumer
    finally:
        await consumer.stop()


@asynccontextmanager
async def open_admin(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        await _start(admin, settings)
        yield admin
    finally:
        await admin.close()


async def _start(client: Any, settings: Settings) -> None:
    try:
        async with asyncio.timeout(settings.connect_timeout):
            await client.start()
    except (KafkaConnectionError, TimeoutError):
        raise BrokerUnreachable(
            f"no Kafka broker answers at {settings.broker}. Check --broker, or start one with `streamperf up`."
        ) from None
