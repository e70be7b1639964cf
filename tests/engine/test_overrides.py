"""Faust and aiokafka behave as the engine relies on. If one of these fails after an upgrade, read their source."""

import asyncio
import re
import sys
from contextlib import contextmanager

from aiokafka import TopicPartition

from streamperf import subscribe
from streamperf.kafka.connection import open_consumer
from streamperf.kafka.topics import ensure_topics, worker_group
from streamperf.local.child import Child
from tests.chaos.clients import records_of, send
from tests.engine.spy import OVERRIDES
from tests.oracle.streams import START
from tests.support import ROOT, child_environment, wait_for

# Faust calls these only under back-pressure, or after many seconds.
RARELY_CALLED = {"on_buffer_full", "verify_all_partitions_active"}


@contextmanager
def spied_worker(settings, log, env=None):
    with log.open("wb") as output:
        command = [sys.executable, "-m", "tests.engine.spy"]
        child = Child(command, cwd=ROOT, env=child_environment(settings, env), stderr=output)
    try:
        yield child
    finally:
        child.kill()
        print(re.sub("called .*\n", "", log.read_text()))


def calls(log):
    return re.findall(r"called (\w+)", log.read_text())


def deliver(settings, job):
    asyncio.run(send(settings, records_of([{"type": "work.deliver", "time": START, "job": job}], 2)))


def delivered(settings):
    return sorted(
        row.job for row in subscribe("work-perf", settings=settings, from_start=True, until_end=True)
    )


async def move_the_group_to_the_end(settings):
    places = [TopicPartition(settings.topic("events"), number) for number in range(2)]
    async with open_consumer(settings, group_id=worker_group(settings)) as consumer:
        consumer.assign(places)
        await consumer.commit(await consumer.end_offsets(places))


def test_a_takeover_and_a_rebalance_go_through_every_override_in_order(settings, spawn, tmp_path):
    asyncio.run(ensure_topics(settings))
    first = spawn("worker", settings=settings)
    deliver(settings, "a")
    wait_for(lambda: delivered(settings) == ["a"], interval=0.3)
    first.terminate()
    assert first.wait(30) == 0
    deliver(settings, "b")
    asyncio.run(move_the_group_to_the_end(settings))

    with spied_worker(settings, log := tmp_path / "log"):
        # So recovery got past the commit marker, and input was sought to the state's offsets, not the group's.
        wait_for(lambda: delivered(settings) == ["a", "b"], interval=0.3)
        taking_over = calls(log)
        order = ["_take_over", "persisted_offset", "apply_changelog_batch", "perform_seek"]
        assert sorted(order, key=taking_over.index) == order
        assert taking_over.index("_take_over") < taking_over.index("_on_assigned")

        spawn("worker", settings=settings)
        wait_for(lambda: re.search(r"working on partitions \[\d\]", log.read_text()))
        rebalancing = calls(log)[len(taking_over) :]
        assert rebalancing.index("_on_revoked") < rebalancing.index("on_rebalance")
        assert "_take_over" not in rebalancing, "a partition that was kept was read again"

        wait_for(lambda: {name for _, name in OVERRIDES} - RARELY_CALLED <= set(calls(log)), 20)
        assert calls(log).count("on_start") == 1, "beside the tables, Faust started a producer of its own"
    assert {name for _, name in OVERRIDES} >= RARELY_CALLED
