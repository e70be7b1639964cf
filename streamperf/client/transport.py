"""Sending parcels to their partitions, and waiting for the broker's word."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress

import msgpack
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from streamperf.client.loop import PrivateLoop
from streamperf.client.spool import Parcel, Spool
from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_producer
from streamperf.kafka.placement import pack_events, partition_of
from streamperf.settings import Settings


class Transport:
    """A blocking connection, for one thread. It connects when first used, and again after a failure."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loop: PrivateLoop | None = None
        self._open = AsyncExitStack()
        self._producer: AIOKafkaProducer | None = None
        self._partitions: dict[str, int] = {}

    def send(self, parcels: Sequence[Parcel]) -> None:
        """Return once the broker has all of them. After a StreamperfError it may have any of them."""
        if not parcels:
            return
        self._loop = self._loop or PrivateLoop()
        try:
            self._loop.run_until_complete(self._send(parcels))
        except BaseException:
            self.close()
            raise

    def drain(self, spool: Spool) -> int:
        """Send all that waits in the spool, and return how many events that was."""
        sent = 0
        while True:
            with spool.claim() as claim:
                self.send(claim.parcels)
            if not claim.segments:
                return sent
            sent += len(claim.parcels)

    def close(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            loop.run_until_complete(self._disconnect())
            loop.finish()

    async def _send(self, parcels: Sequence[Parcel]) -> None:
        timeout = self._settings.connect_timeout
        if self._producer is None:
            # Repeats change nothing, so there is no need to wait for a producer id.
            options = {"enable_idempotence": False, "acks": "all", "request_timeout_ms": int(timeout * 1000)}
            self._producer = await self._open.enter_async_context(open_producer(self._settings, **options))
        try:
            async with asyncio.timeout(timeout):
                await self._count_partitions(self._producer, {topic for topic, _, _ in parcels})
                await self._produce(self._producer, parcels)
        except TimeoutError:
            raise StreamperfError(
                f"the broker at {self._settings.broker} did not answer within {timeout:g} s."
            ) from None
        except (KafkaError, OSError) as error:
            raise StreamperfError(
                f"the broker at {self._settings.broker} did not take the events: {error}."
            ) from None

    async def _count_partitions(self, producer: AIOKafkaProducer, topics: set[str]) -> None:
        if missing := topics - self._partitions.keys():
            # Asking for a topic by name would make some brokers create it, with the wrong settings.
            cluster = await producer.client.fetch_all_metadata()
            for topic in sorted(missing):
                name = self._settings.topic(topic)
                if not (partitions := cluster.partitions_for_topic(name)):
                    raise StreamperfError(
                        f"the broker at {self._settings.broker} shows no topic {name}. "
                        "Check --cluster, or start `streamperf worker`, which creates it."
                    )
                self._partitions[topic] = len(partitions)

    async def _produce(self, producer: AIOKafkaProducer, parcels: Iterable[Parcel]) -> None:
        by_partition: defaultdict[tuple[str, int], list[Parcel]] = defaultdict(list)
        for parcel in parcels:
            topic, key, _ = parcel
            by_partition[topic, partition_of(key, self._partitions[topic])].append(parcel)
        receipts = [
            await producer.send(self._settings.topic(topic), record, record_key, partition)
            for (topic, partition), neighbours in by_partition.items()
            for record_key, record in _records(neighbours)
        ]
        await asyncio.gather(*receipts)

    async def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        self._partitions = {}
        # Stopping waits for unanswered requests, which a hung broker never answers.
        with suppress(TimeoutError, KafkaError):
            await asyncio.wait_for(self._open.aclose(), 0.1)
        if producer is not None:
            await producer.client.close()


def _records(parcels: Sequence[Parcel]) -> Iterator[tuple[bytes | None, bytes]]:
    """Keys and values. A record has a key if all its events have the same."""
    start = 0
    for record in pack_events([event for _, _, event in parcels]):
        header = msgpack.Unpacker()
        header.feed(record[:5])
        stop = start + header.read_array_header()
        key = parcels[start][1]
        yield key.encode() if all(parcel[1] == key for parcel in parcels[start:stop]) else None, record
        start = stop
