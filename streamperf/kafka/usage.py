"""Whether a cluster is in use."""

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import GroupIdNotFound, NoError, for_code

from streamperf.kafka.connection import explaining_silence, open_admin, open_consumer
from streamperf.kafka.retrying import retrying
from streamperf.kafka.topics import INPUT_TOPICS, partition_counts, worker_group
from streamperf.settings import Settings
from streamperf.text import counted


async def cluster_in_use(settings: Settings, *, books_allowed: bool = False) -> str | None:
    """Why the cluster is somebody's, or None if it is absent or unused. Creates nothing."""
    with explaining_silence(settings):
        return await retrying(settings, lambda: _use_of(settings, books_allowed))


async def count_workers(admin: AIOKafkaAdminClient, settings: Settings) -> int:
    [response] = await admin.describe_consumer_groups([worker_group(settings)])
    [group] = response.to_object()["groups"]
    if (error := for_code(group["error_code"])) not in (NoError, GroupIdNotFound):
        raise error(worker_group(settings))
    return len(group["members"])


async def _use_of(settings: Settings, books_allowed: bool) -> str | None:
    async with open_admin(settings) as admin:
        if not (counts := await partition_counts(admin, settings)):
            return None
        if workers := await count_workers(admin, settings):
            return f"it has {counted(workers, 'worker')}"
    if books_allowed:
        return None
    places = [
        TopicPartition(settings.topic(name), number)
        for name in (*INPUT_TOPICS, "archive", "journal")
        for number in range(counts.get(name, 0))
    ]
    async with open_consumer(settings, isolation_level="read_uncommitted") as consumer:
        return "it holds books" if places and any((await consumer.end_offsets(places)).values()) else None
