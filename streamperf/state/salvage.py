"""Publishing all that a damaged cluster still has, as events, to a new one. Repeats change nothing there."""

import asyncio
import sqlite3
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import closing

from aiokafka import TopicPartition
from msgspec.structs import replace

from streamperf.core.archive import unpack_jobs
from streamperf.core.restate import stored_events
from streamperf.errors import NewerFormat, StreamperfError
from streamperf.kafka.catalog import INPUT_TOPICS
from streamperf.kafka.connection import explaining_silence, open_admin, open_consumer, open_producer
from streamperf.kafka.expansion import bound_expansion
from streamperf.kafka.pieces import Joiner
from streamperf.kafka.placement import partition_of
from streamperf.kafka.records import Record, send_records
from streamperf.kafka.topics import ensure_topics, partition_counts, worker_group
from streamperf.kafka.usage import cluster_in_use
from streamperf.model.events import Event, event_key, event_topic
from streamperf.model.intake import decode_events
from streamperf.model.packing import pack_events
from streamperf.settings import Settings
from streamperf.state.books import Books, reopened_jobs
from streamperf.state.notes import read_notes

_EVENTS_AT_ONCE = 20_000


async def copy_cluster(settings: Settings, name: str, on_progress: Callable[[int], None]) -> Counter[str]:
    """Returns how many events came from each topic. `on_progress` is given the number so far."""
    target = replace(settings, cluster=name)
    async with open_admin(settings) as admin:
        counts = await partition_counts(admin, settings)
        if not counts:
            raise StreamperfError(f"Kafka at {settings.broker} has no cluster named {settings.cluster}")
        if reason := await cluster_in_use(target):
            raise StreamperfError(f"cluster {name} is in use: {reason}. Give --copy-to a new name.")
        read = await admin.list_consumer_group_offsets(worker_group(settings))
    partitions, copied = await ensure_topics(target), Counter[str]()
    bound_expansion()
    with explaining_silence(settings):
        async with (
            open_consumer(settings, auto_offset_reset="earliest", fetch_max_wait_ms=20) as consumer,
            open_producer(target) as producer,
        ):
            books = Books(settings, consumer, counts.get("state", 0))
            offsets = {place: committed.offset for place, committed in read.items()}
            waiting: list[Event] = []

            async def send() -> None:
                async with asyncio.timeout(6 * settings.connect_timeout):
                    await send_records(producer, target, _records(waiting, partitions))
                waiting.clear()
                on_progress(copied.total())

            # The facts go first, so that a retraction in the input erases them as it would have.
            for source in (_facts(books, counts), _input(books, counts, offsets)):
                async for topic, events in source:
                    before = len(waiting)
                    waiting += events
                    copied[topic] += len(waiting) - before
                    if len(waiting) >= _EVENTS_AT_ONCE:
                        await send()
            await send()
    return copied


async def _facts(books: Books, counts: dict[str, int]) -> AsyncIterator[tuple[str, Iterable[Event]]]:
    """Neither topic is trusted to be whole, so the archive is read without its index."""
    for partition in range(max(counts.get("state", 0), counts.get("archive", 0))):
        entries = await books.read_state(partition) if partition < counts.get("state", 0) else {}
        for key, value in entries.items():
            yield "state", stored_events(key, value)
        if partition >= counts.get("archive", 0):
            continue
        # A nameless database lives in a temporary file.
        with closing(sqlite3.connect("")) as latest:
            latest.execute("CREATE TABLE archive (key TEXT PRIMARY KEY, value BLOB)")
            async for pack in _packs(books, partition):
                latest.executemany("REPLACE INTO archive VALUES (?, ?)", pack.items())
            reopened = reopened_jobs(entries)
            for name, value in latest.execute("SELECT * FROM archive"):
                if name not in reopened:
                    yield "archive", stored_events(name, value)


async def _packs(books: Books, partition: int) -> AsyncIterator[dict[str, bytes]]:
    joiner = Joiner()
    async for records in books.read("archive", partition):
        for record in records:
            if record.value is not None and (pack := joiner.add(record.value)) is not None:
                try:
                    yield unpack_jobs(pack)
                except NewerFormat:
                    raise
                except StreamperfError:
                    continue  # the last pieces of a pack that a later revision has replaced


async def _input(
    books: Books, counts: dict[str, int], read: dict[TopicPartition, int]
) -> AsyncIterator[tuple[str, Iterable[Event]]]:
    orders = (await read_notes(books.settings)).set_aside if "workers" in counts else []
    set_aside = {(order.topic, order.partition, order.offset) for order in orders}
    for name in INPUT_TOPICS:
        for partition in range(counts.get(name, 0)):
            unread_from = read.get(TopicPartition(books.settings.topic(name), partition), 0)
            async for records in books.read(name, partition):
                for record in records:
                    if (name, partition, record.offset) in set_aside:
                        continue
                    events, _ = decode_events(record.value or b"", record.timestamp / 1000)
                    # A misplaced one was forwarded. Only that copy stands in order with its job's retractions.
                    if record.offset < unread_from:
                        events = [e for e in events if partition_of(event_key(e), counts[name]) == partition]
                    yield name, events


def _records(events: Iterable[Event], partitions: int) -> Iterable[Record]:
    placed = defaultdict(list)
    for event in events:
        placed[event_topic(event), partition_of(event_key(event), partitions)].append(event)
    return (Record(*place, pack.value) for place, own in placed.items() for pack in pack_events(own))
