"""Creating a cluster's topics, and looking at those that it has."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Mapping

from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidPartitionsError,
    NoError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)

from streamperf.errors import StreamperfError
from streamperf.kafka.catalog import INPUT_TOPICS, LATER_TOPICS, TOPICS
from streamperf.kafka.connection import AccessDenied, open_admin
from streamperf.kafka.topic_configs import (
    TopicFacts,
    TopicFault,
    essential_configs,
    replicas_wanted,
    topic_configs,
    topic_faults,
)
from streamperf.kafka.topic_ids import require_access
from streamperf.settings import Settings

__all__ = [
    "INPUT_TOPICS",
    "TOPICS",
    "check_partitions",
    "count_brokers",
    "ensure_topics",
    "find_topic_faults",
    "partition_counts",
    "worker_group",
]

log = logging.getLogger(__name__)

# Kafka's code for a config that is set on the topic itself.
_OWN_CONFIG = 1


class _MayNotCreate(AccessDenied):
    pass


def worker_group(settings: Settings) -> str:
    """The workers' consumer group. Its offsets on the input topics are those of their checkpoints."""
    return settings.topic("workers")


async def ensure_topics(settings: Settings, strictly: bool = False) -> int:
    """Create the topics that are missing, and return the cluster's number of partitions.

    A topic that a client's request created, with the broker's defaults, is given its partitions and configs.
    `strictly` also refuses configs that would damage the books, and logs what else is wrong with them.
    """
    async with open_admin(settings) as admin:
        deadline = asyncio.get_running_loop().time() + settings.connect_timeout + 30
        while True:
            topics = await _describe(admin, settings)
            try:
                if not await _complete(admin, settings, topics):
                    break
            except _MayNotCreate:
                if strictly or not set(TOPICS) <= {*topics, *LATER_TOPICS}:
                    raise
                break
            if asyncio.get_running_loop().time() > deadline:
                raise StreamperfError(
                    f"Kafka did not create the topics of cluster {settings.cluster} in time"
                )
            await asyncio.sleep(0.1)
        for fault in await find_topic_faults(admin, settings) if strictly else ():
            if fault.severity == "fatal":
                raise StreamperfError(f"{fault.message} {fault.advice}")
            log.warning("%s %s", fault.message, fault.advice)
    return check_partitions(settings, {name: facts.partitions for name, facts in topics.items()})


async def partition_counts(admin: AIOKafkaAdminClient, settings: Settings) -> dict[str, int]:
    """The number of partitions of each of the cluster's topics that exists."""
    if not (topics := await _layouts(admin, settings)):
        await require_access(admin._client, [settings.topic("events")])
    return {name: facts.partitions for name, facts in topics.items()}


async def find_topic_faults(admin: AIOKafkaAdminClient, settings: Settings) -> list[TopicFault]:
    return list(topic_faults(settings, await _describe(admin, settings), await count_brokers(admin)))


async def count_brokers(admin: AIOKafkaAdminClient) -> int:
    """Of those that are up."""
    return len((await admin.describe_cluster())["brokers"])


def check_partitions(settings: Settings, counts: dict[str, int]) -> int:
    partitions = _usual_count(counts) or counts["state"]
    for name, topic in TOPICS.items():
        expected = partitions if topic.partitioned else 1
        if counts.get(name, expected) != expected:
            raise StreamperfError(
                f"topic {settings.topic(name)} has {counts[name]} partitions, but this cluster needs {expected}. "
                "A job's events must stay on one partition, so the count cannot change: "
                "start a new --cluster with the count you want."
            )
    return partitions


def _usual_count(counts: Mapping[str, int]) -> int | None:
    """Of the partitioned topics that clients do not make. One of them may have been deleted and made again."""
    own = Counter(n for name, n in counts.items() if TOPICS[name].partitioned and name not in INPUT_TOPICS)
    return max(own, key=own.__getitem__, default=None)


async def _layouts(admin: AIOKafkaAdminClient, settings: Settings) -> dict[str, TopicFacts]:
    # Asking for a topic by name would make some brokers create it, with the wrong settings.
    names = {settings.topic(name): name for name in TOPICS}
    return {
        names[topic["topic"]]: TopicFacts(
            partitions=len(topic["partitions"]),
            replicas=min((len(partition["replicas"]) for partition in topic["partitions"]), default=0),
            in_sync=min((len(partition["isr"]) for partition in topic["partitions"]), default=0),
        )
        for topic in await admin.describe_topics()
        if topic["topic"] in names and for_code(topic["error_code"]) is not UnknownTopicOrPartitionError
    }


async def _describe(admin: AIOKafkaAdminClient, settings: Settings) -> dict[str, TopicFacts]:
    topics = await _layouts(admin, settings)
    resources = [ConfigResource(ConfigResourceType.TOPIC, settings.topic(name)) for name in topics]
    for response in await admin.describe_configs(resources):
        for resource in response.to_object()["resources"]:
            name, rows = resource["resource_name"].rpartition(".")[2], resource["config_entries"]
            if for_code(resource["error_code"]) is NoError:
                topics[name] = topics[name]._replace(
                    configs={row["config_names"]: row["config_value"] or "" for row in rows},
                    configured=any(row["config_source"] == _OWN_CONFIG for row in rows),
                )
    return topics


async def _complete(admin: AIOKafkaAdminClient, settings: Settings, topics: dict[str, TopicFacts]) -> bool:
    """Take the next step towards a whole cluster. False if there is none to take."""
    partitions = _usual_count({name: facts.partitions for name, facts in topics.items()})
    if partitions is None:
        events = topics.get("events")
        chosen = events and (events.partitions > 1 or (events.configs and events.configured))
        partitions = events.partitions if events and chosen else settings.partitions
        if partitions != settings.partitions:
            log.warning(
                "cluster %s gets %d partitions, as its topic `events` has", settings.cluster, partitions
            )
    changed = False
    for name, facts in topics.items():
        unplanned = not (facts.configs and facts.configured)
        if unplanned and TOPICS[name].partitioned and facts.partitions < partitions:
            await _grow(admin, settings.topic(name), facts.partitions, partitions)
            changed = True
        elif not facts.configured:
            changed |= await _configure(admin, settings, name)
    if missing := [name for name in TOPICS if name not in topics]:
        await _create(admin, settings, missing, partitions)
    return changed or bool(missing)


async def _grow(admin: AIOKafkaAdminClient, topic: str, has: int, partitions: int) -> None:
    try:
        await admin.create_partitions({topic: NewPartitions(partitions)})
    except InvalidPartitionsError:
        pass  # another role was first
    except TopicAuthorizationFailedError:
        raise StreamperfError(
            f"topic {topic} has {has} of the {partitions} partitions that it needs, as if a client had created "
            f"it, and this user may not alter it. Run: kafka-topics.sh --alter --topic {topic} "
            f"--partitions {partitions}"
        ) from None


async def _configure(admin: AIOKafkaAdminClient, settings: Settings, name: str) -> bool:
    """False if it is refused. The check of the configs then says what matters."""
    resource = ConfigResource(ConfigResourceType.TOPIC, settings.topic(name), essential_configs(name))
    [response] = await admin.alter_configs([resource])
    return all(for_code(code) is NoError for code, *_ in response.resources)


async def _create(
    admin: AIOKafkaAdminClient, settings: Settings, names: Iterable[str], partitions: int
) -> None:
    replicas = replicas_wanted(settings, await count_brokers(admin))
    response = await admin.create_topics(
        [
            NewTopic(
                settings.topic(name),
                partitions if TOPICS[name].partitioned else 1,
                replicas,
                topic_configs=topic_configs(name, settings, replicas),
            )
            for name in names
        ]
    )
    for name, code, message in response.topic_errors:
        if (error := for_code(code)) not in (NoError, TopicAlreadyExistsError):
            if error is TopicAuthorizationFailedError:
                raise _MayNotCreate(
                    f"Kafka's ACLs let this user neither see nor create topic {name}. Check --cluster, start a "
                    "worker first, and grant the ACLs that docs/kafka.md lists for this role."
                )
            raise StreamperfError(
                f"cannot create topic {name}: {(message or error.__name__).rstrip('.')}. The setting "
                "`topic_configs` overrides configs, and `streamperf topics` prints the topics to create by hand."
            )
