"""The role that turns Slurm's jobcomp/kafka topics into events.

Offsets are committed after the events are acknowledged. A message that is read again gives the same events,
which count once.
"""

import asyncio
import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError

from streamperf.errors import InvalidEvent, StreamperfError
from streamperf.formats.slurm.jobcomp import cluster_of, message_events
from streamperf.health import Vitals
from streamperf.importing.batches import Batch
from streamperf.importing.checking import check_events
from streamperf.importing.publishing import batch_records
from streamperf.kafka.connection import BrokerUnreachable, open_consumer, open_producer
from streamperf.kafka.records import read_to_end, send_records
from streamperf.kafka.stopping import run_until_stopped
from streamperf.kafka.topic_ids import require_access
from streamperf.kafka.topics import TOPICS, ensure_topics
from streamperf.model.intake import OverLimit, Refusal
from streamperf.model.rejects import rejected
from streamperf.settings import Settings
from streamperf.text import printable

log = logging.getLogger(__name__)

_BATCH_MESSAGES = 1000
_POLL_MS = 500
_RETRY_SECONDS = 1.0
# Time to commit the batch in hand and leave the group, unless the broker is gone.
_GRACE_SECONDS = 5.0
# How soon a topic is found that Slurm creates later, and a broker that is gone is missed.
_LOOK_SECONDS = 5.0


class SlurmFeed(NamedTuple):
    topics: Sequence[str]
    # Stands for the cluster's name in job ids.
    source: str | None = None


def bridge_group(settings: Settings) -> str:
    return settings.topic("slurm")


async def run_bridge(settings: Settings, feed: SlurmFeed, health: str | None = None) -> None:
    """Run until SIGTERM or SIGINT."""
    if own := set(feed.topics).intersection(map(settings.topic, TOPICS)):
        raise StreamperfError(f"{min(own)} is streamperf's own topic. Give --topic those that Slurm writes.")
    vitals = Vitals(settings.stall_timeout)
    vitals.start(health)
    stop = asyncio.Event()
    await run_until_stopped(_Bridge(settings, feed, vitals, stop).run(), stop, _GRACE_SECONDS)


def _cluster_named(messages: Sequence[ConsumerRecord]) -> str | None:
    return next(filter(None, (cluster_of(message.value or b"") for message in messages)), None)


class _Bridge:
    def __init__(self, settings: Settings, feed: SlurmFeed, vitals: Vitals, stop: asyncio.Event) -> None:
        self._settings = settings
        self._feed = feed
        self._vitals = vitals
        self._stop = stop
        self._status = ""
        self._clusters: dict[str, str] = {}

    async def run(self) -> None:
        while not self._stop.is_set():
            self._vitals.beat()
            try:
                await self._connect()
            except BrokerUnreachable as error:
                self._report(str(error), ready=False)
            except (KafkaError, TimeoutError) as error:
                self._report(
                    f"Kafka at {self._settings.broker} is not answering as it should ({error!r})", ready=False
                )
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), _RETRY_SECONDS)

    async def _connect(self) -> None:
        settings = self._settings
        partitions = await ensure_topics(settings)
        session_ms = int(settings.session_timeout * 1000)
        async with (
            open_producer(settings, max_batch_size=2**18) as producer,
            open_consumer(
                settings,
                group_id=bridge_group(settings),
                auto_offset_reset="earliest",
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=session_ms // 5,
                metadata_max_age_ms=int(_LOOK_SECONDS * 1000),
            ) as consumer,
        ):
            # Subscribing by name would make some brokers create a topic that was mistyped.
            consumer.subscribe(pattern=f"^({'|'.join(map(re.escape, self._feed.topics))})$")
            next_look = 0.0
            while not self._stop.is_set():
                if time.monotonic() >= next_look:
                    await self._look(consumer)
                    next_look = time.monotonic() + _LOOK_SECONDS
                await self._forward(consumer, producer, partitions)
                self._vitals.beat()

    async def _forward(self, consumer: AIOKafkaConsumer, producer: AIOKafkaProducer, partitions: int) -> None:
        polled = await consumer.getmany(timeout_ms=_POLL_MS, max_records=_BATCH_MESSAGES)
        if not polled:
            return
        batch = Batch()
        for place, messages in polled.items():
            cluster = self._feed.source or await self._cluster(consumer, place.topic, messages)
            for message in messages:
                self._translate(message, cluster, batch)
        async with asyncio.timeout(self._settings.stall_timeout / 2):
            await send_records(producer, self._settings, batch_records(batch, self._settings, partitions))
            # After a rebalance, the partitions' new owner reads these messages again.
            with suppress(CommitFailedError, IllegalStateError):
                await consumer.commit({place: messages[-1].offset + 1 for place, messages in polled.items()})
        if batch.rejected:
            first = batch.rejected[0]
            log.warning(
                "rejected %d messages; the first is in %s, partition %s, at offset %s: %s",
                *(len(batch.rejected), first.source, first.partition, first.offset, printable(first.reason)),
            )

    async def _cluster(
        self, consumer: AIOKafkaConsumer, topic: str, messages: Sequence[ConsumerRecord]
    ) -> str:
        """For the messages that name none: what the topic's others say, else its name, which is the default."""
        if named := _cluster_named(messages):
            self._clusters[topic] = named
        elif topic not in self._clusters:
            places = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            named = _cluster_named(await self._latest(places))
            self._clusters[topic] = named or topic.removesuffix("-job-start")
        return self._clusters[topic]

    async def _latest(self, places: list[TopicPartition]) -> list[ConsumerRecord]:
        async with (
            open_consumer(self._settings, auto_offset_reset="earliest") as consumer,
            asyncio.timeout(self._settings.stall_timeout / 2),
        ):
            consumer.assign(places)
            ends = await consumer.end_offsets(places)
            for place, end in ends.items():
                consumer.seek(place, max(0, end - _BATCH_MESSAGES))
            return [record async for records in read_to_end(consumer, ends) for record in records]

    def _translate(self, message: ConsumerRecord, cluster: str, batch: Batch) -> None:
        data = message.value or b""
        try:
            batch.events += check_events(message_events(data, self._feed.source, cluster))
        except InvalidEvent as error:
            refusal = Refusal("limit" if isinstance(error, OverLimit) else "invalid", printable(error), data)
            batch.rejected.append(
                rejected(
                    refusal, time.time(), message.topic, partition=message.partition, offset=message.offset
                )
            )

    async def _look(self, consumer: AIOKafkaConsumer) -> None:
        """A poll is as empty when no broker answers as when no job ends, so ask for the topics."""
        try:
            async with asyncio.timeout(self._settings.connect_timeout):
                found = set(self._feed.topics) & await consumer.topics()
        except (KafkaError, TimeoutError):
            self._report(f"Kafka at {self._settings.broker} does not answer; waiting for it", ready=False)
            return
        missing = [topic for topic in self._feed.topics if topic not in found]
        await require_access(consumer._client, missing)
        parts = [f"reading {', '.join(sorted(found))}"] if found else []
        parts += [f"waiting for Slurm to create {', '.join(missing)}"] if missing else []
        self._report("; ".join(parts), ready=True)

    def _report(self, status: str, ready: bool) -> None:
        if status != self._status:
            log.log(logging.INFO if ready else logging.WARNING, "%s", status)
        self._status, self._vitals.ready = status, ready
