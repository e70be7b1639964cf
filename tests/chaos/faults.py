"""The faults. Each takes a running cluster, shows that it struck, and leaves the cluster running."""

import asyncio
import resource
import shutil
import signal
import time

import psutil
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamperf.kafka.connection import open_admin, open_consumer
from streamperf.kafka.topics import INPUT_TOPICS
from tests.support import wait_for

# For brokers of these tests: prompt compaction, and prompt notice of a broker's death.
BROKER_PROPERTIES = {
    "log.cleaner.backoff.ms": 200,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
}
SMALL_SEGMENTS = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0.01"}


def kill_worker(cluster, worker):
    cluster.remove(worker)
    shutil.rmtree(worker.folder)
    cluster.start_worker()


def kill_worker_at(cluster, step):
    worker = cluster.start_worker(trap=(step, "SIGKILL"))
    cluster.workers.remove(worker)
    cluster.wait_until(worker.poll)
    assert worker.poll() == -signal.SIGKILL


def terminate_worker(cluster, worker):
    cluster.workers.remove(worker)
    assert worker.stop(30) == 0


def freeze_worker_at(cluster, step):
    """It wakes once the others have taken over its partitions and gone on."""
    process = psutil.Process(cluster.start_worker(trap=(step, "SIGSTOP")).pid)
    cluster.wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    _wake_when_replaced(cluster, process)


def freeze_worker(cluster, worker):
    process = psutil.Process(worker.pid)
    process.suspend()
    _wake_when_replaced(cluster, process)


def _wake_when_replaced(cluster, process):
    cluster.wait_for_progress()
    process.resume()


def kill_sink(cluster):
    cluster.sink.kill()
    cluster.start_sink()


def kill_sink_at(cluster, step):
    """Leaves the cluster without a sink, so that the next one has to finish this one's commit."""
    if cluster.sink:
        cluster.sink.kill()
    sink, cluster.sink = cluster.start_sink(trap=(step, "SIGKILL")), None
    cluster.wait_until(sink.poll)
    assert sink.poll() == -signal.SIGKILL


def fill_disk(cluster):
    """No file of the sink's can grow by more than a few bytes, until it has said so."""
    cluster.wait_until(lambda: "writing cluster" in cluster.sink.log.read_text())
    complaints = cluster.sink.log.read_text().count("cannot write")
    room = max((cluster.out / "perf.jsonl").stat().st_size, cluster.sink.log.stat().st_size) + 2000
    limits = resource.prlimit(cluster.sink.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(cluster.sink.pid, resource.RLIMIT_FSIZE, (room, limits[1]))
    cluster.wait_until(lambda: cluster.sink.log.read_text().count("cannot write") > complaints)
    cluster.wait_for_progress()
    resource.prlimit(cluster.sink.pid, resource.RLIMIT_FSIZE, limits)


def restart_broker(cluster, broker, down_for=0):
    """A worker that has yet to reach Kafka would give up, so those that are starting are waited for."""
    cluster.wait_until_settled()
    broker.kill()
    time.sleep(down_for)
    broker.start()


def disturb_network(cluster, held, seconds, **options):
    """The roles' connections only. See `Proxy.disturb`."""
    cluster.wait_until_settled()
    assert cluster.proxy.disturb(held, seconds, **options) > len(cluster.workers)


def compact_changelogs(cluster):
    """Return once Kafka has dropped records from every partition of `state`. Events must be flowing."""
    settings = cluster.settings

    async def configure(configs):
        async with open_admin(settings) as admin:
            await admin.alter_configs(
                [
                    ConfigResource(ConfigResourceType.TOPIC, settings.topic(name), kept | configs)
                    for name in ("state", "archive", "rollup")
                ]
            )

    async def first_progress_entries():
        """Every checkpoint writes this key anew, so compaction drops the earliest."""
        places = [TopicPartition(settings.topic("state"), number) for number in range(settings.partitions)]
        async with open_consumer(settings, auto_offset_reset="earliest") as consumer:
            consumer.assign(places)
            return [await _first_offset(consumer, place, b"progress") for place in places]

    kept = {"cleanup.policy": "compact", "max.message.bytes": str(2 * 2**20)}
    before = asyncio.run(first_progress_entries())
    asyncio.run(configure(SMALL_SEGMENTS))
    wait_for(lambda: all(map(int.__gt__, asyncio.run(first_progress_entries()), before)), interval=0.5)
    asyncio.run(configure({}))


async def _first_offset(consumer, place, word):
    while word not in (record := await consumer.getone(place)).key:
        pass
    return record.offset


def delete_input(settings, offsets=None):
    """As retention would: before these offsets, or else all that the workers have committed."""

    async def delete():
        async with open_admin(settings) as admin:
            committed = await admin.list_consumer_group_offsets(settings.topic("workers"))
            topics = [settings.topic(name) for name in INPUT_TOPICS]
            before = offsets or {place: at.offset for place, at in committed.items() if place.topic in topics}
            await admin.delete_records({place: RecordsToDelete(at) for place, at in before.items()})

    asyncio.run(delete())
