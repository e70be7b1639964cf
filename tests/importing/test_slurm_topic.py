import asyncio
import signal
import time
import urllib.request

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError

from streamperf.formats.slurm.jobcomp import message_events
from streamperf.importing.slurm_topic import bridge_group
from streamperf.kafka.connection import open_admin, open_consumer, open_producer
from streamperf.kafka.control import REJECTED_HEADER, read_rejection
from streamperf.kafka.placement import partition_of
from streamperf.kafka.topics import ensure_topics
from streamperf.local.ports import free_port
from streamperf.model.intake import decode_events
from tests.formats.books import books
from tests.formats.slurm.messages import FINISHED, STARTED, message
from tests.support import streamperf


async def create(settings, topic):
    async with open_admin(settings) as admin:
        await admin.create_topics([NewTopic(topic, 2, 1)])


async def send(settings, topic, messages):
    """Without a key, as Slurm does."""
    async with open_producer(settings) as producer:
        sent = [await producer.send(topic, data, partition=n % 2) for n, data in enumerate(messages)]
        await asyncio.gather(*sent)


async def until(condition):
    async with asyncio.timeout(120):
        while not await condition():
            await asyncio.sleep(0.1)


async def until_committed(settings, count):
    async with open_admin(settings) as admin:

        async def reached():
            try:
                offsets = await admin.list_consumer_group_offsets(bridge_group(settings))
            except KafkaError:  # a new broker has no group coordinator yet
                return False
            return sum(max(0, committed.offset) for committed in offsets.values()) >= count

        await until(reached)


async def records(settings, name):
    places = [TopicPartition(settings.topic(name), number) for number in range(settings.partitions)]
    found = []
    async with open_consumer(settings, auto_offset_reset="earliest") as consumer:
        consumer.assign(places)
        for place, end in (await consumer.end_offsets(places)).items():
            while await consumer.position(place) < end:
                found += (await consumer.getmany(place, timeout_ms=500)).get(place, [])
    return found


async def published_events(settings):
    events = []
    for record in await records(settings, "events"):
        if record.headers:
            continue
        decoded, refusals = decode_events(record.value, time.time())
        assert not refusals
        assert {partition_of(event.job, settings.partitions) for event in decoded} == {record.partition}
        events += decoded
    return events


async def test_both_topics_become_events_and_bad_messages_are_rejected(settings, spawn):
    finish, start, port = settings.topic("hpc"), settings.topic("hpc-job-start"), free_port()
    await ensure_topics(settings)
    await create(settings, finish)
    await send(
        settings, finish, [message(FINISHED), b"{broken", message(FINISHED, jobid=8), message(FINISHED)]
    )
    bridge = spawn("slurm", "--topic", finish, "--topic", start, "--health", str(port), settings=settings)
    await until(lambda: asyncio.sleep(0, f"waiting for Slurm to create {start}" in bridge.log.read_text()))
    await create(settings, start)
    await send(settings, start, [message(STARTED), message(STARTED, jobid=9)])
    await until_committed(settings, 6)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz") as answer:
        assert answer.status == 200
    bridge.send_signal(signal.SIGTERM)
    assert bridge.wait(60) == 0

    events = await published_events(settings)
    result = books(events)
    assert ([job.attrs["job_number"] for job in result.jobs], result.wall) == ([7, 8], 1200)
    assert message_events(message(STARTED, jobid=9))[-1] in events
    (refusal,) = [record for record in await records(settings, "events") if record.headers]
    bad = read_rejection(dict(refusal.headers)[REJECTED_HEADER])
    assert (bad.source, bad.partition, bad.offset, bad.data) == (finish, 1, 0, b"{broken")


async def test_a_killed_bridge_loses_and_doubles_nothing(settings, spawn):
    settings = msgspec.structs.replace(settings, session_timeout=6.0)
    topic, jobs = settings.topic("hpc"), 3000
    await ensure_topics(settings)
    await create(settings, topic)
    await send(settings, topic, [message(FINISHED, jobid=number) for number in range(jobs - 1)])
    first = spawn("slurm", "--topic", topic, settings=settings)
    await until(lambda: records(settings, "events"))
    first.kill()
    await send(settings, topic, [message(FINISHED, jobid=jobs)])
    spawn("slurm", "--topic", topic, settings=settings)
    await until_committed(settings, jobs)
    result = books(await published_events(settings))
    assert (len(result.jobs), result.wall) == (jobs, jobs * 600)


async def test_a_message_without_a_cluster_takes_that_of_its_topics_others(settings, spawn):
    topic = settings.topic("finished")
    await ensure_topics(settings)
    await create(settings, topic)
    await send(settings, topic, [message(FINISHED, cluster=None), message(FINISHED)])
    spawn("slurm", "--topic", topic, settings=settings)
    await until_committed(settings, 2)
    assert books(await published_events(settings)).wall == 600


def test_a_name_that_no_topic_can_have_is_a_usage_error():
    result = streamperf("slurm", "--topic", "a b")
    assert (result.returncode, "no Kafka topic" in result.stderr) == (2, True)


def test_the_clusters_own_topics_are_refused():
    result = streamperf("slurm", "--topic", "streamperf.rejected")
    assert (result.returncode, "streamperf's own topic" in result.stderr) == (1, True)
