"""Sending an import's batches to Kafka."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from aiokafka.errors import KafkaError

from streamperf.errors import StreamperfError
from streamperf.importing.batches import Batch
from streamperf.importing.bookmarks import BOOKMARK_VERSION, Bookmark, bookmark_key
from streamperf.importing.comparing import compared_batches
from streamperf.importing.importer import Importer
from streamperf.kafka.connection import open_producer
from streamperf.kafka.control import rejection
from streamperf.kafka.placement import partition_of
from streamperf.kafka.records import Record, read_table, send_records
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import decode_record, encode_json
from streamperf.model.events import Event, event_key, event_topic
from streamperf.model.packing import pack_events
from streamperf.settings import Settings


async def publish(settings: Settings, importer: Importer) -> None:
    """Create the topics if need be, and return once Kafka has everything that the importer gave."""
    partitions = await ensure_topics(settings)
    keys = {path: bookmark_key(path, importer.options.source) for path in importer.followed}
    stored = await read_table(settings, "imports") if keys else {}
    bookmarks = {
        path: decode_record(stored[key], Bookmark, BOOKMARK_VERSION)
        for path, key in keys.items()
        if key in stored
    }
    try:
        async with open_producer(settings, max_batch_size=2**18) as producer:
            async for batch in compared_batches(settings, importer, bookmarks):
                marks = [
                    Record("imports", 0, encode_json(at), keys[path]) for path, at in batch.bookmarks.items()
                ]
                async with asyncio.timeout(settings.stall_timeout):
                    await send_records(producer, settings, batch_records(batch, settings, partitions))
                    # Only now, because a bookmark says that Kafka has all that came before it.
                    await send_records(producer, settings, marks)
    except (KafkaError, TimeoutError) as error:
        reason = str(error) or f"no answer for {settings.stall_timeout:g} s"
        raise StreamperfError(
            f"Kafka at {settings.broker} stopped taking events ({reason}). "
            "Run the same import again once it is back: what was already sent counts once."
        ) from None
    finally:
        importer.close()


def batch_records(batch: Batch, settings: Settings, partitions: int) -> Iterator[Record]:
    placed: dict[tuple[str, int], list[Event]] = defaultdict(list)
    # A job's events mostly follow one another, and are then placed in one step.
    for job, events in groupby(batch.events, lambda event: getattr(event, "job", None)):
        if job is not None:
            placed["events", partition_of(job, partitions)] += events
        else:
            for event in events:
                placed[event_topic(event), partition_of(event_key(event), partitions)].append(event)
    for (topic, partition), together in placed.items():
        for pack in pack_events(together):
            yield Record(topic, partition, pack.value)
    for bad in batch.rejected:
        yield rejection(bad, partition_of(bad.source, partitions))
