from streamperf.kafka.connection import open_admin, open_producer
from streamperf.kafka.topics import ensure_topics, partition_counts
from streamperf.kafka.usage import cluster_in_use


async def test_a_cluster_is_unused_until_it_has_input(settings):
    assert await cluster_in_use(settings) is None
    async with open_admin(settings) as admin:
        assert not await partition_counts(admin, settings)
    await ensure_topics(settings)
    assert await cluster_in_use(settings) is None
    async with open_producer(settings) as producer:
        await producer.send_and_wait(settings.topic("nodes"), b"[]")
    assert await cluster_in_use(settings) == "it holds books"
