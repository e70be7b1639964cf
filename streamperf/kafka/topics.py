"""The cluster's topics, and creating them."""

import asyncio
from typing import Literal, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import NoError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_admin
from streamperf.model.limits import MAX_RECORD_BYTES
from streamperf.settings import Settings

INPUT_TOPICS = ("events", "nodes")


class Topic(NamedTuple):
    # Whether it has the cluster's number of partitions, or one.
    partitioned: bool
    # `stream` keeps records for the `retention` setting, and `table` the latest of each key for ever.
    # `changelog` is a table that is compacted early, because every takeover reads it whole.
    keeps: Literal["stream", "table", "changelog"]
    purpose: str


TOPICS = {
    "events": Topic(True, "stream", "input: job, task and work events"),
    "nodes": Topic(True, "stream", "input: node and pool events"),
    "work-perf": Topic(True, "table", "one record per ended workunit"),
    "task-perf": Topic(True, "table", "one record per ended task"),
    "job-perf": Topic(True, "table", "one record per ended job"),
    "accounting": Topic(True, "stream", "one record per sealed attempt"),
    "counters": Topic(False, "stream", "the present values"),
    "windows": Topic(False, "table", "one record per minute"),
    "alerts": Topic(True, "stream", "one record per failed, lost or slow attempt, and per unreachable node"),
    "rejected": Topic(True, "stream", "what was refused"),
    "state": Topic(True, "changelog", "internal: open jobs, nodes, pools and the archive's index"),
    "archive": Topic(True, "table", "internal: sealed jobs, while they are remembered"),
    "journal": Topic(True, "stream", "internal: what the sink writes"),
    "partials": Topic(False, "stream", "internal: each partition's share of the counters"),
    "rollup": Topic(False, "changelog", "internal: the sum of those shares"),
    "imports": Topic(False, "changelog", "internal: how far each followed file has been read"),
    "sinks": Topic(False, "changelog", "internal: each sink's progress"),
}


def worker_group(settings: Settings) -> str:
    """The workers' consumer group. Its offsets on the input topics are those of their checkpoints."""
    return settings.topic("workers")


async def ensure_topics(settings: Settings) -> int:
    """Create the topics that are missing, and return the cluster's number of partitions."""
    async with open_admin(settings) as admin:
        deadline = asyncio.get_running_loop().time() + settings.connect_timeout + 30
        while len(counts := await partition_counts(admin, settings)) < len(TOPICS):
            if asyncio.get_running_loop().time() > deadline:
                raise StreamperfError(
                    f"Kafka did not create the topics of cluster {settings.cluster} in time"
                )
            await _create(admin, settings, counts)
            await asyncio.sleep(0.1)
    return check_partitions(settings, counts)


async def partition_counts(admin: AIOKafkaAdminClient, settings: Settings) -> dict[str, int]:
    """The number of partitions of each of the cluster's topics that exists."""
    # Asking for a topic by name would make some brokers create it, with the wrong settings.
    names = {settings.topic(name): name for name in TOPICS}
    return {
        names[topic["topic"]]: len(topic["partitions"])
        for topic in await admin.describe_topics()
        if topic["topic"] in names and for_code(topic["error_code"]) is not UnknownTopicOrPartitionError
    }


def check_partitions(settings: Settings, counts: dict[str, int]) -> int:
    partitions = counts["state"]
    for name, topic in TOPICS.items():
        expected = partitions if topic.partitioned else 1
        if counts[name] != expected:
            raise StreamperfError(
                f"topic {settings.topic(name)} has {counts[name]} partitions, but this cluster needs {expected}. "
                "A job's events must stay on one partition, so the count cannot change: "
                "start a new --cluster with the count you want."
            )
    return partitions


async def _create(admin: AIOKafkaAdminClient, settings: Settings, existing: dict[str, int]) -> None:
    partitions = existing.get("state") or existing.get("events") or settings.partitions
    replicas = settings.replication or min(3, len((await admin.describe_cluster())["brokers"]))
    response = await admin.create_topics(
        [
            NewTopic(
                settings.topic(name),
                partitions if topic.partitioned else 1,
                replicas,
                topic_configs=_configs(name, settings, replicas),
            )
            for name, topic in TOPICS.items()
            if name not in existing
        ]
    )
    for name, code, message in response.topic_errors:
        if for_code(code) not in (NoError, TopicAlreadyExistsError):
            raise StreamperfError(f"cannot create topic {name}: {message or for_code(code).__name__}")


def _configs(name: str, settings: Settings, replicas: int) -> dict[str, str]:
    configs: dict[str, object] = {
        "min.insync.replicas": max(1, replicas - 1),
        "max.message.bytes": MAX_RECORD_BYTES + 65_536,
    }
    keeps = TOPICS[name].keeps
    if keeps == "stream":
        configs |= {"cleanup.policy": "delete", "retention.ms": int(settings.retention * 1000)}
    else:
        configs["cleanup.policy"] = "compact"
    if keeps == "changelog":
        configs |= {
            "segment.bytes": 4 * 2**20,
            "segment.ms": 600_000,
            "min.cleanable.dirty.ratio": 0.2,
            "delete.retention.ms": 900_000,
        }
    if name in INPUT_TOPICS:
        # An event's arrival is the broker's word, whatever the client's clock says.
        configs["message.timestamp.type"] = "LogAppendTime"
    return {key: str(value) for key, value in configs.items()}
