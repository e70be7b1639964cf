"""What an operator may do to a cluster's topics."""

import asyncio

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamperf.kafka.connection import open_admin, open_consumer
from streamperf.kafka.topic_configs import topic_configs
from streamperf.kafka.topics import ensure_topics


def _administer(settings, act):
    async def run():
        async with open_admin(settings) as admin:
            await act(admin)

    asyncio.run(run())


def delete_topics(settings, *names):
    _administer(settings, lambda admin: admin.delete_topics([settings.topic(name) for name in names]))


def configure(settings, name, configs):
    """With no `configs`, the topic gets its own back."""
    configs = topic_configs(name, settings, 1) | configs
    resource = ConfigResource(ConfigResourceType.TOPIC, settings.topic(name), configs)
    _administer(settings, lambda admin: admin.alter_configs([resource]))


def cut_head(settings, name, partition, keeping=0):
    """As retention would. A compacted topic is given the wrong policy for that long."""
    place = TopicPartition(settings.topic(name), partition)

    async def cut(admin):
        async with open_consumer(settings) as consumer:
            end = (await consumer.end_offsets([place]))[place]
        await asyncio.sleep(0.3)  # for the policy to reach the broker
        await admin.delete_records({place: RecordsToDelete(end - keeping)})

    configure(settings, name, {"cleanup.policy": "delete"})
    _administer(settings, cut)
    configure(settings, name, {})


def make_topics(settings):
    """As any role does when it starts."""
    asyncio.run(ensure_topics(settings))
