import asyncio
import json

import pytest
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_admin
from streamperf.kafka.topics import TOPICS, check_partitions, ensure_topics, find_topic_faults
from streamperf.settings import Settings
from tests.support import streamperf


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


def test_the_printed_topics_follow_the_sites_overrides(settings):
    overrides = "segment.bytes=52428800 min.cleanable.dirty.ratio= events:retention.ms=5"
    printed = streamperf("topics", "--json", settings=replace(settings, topic_configs=overrides), check=True)
    plans = {plan["topic"].rpartition(".")[2]: plan for plan in map(json.loads, printed.stdout.splitlines())}
    assert set(plans) == set(TOPICS) and (plans["state"]["partitions"], plans["state"]["replicas"]) == (2, 3)
    assert plans["state"]["configs"]["segment.bytes"] == "52428800"
    assert "min.cleanable.dirty.ratio" not in plans["state"]["configs"]
    assert [plans[name]["configs"]["retention.ms"] for name in ("events", "nodes")] == ["5", "604800000"]
    refused = streamperf("topics", settings=replace(settings, topic_configs="event:a=b"))
    assert refused.returncode == 1 and "TOPIC:KEY=VALUE" in refused.stderr


async def test_topics_made_with_wrong_configs_or_too_few_replicas_are_reported(settings):
    wrong = (
        "events:retention.bytes=999999 nodes:message.timestamp.type=CreateTime journal:max.message.bytes=999"
    )
    await ensure_topics(replace(settings, topic_configs=wrong))
    async with open_admin(settings) as admin:
        faults = await find_topic_faults(admin, replace(settings, replication=3))
    assert sorted((fault.severity, fault.advice.split()[-1]) for fault in faults) == [
        ("problem", "max.message.bytes=1114112"),
        ("problem", "message.timestamp.type=LogAppendTime"),
        ("warning", "mean."),
        ("warning", "retention.bytes=-1"),
    ]
    assert any("Fewer than 3 replicas" in fault.message for fault in faults)
