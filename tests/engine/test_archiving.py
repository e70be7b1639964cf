"""Sealed jobs, through a real worker."""

import asyncio
import time

from streamperf.core.archive import LARGE_JOB_BYTES
from streamperf.kafka.placement import partition_of
from streamperf.state.books import open_books
from tests.chaos import faults
from tests.chaos.cluster import Cluster
from tests.engine.books import jobs, wait_for_jobs, whole_job
from tests.oracle.streams import START


def test_a_repeat_long_after_remember_changes_nothing_also_for_the_next_owner(settings, tmp_path):
    with Cluster(settings, tmp_path, remember=0.2, checkpoint_interval=0.1) as cluster:
        worker = cluster.start_worker()
        cluster.publish(jobs("a"))
        wait_for_jobs(cluster, 6, 6)
        time.sleep(1.5)
        faults.terminate_worker(cluster, worker)
        cluster.start_worker()
        cluster.publish([*jobs("a"), *whole_job("last")])
        cluster.wait_for_progress()
        wait_for_jobs(cluster, 7, 6)


def test_a_job_that_is_revised_every_night_is_found_in_one_pack_and_listed_once(cluster):
    async def look():
        async with open_books(cluster.settings) as books:
            snapshots = [await books.snapshot(number) for number in range(2)]
            packs = {name: snapshots[partition_of(name, 2)].index.offsets(name) for name in sizes}
            listed = [(job.id, job.workunits) async for job in books.jobs()]
            return packs, listed, await books.find(["large", "running", "never"])

    sizes, nights = {"small": 1, "large": LARGE_JOB_BYTES}, 4
    cluster.start_worker()
    cluster.publish(whole_job("running")[:1])
    for night in range(nights):
        for name, size in sizes.items():
            checkout, deliver, end = whole_job(name, START + night, x_note="x" * size)
            end |= {"events": 2 * night + 3, "version": night}
            cluster.publish([checkout | {"rank": night}, deliver | {"rank": night}, end])
        cluster.wait_for_progress()
    packs, listed, found = asyncio.run(look())
    assert [len(offsets) for offsets in packs.values()] == [1, 1]
    assert sorted(listed) == [("large", nights), ("running", 1), ("small", nights)]
    assert {name: job.workunits for name, job in found.items()} == {"large": nights, "running": 1}
