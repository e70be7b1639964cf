"""The operator's answers to what `status` found."""

import re

from aiokafka import TopicPartition

from streamperf.errors import StreamperfError
from streamperf.kafka.catalog import INPUT_TOPICS
from streamperf.kafka.connection import explaining_silence, open_consumer
from streamperf.kafka.extents import read_extents
from streamperf.query.status.probe import open_probe
from streamperf.settings import Settings
from streamperf.state.notes import Accepted, SetAside, give_order


async def set_aside(settings: Settings, record: str) -> None:
    """`record` is TOPIC:PARTITION:OFFSET."""
    match = re.fullmatch(r"(\w+):(\d{1,9}):(\d{1,18})", record.removeprefix(settings.topic("")))
    if not match or match[1] not in INPUT_TOPICS:
        raise StreamperfError(f"{record!r} names no input record. Give it as `status` does: events:3:10452")
    name, partition, offset = match[1], int(match[2]), int(match[3])
    place = TopicPartition(settings.topic(name), partition)
    with explaining_silence(settings):
        async with open_probe(settings) as probe, open_consumer(settings) as consumer:
            if place not in probe.input:
                raise StreamperfError(f"topic {place.topic} has no partition {partition}")
            read = (await probe.checkpoints())[place]
            extent = (await read_extents(consumer, settings, [name], partition))[name]
    if offset < read:
        raise StreamperfError(
            f"record {record} has been read already. `streamperf retract` takes a job back."
        )
    if offset >= extent.end:
        raise StreamperfError(f"there is no record {record}: that partition ends at offset {extent.end}")
    await give_order(
        settings, SetAside(topic=name, topic_id=extent.topic_id, partition=partition, offset=offset)
    )


async def accept_losses(settings: Settings) -> int:
    """Returns how many were new."""
    with explaining_silence(settings):
        async with open_probe(settings) as probe:
            (notes, rollup), accepted = await probe.partition_notes(), (await probe.notes()).accepted
    losses = [loss for note in (*notes, rollup) for loss in note.losses]
    await give_order(settings, Accepted(losses=losses))
    return len({loss.message for loss in losses if loss not in accepted})
