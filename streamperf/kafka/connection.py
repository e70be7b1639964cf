"""Opening Kafka clients from settings, with failures that say what to do."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient

from streamperf.kafka.logs import tame_aiokafka
from streamperf.kafka.probe import find_broker
from streamperf.kafka.resets import survive_resets
from streamperf.kafka.security import (
    AccessDenied,
    BadCredentials,
    BrokerUnreachable,
    ConnectionFailure,
    ProtocolMismatch,
    TlsFailure,
    security_options,
)
from streamperf.kafka.stopping import stop_client, stop_producer
from streamperf.model.limits import MAX_RECORD_BYTES
from streamperf.settings import Settings

__all__ = [
    "AccessDenied",
    "BadCredentials",
    "BrokerUnreachable",
    "ConnectionFailure",
    "ProtocolMismatch",
    "TlsFailure",
    "client_options",
    "explaining_denials",
    "explaining_silence",
    "open_admin",
    "open_consumer",
    "open_producer",
]

_DENIED = {
    errors.TopicAuthorizationFailedError: "a topic",
    errors.GroupAuthorizationFailedError: "a consumer group",
    errors.TransactionalIdAuthorizationFailed: "a transactional id",
    errors.ClusterAuthorizationFailedError: "writing or administration",
}

# After an error the unsent records matter less than telling of it.
_STOP_SECONDS_AFTER_ERROR = 0.5

tame_aiokafka()
survive_resets()


def client_options(settings: Settings) -> dict[str, Any]:
    """The arguments that every aiokafka client takes: where the brokers are, and how to log in."""
    servers = [str(address) for address in settings.addresses()]
    return {"bootstrap_servers": servers, "client_id": "streamperf", **security_options(settings)}


@asynccontextmanager
async def open_producer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
    """Await each send inside the block: leaving it waits no longer than `connect_timeout` for the broker."""
    defaults = {
        "enable_idempotence": True,
        "compression_type": "snappy",  # aiokafka runs lz4 at level 9, which is twelve times as slow
        "max_request_size": 2 * MAX_RECORD_BYTES,
    }
    producer = AIOKafkaProducer(**await _working_options(settings) | defaults | options)
    patience = _STOP_SECONDS_AFTER_ERROR
    with explaining_denials(settings):
        try:
            await _start(producer, settings)
            yield producer
            patience = settings.connect_timeout
        finally:
            await stop_producer(producer, patience)


@asynccontextmanager
async def open_consumer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer of committed records only, which commits no offset unless asked."""
    defaults = {"isolation_level": "read_committed", "enable_auto_commit": False}
    consumer = AIOKafkaConsumer(**await _working_options(settings) | defaults | options)
    with explaining_denials(settings):
        try:
            await _start(consumer, settings)
            yield consumer
        finally:
            await stop_client(consumer, consumer._client)


@asynccontextmanager
async def open_admin(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**await _working_options(settings))
    with explaining_denials(settings):
        try:
            await _start(admin, settings)
            yield admin
        finally:
            await admin.close()


@contextmanager
def explaining_denials(settings: Settings) -> Iterator[None]:
    """Turn Kafka's authorization errors into AccessDenied."""
    try:
        yield
    except tuple(_DENIED) as error:
        detail = f" ({error.args[0]})" if error.args else ""
        raise AccessDenied(
            f"Kafka's ACLs deny this user {_DENIED[type(error)]} of cluster {settings.cluster}{detail}. "
            "Check --cluster, and grant the ACLs that docs/kafka.md lists for this role."
        ) from None


@contextmanager
def explaining_silence(settings: Settings) -> Iterator[None]:
    """Turn a reader's timeouts and Kafka's errors into ones that name the broker."""
    try:
        with explaining_denials(settings):
            yield
    except TimeoutError:
        raise BrokerUnreachable(f"Kafka at {settings.broker} stopped answering") from None
    except errors.KafkaError as error:
        raise BrokerUnreachable(f"cannot read from Kafka at {settings.broker}: {error}") from None


async def _working_options(settings: Settings) -> dict[str, Any]:
    # aiokafka would try the brokers one by one, and wait 40 s for each that is silent.
    return client_options(settings) | {"bootstrap_servers": [str(await find_broker(settings))]}


async def _start(client: Any, settings: Settings) -> None:
    try:
        async with asyncio.timeout(settings.connect_timeout):
            await client.start()
    except (errors.KafkaConnectionError, TimeoutError):
        raise BrokerUnreachable(
            f"Kafka at {settings.broker} answered, but then did not get ready within "
            f"{settings.connect_timeout:g} s. It may be starting, stopping or short of brokers: try again."
        ) from None
