"""Sending parcels to their partitions, and waiting for the broker's word."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress

from aiokafka import AIOKafkaProducer
from aiokafka.errors import BrokerResponseError, KafkaError, TopicAuthorizationFailedError

from streamperf.client.loop import PrivateLoop
from streamperf.client.publish.spool import Claim, Parcel, Spool
from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_producer
from streamperf.kafka.placement import partition_of
from streamperf.kafka.records import Record, send_records
from streamperf.kafka.topics import INPUT_TOPICS
from streamperf.model.packing import pack_events
from streamperf.settings import Settings

# Events that a working broker will not take, each with the reason. Trying again at once would not help.
Refusals = dict[Parcel, str]


class Transport:
    """A blocking connection, for one thread. It connects when first used, and again after a failure."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loop: PrivateLoop | None = None
        self._open = AsyncExitStack()
        self._producer: AIOKafkaProducer | None = None
        self._partitions: dict[str, int] = {}

    def send(self, parcels: Sequence[Parcel]) -> Refusals:
        """Return once the broker has taken or refused each. After a StreamperfError it may have any of them."""
        if not parcels:
            return {}
        self._loop = self._loop or PrivateLoop()
        try:
            return self._loop.run_until_complete(self._send(parcels))
        except BaseException:
            self.close()
            raise

    def send_claim(self, spool: Spool) -> tuple[Claim, Refusals]:
        """Send the oldest of what waits in the spool. The claim has no segments if nothing does."""
        with spool.claim() as claim:
            refusals = self.send(claim.parcels)
            claim.unsent.update(refusals)
        return claim, refusals

    def drain(self, spool: Spool) -> tuple[int, Counter[str]]:
        """Send all that waits in the spool. Return how many events were taken, and how many refused, by reason."""
        offered = 0
        refused: Counter[str] = Counter()
        while True:
            claim, refusals = self.send_claim(spool)
            if not claim.segments:
                return offered - refused.total(), refused
            offered += len(claim.parcels)
            refused.update(refusals[parcel] for parcel in claim.parcels if parcel in refusals)

    def close(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            loop.run_until_complete(self._disconnect())
            loop.finish()

    async def _send(self, parcels: Sequence[Parcel]) -> Refusals:
        timeout = self._settings.connect_timeout
        if self._producer is None:
            # Repeats change nothing, so there is no need to wait for a producer id.
            options = {"enable_idempotence": False, "acks": "all", "request_timeout_ms": int(timeout * 1000)}
            self._producer = await self._open.enter_async_context(open_producer(self._settings, **options))
        try:
            async with asyncio.timeout(timeout):
                await self._count_partitions(self._producer, {topic for topic, _, _ in parcels})
                return await self._produce(self._producer, parcels)
        except TimeoutError:
            raise StreamperfError(
                f"Kafka at {self._settings.broker} did not answer within {timeout:g} s."
            ) from None
        except (KafkaError, OSError) as error:
            raise StreamperfError(
                f"Kafka at {self._settings.broker} did not take the events: {error}."
            ) from None

    async def _count_partitions(self, producer: AIOKafkaProducer, topics: set[str]) -> None:
        if topics - self._partitions.keys():
            # Asking for a topic by name would make some brokers create it, with the wrong settings.
            cluster = await producer.client.fetch_all_metadata()
            for topic in INPUT_TOPICS:
                if partitions := cluster.partitions_for_topic(self._settings.topic(topic)):
                    self._partitions[topic] = len(partitions)
        if not self._partitions:
            raise StreamperfError(
                f"Kafka at {self._settings.broker} shows no topic {self._settings.topic(min(topics))}. "
                "Check --cluster, or start `streamperf worker`, which creates it."
            )

    async def _produce(self, producer: AIOKafkaProducer, parcels: Iterable[Parcel]) -> Refusals:
        refusals: Refusals = {}
        by_partition: defaultdict[tuple[str, int], list[Parcel]] = defaultdict(list)
        for parcel in parcels:
            topic, key, _ = parcel
            if topic in self._partitions:
                by_partition[topic, partition_of(key, self._partitions[topic])].append(parcel)
            else:
                # Kafka hides a topic from a user who has no ACL on it.
                refusals[parcel] = self._denial(topic)

        async def send(topic: str, partition: int, neighbours: list[Parcel]) -> None:
            records = (Record(topic, partition, value, key) for key, value in _records(neighbours))
            try:
                await send_records(producer, self._settings, records)
            except BrokerResponseError as error:
                if error.retriable:
                    raise
                reason = f"Kafka at {self._settings.broker} refuses events for {self._settings.topic(topic)}: {error}."
                denied = isinstance(error, TopicAuthorizationFailedError)
                refusals.update(dict.fromkeys(neighbours, self._denial(topic) if denied else reason))

        await asyncio.gather(*(send(*place, neighbours) for place, neighbours in by_partition.items()))
        return refusals

    def _denial(self, topic: str) -> str:
        return (
            f"Kafka at {self._settings.broker} does not let this user write to {self._settings.topic(topic)}. "
            "Check that the topic exists, and grant the ACLs that docs/kafka.md lists for a publisher."
        )

    async def _disconnect(self) -> None:
        self._producer, self._partitions = None, {}
        # Whatever is still unanswered is in the spool by now, or on its way there.
        with suppress(TimeoutError, KafkaError):
            await asyncio.wait_for(self._open.aclose(), 0.1)


def _records(parcels: Sequence[Parcel]) -> Iterator[tuple[bytes | None, bytes]]:
    """Keys and values. A record has a key if all its events have the same."""
    for value, span in pack_events([event for _, _, event in parcels]):
        keys = {key for _, key, _ in parcels[span]}
        yield keys.pop().encode() if len(keys) == 1 else None, value
