"""Sending an import's batches to Kafka."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from streamperf.errors import StreamperfError
from streamperf.importing.batches import Batch
from streamperf.importing.bookmarks import BOOKMARK_VERSION, Bookmark
from streamperf.importing.importer import Importer
from streamperf.kafka.connection import open_consumer, open_producer
from streamperf.kafka.pieces import split
from streamperf.kafka.placement import RECORD_TARGET_BYTES, partition_of
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import ENCODERS, decode_record, encode_json, encode_msgpack
from streamperf.model.events import Event, event_key, event_topic
from streamperf.model.journal import JournalEntry
from streamperf.settings import Settings

# Tells the sink that a journal record stands alone, even between the pieces of a worker's entry.
JOURNAL_KEY = b"import"
_CLOSING_SECONDS = 2


class Record(NamedTuple):
    topic: str
    partition: int
    value: bytes
    key: bytes | None = None


async def publish(settings: Settings, importer: Importer) -> None:
    """Create the topics if need be, and return once Kafka has everything that the importer gave."""
    partitions = await ensure_topics(settings)
    keys = {path: _bookmark_key(path, importer.options.source) for path in importer.followed}
    batches = importer.batches(await _load_bookmarks(settings, keys) if keys else None)
    loop = asyncio.get_running_loop()
    try:
        async with (
            asyncio.timeout(None) as closing,
            open_producer(settings, max_batch_size=2**18) as producer,
        ):
            try:
                while batch := await asyncio.to_thread(next, batches, None):
                    await _send(producer, settings, batch_records(batch, settings, partitions))
                    for path, bookmark in batch.bookmarks.items():
                        await _send(
                            producer, settings, [Record("imports", 0, encode_json(bookmark), keys[path])]
                        )
            except BaseException:
                # Closing waits for what is unsent, which is for ever if the broker is gone.
                closing.reschedule(loop.time() + _CLOSING_SECONDS)
                raise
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
        for value in _packed(together):
            yield Record(topic, partition, value)
    for bad in batch.rejected:
        partition = partition_of(bad.source, partitions)
        (entry,) = split(encode_msgpack(JournalEntry(rejected=[bad])))
        yield Record("journal", partition, entry, JOURNAL_KEY)
        yield Record("rejected", partition, ENCODERS[settings.encoding](bad))


def _packed(events: list[Event]) -> list[bytes]:
    """Encoding a list whole is much faster than event by event, so it is halved until it fits."""
    value = encode_msgpack(events)
    if len(value) <= RECORD_TARGET_BYTES or len(events) == 1:
        return [value]
    return _packed(events[: len(events) // 2]) + _packed(events[len(events) // 2 :])


async def _send(producer: AIOKafkaProducer, settings: Settings, records: Iterable[Record]) -> None:
    async with asyncio.timeout(settings.stall_timeout):
        receipts = [
            await producer.send(settings.topic(topic), value, key, partition)
            for topic, partition, value, key in records
        ]
        await asyncio.gather(*receipts)


def _bookmark_key(path: str, source: str | None) -> bytes:
    return os.fsencode(f"{source or ''}:{os.path.abspath(path)}")


async def _load_bookmarks(settings: Settings, keys: dict[str, bytes]) -> dict[str, Bookmark]:
    latest: dict[bytes, bytes | None] = {}
    partition = TopicPartition(settings.topic("imports"), 0)
    async with open_consumer(settings, auto_offset_reset="earliest") as consumer:
        consumer.assign([partition])
        end = (await consumer.end_offsets([partition]))[partition]
        while await consumer.position(partition) < end:
            for record in (await consumer.getmany(timeout_ms=1000)).get(partition, ()):
                latest[record.key] = record.value
    return {
        path: decode_record(value, Bookmark, BOOKMARK_VERSION)
        for path, key in keys.items()
        if (value := latest.get(key))
    }
