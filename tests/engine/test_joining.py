import asyncio
import time

from streamperf import subscribe
from streamperf.core.progress import PROGRESS_KEY, Progress
from streamperf.core.rollup import Rollup
from streamperf.core.timers import Clock
from streamperf.engine.summing import ROLLUP_KEY
from streamperf.kafka.connection import open_producer
from streamperf.kafka.placement import partition_of
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import JobSubmit
from tests.support import wait_for

HOUR = 3600


def test_windows_missed_in_a_long_outage_show_each_event_in_its_own_minute(settings, spawn):
    stopped = int(time.time() - 5 * HOUR) // 60 * 60
    submitted = stopped + HOUR

    async def leave_as_if_stopped():
        partitions = await ensure_topics(settings)
        progress = encode_msgpack(Progress(partitions=partitions, clock=Clock(arrival=stopped)))
        async with open_producer(settings) as producer:
            for partition in range(partitions):
                await producer.send_and_wait(settings.topic("state"), progress, PROGRESS_KEY, partition)
            rollup = encode_msgpack(Rollup(base=stopped, closed=stopped))
            await producer.send_and_wait(settings.topic("rollup"), rollup, ROLLUP_KEY)
            event = encode_msgpack(JobSubmit(time=submitted, job="a"))
            await producer.send_and_wait(
                settings.topic("events"), event, partition=partition_of("a", partitions)
            )

    asyncio.run(leave_as_if_stopped())
    spawn("worker", settings=settings)

    def windows():
        found = {w.start: w for w in subscribe("windows", settings=settings, from_start=True, until_end=True)}
        return submitted in found and found

    found = wait_for(windows, interval=1)
    assert found[submitted - 60].value["jobs"]["queued"] == 0
    assert found[submitted].entered["jobs"]["queued"] == found[submitted].value["jobs"]["queued"] == 1
