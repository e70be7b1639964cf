"""Writing one partition's checkpoints, each whole or not at all."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, NodeNotReadyError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.structs import OffsetAndMetadata

from streamperf.core.outputs import Message
from streamperf.kafka.connection import open_producer
from streamperf.kafka.topics import worker_group
from streamperf.settings import Settings

# A transaction is given up when nothing is acknowledged for this long. The widest job's may take longer in all.
PATIENCE = 30
# The longest that a broker allows by default.
MAX_TRANSACTION_SECONDS = 900
BATCH_BYTES = 512_000
_NO_HEADERS: list[tuple[str, bytes]] = []


class Writer:
    """The only producer that may write under one transactional id. After any error it must be thrown away."""

    _deadline: asyncio.Timeout
    # What stamps the records. Retention goes by the stamps, and a broker refuses those that are far ahead.
    now: Callable[[], float]

    def __init__(self, settings: Settings, producer: AIOKafkaProducer, closing: AsyncExitStack) -> None:
        self._settings = settings
        self._producer = producer
        self._closing = closing
        self.now = time.time
        _send_commits_once(producer)

    @classmethod
    async def fence(cls, settings: Settings, name: str) -> "Writer":
        """Take the id over. Kafka first completes the former owner's transaction, and refuses all its later writes."""
        closing = AsyncExitStack()
        longest = min(max(PATIENCE, settings.stall_timeout), MAX_TRANSACTION_SECONDS)
        producer = open_producer(
            settings,
            transactional_id=settings.topic(name),
            transaction_timeout_ms=int(longest * 1000),
            max_batch_size=BATCH_BYTES,
            retry_backoff_ms=25,
        )
        return cls(settings, await closing.enter_async_context(producer), closing)

    async def close(self) -> None:
        await self._closing.aclose()

    @asynccontextmanager
    async def transaction(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> AsyncIterator[None]:
        """Commit what is written inside, with the input offsets that it stands for."""
        async with asyncio.timeout(PATIENCE) as self._deadline:
            await self._producer.begin_transaction()
            yield
            await self.add_offsets(offsets)
            await self.commit()

    async def prove_ownership(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Raises if another has taken the id over. Nothing is committed."""
        async with asyncio.timeout(PATIENCE):
            await self._producer.begin_transaction()
            await self.add_offsets(offsets)
            await self._producer.abort_transaction()

    async def write(self, topic: str, partition: int, messages: Iterable[Message]) -> list[int]:
        """Append messages, and return their offsets.

        Every send is awaited, because aiokafka would commit a transaction in which one had failed.
        """
        offsets: list[int] = []
        batch, count, now = self._producer.create_batch(), 0, int(self.now() * 1000)
        # The batch's own `append` would double the cost of this one, which is compiled.
        append = batch._builder.append
        for key, value in messages:
            if append(count, now, key, value, _NO_HEADERS) is None:
                offsets += await self._send(topic, partition, batch, count)
                batch, count = self._producer.create_batch(), 0
                append = batch._builder.append
                append(count, now, key, value, _NO_HEADERS)
            count += 1
        if count:
            offsets += await self._send(topic, partition, batch, count)
        return offsets

    async def add_offsets(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        if offsets:
            await self._producer.send_offsets_to_transaction(offsets, worker_group(self._settings))

    async def commit(self) -> None:
        await self._producer.commit_transaction()

    async def _send(self, topic: str, partition: int, batch: BatchBuilder, count: int) -> range:
        batch._relative_offset = count
        sent = await (
            await self._producer.send_batch(batch, self._settings.topic(topic), partition=partition)
        )
        if not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + PATIENCE)
        return range(sent.offset, sent.offset + count)


def _send_commits_once(producer: AIOKafkaProducer) -> None:
    """Make an unanswered commit fatal, where aiokafka would send it again.

    The first could still arrive, and in this version of the protocol it would commit half of the next transaction.
    """
    send = producer.client.send

    async def send_once(node: int, request: object, **options: Any) -> Any:
        try:
            return await send(node, request, **options)
        except KafkaError as error:
            if isinstance(request, EndTxnRequest) and not isinstance(error, NodeNotReadyError):
                raise ConnectionError(f"no answer to a commit: {error!r}") from error
            raise

    producer.client.send = send_once
