import asyncio

import pytest
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_admin
from streamperf.kafka.topics import TOPICS, check_partitions, ensure_topics
from streamperf.settings import Settings


async def test_roles_that_start_together_make_the_topics_once_and_a_later_setting_changes_nothing(settings):
    assert await asyncio.gather(ensure_topics(settings), ensure_topics(settings)) == [2, 2]
    assert await ensure_topics(replace(settings, partitions=5)) == 2

    resources = [ConfigResource(ConfigResourceType.TOPIC, settings.topic(name)) for name in TOPICS]
    async with open_admin(settings) as admin:
        (response,) = await admin.describe_configs(resources)
    configs = {name.rpartition(".")[2]: {c[0]: c[1] for c in rows} for *_, name, rows in response.resources}
    for name in ("work-perf", "task-perf", "job-perf", "windows", "state", "archive", "rollup"):
        assert configs[name]["cleanup.policy"] == "compact"
    for name in ("events", "nodes"):
        assert configs[name]["message.timestamp.type"] == "LogAppendTime"
        assert configs[name]["retention.ms"] == str(7 * 86_400_000)


@pytest.mark.parametrize(
    ("made_with", "configs", "partitions"), [(3, {}, 3), (1, {"retention.ms": "86400000"}, 1), (1, {}, 2)]
)
async def test_an_events_topic_sets_the_number_of_partitions_only_if_the_site_chose_it(
    settings, made_with, configs, partitions
):
    async with open_admin(settings) as admin:
        await admin.create_topics([NewTopic(settings.topic("events"), made_with, 1, topic_configs=configs)])
        while settings.topic("events") not in await admin.list_topics():
            await asyncio.sleep(0.05)
    assert await ensure_topics(settings) == partitions


async def test_more_replicas_than_brokers_are_refused_with_kafkas_reason(settings):
    with pytest.raises(StreamperfError, match=r"cannot create topic .*replication factor"):
        await ensure_topics(replace(settings, replication=3))


def test_a_topic_that_gained_partitions_is_named():
    counts = {name: 2 if topic.partitioned else 1 for name, topic in TOPICS.items()}
    with pytest.raises(
        StreamperfError, match=r"streamperf\.events has 3 partitions, but this cluster needs 2"
    ):
        check_partitions(Settings(), counts | {"events": 3})
