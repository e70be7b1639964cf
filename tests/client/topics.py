"""Reading and writing a test cluster's topics without the client under test."""

import asyncio
import subprocess
import sys
import textwrap

import msgpack
from aiokafka import TopicPartition

from streamperf.kafka.connection import open_consumer, open_producer
from streamperf.kafka.topics import TOPICS
from streamperf.model.codec import encode_json, encode_msgpack
from streamperf.model.records import TaskPerfRecord
from tests.support import child_environment


def raw_records(settings, topic="events"):
    async def read():
        count = settings.partitions if TOPICS[topic].partitioned else 1
        partitions = [TopicPartition(settings.topic(topic), number) for number in range(count)]
        records = []
        async with open_consumer(settings, auto_offset_reset="earliest") as consumer:
            consumer.assign(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=50)).get(partition, [])
        return records

    return asyncio.run(read())


def published(settings, topic="events", kind=None):
    events = [event for record in raw_records(settings, topic) for event in msgpack.unpackb(record.value)]
    return [event for event in events if kind in (None, event["type"])]


def jobs_published(settings):
    return sorted(event["job"] for event in published(settings))


def task_row(job, owner="ada", encode=encode_msgpack):
    """A key and a value for `task-perf`."""
    times = {"queued": 1, "start": 2, "end": 3, "resp": 2}
    names = {"id": f"{job}_0", "job": job, "task": "0", "owner": owner}
    record = TaskPerfRecord(
        **times, **names, size_infile=(), out_infile=(7,), status="finished", v=1, revision=1
    )
    return encode_json([job, "0"]), encode(record)


def write(settings, topic, rows, commit=True, partition=0):
    """Write keys and values in one transaction, as a worker does."""

    async def send():
        async with open_producer(settings, transactional_id=settings.topic("test")) as producer:
            await producer.begin_transaction()
            for key, value in rows:
                await producer.send(settings.topic(topic), value, key, partition)
            await producer.flush()
            await (producer.commit_transaction() if commit else producer.abort_transaction())
        # The marker is written after the commit returns.
        place = TopicPartition(settings.topic(topic), partition)
        async with (
            open_consumer(settings) as stable,
            open_consumer(settings, isolation_level="read_uncommitted") as any_,
        ):
            while await stable.end_offsets([place]) != await any_.end_offsets([place]):
                await asyncio.sleep(0.02)

    asyncio.run(send())


def python(script, settings, tmp_path, *options):
    """Run a user's program to its end, and return its result."""
    path = tmp_path / "program.py"
    path.write_text(textwrap.dedent(script))
    command = [sys.executable, *options, path]
    result = subprocess.run(
        command, env=child_environment(settings), cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result
