"""Time spent down makes no job idle, no attempt lost and no node unreachable. Real silence does."""

import asyncio
import time

import psutil

from tests.chaos import faults
from tests.chaos.clients import Background, records_of, send

HEARTBEAT = 2
PATIENCE = 3 * HEARTBEAT
OUTAGE = PATIENCE + 2
PERIOD = 0.5


class Beating(Background):
    """A node, a long attempt and a job of many short ones. What Kafka cannot take is sent later, as a spool would."""

    def __init__(self, settings):
        self._settings = settings

    async def run(self):
        start, count = time.time(), 0
        events = [
            {"type": "work.checkout", "time": start, "job": "long", "client_id": "n", "heartbeat": HEARTBEAT}
        ]
        while not self.stopping:
            while (at := start + count * PERIOD) <= time.time():
                node = {"node": "n", "state": "online", "cores": 4, "heartbeat": HEARTBEAT}
                events += [
                    {"type": "node.status", "time": at, **node},
                    {"type": "work.alive", "time": at, "job": "long"},
                    {"type": "work.deliver", "time": at, "job": "steps", "rank": count},
                ]
                count += 1
            await send(self._settings, records_of(events, self._settings.partitions))
            events = []
            await asyncio.sleep(PERIOD)


def test_timers_stand_still_while_the_worker_is_down_or_frozen_or_the_broker_is_down(new_cluster, broker):
    cluster = new_cluster(partitions=2, grace=0.5, job_idle=PATIENCE)
    cluster.start(workers=1)
    cluster.wait_until_shared()
    beating = Beating(cluster.settings).start()
    rows, counters = cluster.listener.subscriber.rows, cluster.listener.records["counters"]

    def assert_all_is_well():
        cluster.catch_up()
        assert counters[-1]["value"]["nodes"]["online"] == counters[-1]["value"]["jobs"]["running"] == 1
        assert not any(c["value"]["nodes"]["unreachable"] or c["value"]["work"]["failed"] for c in counters)
        assert ("long", "0", 0, 1) not in rows["accounting"]
        assert (cluster.out / "perf.jsonl").read_text() == ""

    try:
        cluster.wait_until(lambda: counters and counters[-1]["value"]["cores"]["idle"] == 3)
        cluster.remove(cluster.workers[0])
        time.sleep(OUTAGE)
        worker = psutil.Process(cluster.start_worker().pid)
        assert_all_is_well()

        worker.suspend()
        time.sleep(OUTAGE)
        worker.resume()
        assert_all_is_well()

        faults.restart_broker(cluster, broker, down_for=OUTAGE - 3)  # and it takes longer than that to start
        assert_all_is_well()
    finally:
        beating.stop()

    cluster.wait_until(lambda: counters[-1]["value"]["nodes"]["unreachable"] == 1)
    cluster.wait_until(lambda: rows["accounting"].get(("long", "0", 0, 1), {}).get("status") == "lost")
    cluster.wait_until(lambda: '"steps"' in (cluster.out / "perf.jsonl").read_text())
