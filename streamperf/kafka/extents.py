"""Which topic stands behind a name, and what one of its partitions holds."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from streamperf.kafka.topic_ids import topic_ids
from streamperf.settings import Settings


class Extent(NamedTuple):
    topic_id: str
    start: int
    end: int


async def read_extents(
    consumer: AIOKafkaConsumer, settings: Settings, names: Iterable[str], partition: int
) -> dict[str, Extent]:
    """By the topics' short names."""
    places = {name: TopicPartition(settings.topic(name), partition) for name in names}
    ids = await topic_ids(consumer._client, [place.topic for place in places.values()])
    wanted = list(places.values())
    starts, ends = await asyncio.gather(consumer.beginning_offsets(wanted), consumer.end_offsets(wanted))
    return {name: Extent(ids[place.topic], starts[place], ends[place]) for name, place in places.items()}
