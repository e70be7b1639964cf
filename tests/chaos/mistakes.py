"""What an operator may do to a cluster."""

import asyncio

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamperf.kafka.connection import open_admin, open_consumer
from streamperf.kafka.topic_configs import topic_configs
from streamperf.kafka.topics import ensure_topics
from streamperf.query.status.report import take_status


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


def lose_input(cluster, name):
    """Nothing in it is unread, which the workers cannot know."""
    with cluster.flow.paused():
        cluster.wait_until_settled()
        cluster.catch_up()
        _replace_under_workers(cluster, [name])
    assert name in cluster.findings()["loss"].message
    assert cluster.command("repair", "--accept")[0] == 0
    assert "loss" not in cluster.findings()


def lose_sums(cluster, names):
    cluster.wait_until_settled()
    _replace_under_workers(cluster, names)


def _replace_under_workers(cluster, names):
    restarts = {worker: worker.restarts() for worker in cluster.workers}
    delete_topics(cluster.settings, *names)
    cluster.wait_until(lambda: any(worker.restarts() > before for worker, before in restarts.items()))
    cluster.wait_until_shared()
    cluster.wait_for_progress()


def let_state_expire(cluster):
    cluster.wait_until_settled()
    configure(cluster.settings, "state", {"cleanup.policy": "delete"})
    cluster.wait_until(lambda: "topic_config" in cluster.findings())
    configure(cluster.settings, "state", {})
    cluster.wait_until(lambda: "topic_config" not in cluster.findings())


def run_on_the_live_cluster(cluster):
    (trace := cluster.out.parent / "trace.jsonl").write_text(
        '{"type": "job.end", "job": "stray", "time": 5}\n'
    )
    status, output = cluster.command("run", trace, "--out", "stray", "--broker", cluster.settings.broker)
    assert status == 1 and "use" in output, output


def start_a_second_sink(cluster):
    """With the lock removed, either may be the one that gives way."""
    cluster.wait_until_settled()
    (cluster.out / "sink.lock").unlink()
    sinks, cluster.sink = [cluster.sink, cluster.start_sink()], None
    cluster.wait_until(lambda: any(sink.poll() for sink in sinks))
    assert any("another sink" in sink.log.read_text() for sink in sinks)
    for sink in sinks:
        sink.kill()
    cluster.start_sink()


def need_a_new_folder(cluster):
    """The journal has lost its head, so it is filled from the books, while they change. The check covers it too."""
    cluster.wait_until_settled()
    cluster.catch_up()
    topic = cluster.settings.topic("journal")
    [read] = [
        s.offsets for s in asyncio.run(take_status(cluster.settings)).sinks if s.folder == str(cluster.out)
    ]
    if not cluster.spare_folders:  # which would need those records
        heads = {TopicPartition(topic, number): RecordsToDelete(offset) for number, offset in read.items()}
        _administer(cluster.settings, lambda admin: admin.delete_records(heads))
    cluster.spare_folders.append(cluster.out.with_name(f"spare-{len(cluster.spare_folders)}"))
    cluster.bring_up_to_date(cluster.spare_folders[-1])
