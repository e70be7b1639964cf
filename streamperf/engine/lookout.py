"""Noticing that topics were deleted or cut under a running worker, which Kafka's clients pass over in silence."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError

from streamperf.engine.shard import Resources, Shard, TopicChanged
from streamperf.kafka.catalog import BOOKS_TOPICS, TOPICS
from streamperf.kafka.topic_ids import topic_ids

LOOK_INTERVAL = 3.0


async def look_out(resources: Resources, shards: Callable[[], list[Shard]]) -> NoReturn:
    """Ends only by raising TopicChanged. It also keeps the worker's note fresh."""
    while True:
        await asyncio.sleep(LOOK_INTERVAL)
        # The checkpoints deal with a broker that is away.
        with suppress(KafkaError, TimeoutError):
            if resources.presence.is_due():
                await resources.presence.announce()
            # Asked for the offsets of a topic that has just been deleted, aiokafka would go on asking.
            await asyncio.wait_for(_compare(resources, shards()), LOOK_INTERVAL)


async def _compare(resources: Resources, shards: list[Shard]) -> None:
    topic, consumer = resources.settings.topic, resources.inspector
    ids = {(topic(name), extent.topic_id) for shard in shards for name, extent in shard.extents.items()}
    starts = {
        TopicPartition(topic(name), shard.number): extent.start
        for shard in shards
        for name, extent in shard.extents.items()
        if name in BOOKS_TOPICS
    }
    try:
        present = await topic_ids(consumer._client, [topic(name) for name in TOPICS])
    except UnknownTopicOrPartitionError as error:
        raise TopicChanged(f"topic {error.args[0]} was deleted") from None
    for name, _ in ids - present.items():
        raise TopicChanged(f"topic {name} was deleted and made again")
    if not shards:
        return
    written = {
        TopicPartition(topic(s.changelog_name), s.number): s.changelog_position for s in shards if s.is_open
    }
    for place, end in (await consumer.end_offsets(list(written))).items() if written else ():
        if end < written[place]:
            raise TopicChanged(f"topic {place.topic} has lost checkpoints")
    for place, _ in starts.items() - (await consumer.beginning_offsets(list(starts))).items():
        raise TopicChanged(f"records of {place.topic} were deleted")
