"""What remembered jobs cost a worker: its memory, and the time of a takeover.

The state is written as workers would, but twice, as if compaction had fallen behind. The archive's packs are empty,
since a takeover reads none.
"""

import argparse
import asyncio
import json
import time

from benchmarks.harness import PARTITIONS, WORKER, cpu_seconds, kafka, new_cluster, preload, working
from streamperf.core.archive import ArchiveIndex
from streamperf.core.jobstore import Changes
from streamperf.core.progress import PROGRESS_KEY, read_progress
from streamperf.kafka.changelog import Changelog
from streamperf.kafka.connection import open_admin
from streamperf.kafka.topics import TOPICS
from streamperf.model.codec import encode_msgpack
from streamperf.settings import Settings

JOBS_PER_PACK = 100
PACKS_PER_CHECKPOINT = 50


def state_of(jobs: int) -> list[tuple[bytes | None, bytes]]:
    """The records of one partition."""
    index, changelog = ArchiveIndex({}), Changelog()
    changes: Changes = {}
    offsets = range(jobs // JOBS_PER_PACK)
    for start in offsets[::PACKS_PER_CHECKPOINT]:
        own = offsets[start : start + PACKS_PER_CHECKPOINT]
        index.add([(at, [f"{at}.{n}" for n in range(JOBS_PER_PACK)]) for at in own], [], len(own), changes)
    records = [(key, value) for key, value in changelog.records_for(changes) if value is not None]
    progress = read_progress({}, PARTITIONS)
    progress.checksum = changelog.checksum(PROGRESS_KEY)
    return [*records, *records, (PROGRESS_KEY, encode_msgpack(progress))]


def take_over(broker: str, jobs: int) -> dict[str, float]:
    settings = new_cluster(broker)
    own = jobs // PARTITIONS
    try:
        asyncio.run(preload(settings, dict.fromkeys(range(PARTITIONS), state_of(own)), "state"))
        if own:
            packs: list[tuple[bytes | None, bytes]] = [(b"%d" % n, b"") for n in range(own // JOBS_PER_PACK)]
            asyncio.run(preload(settings, dict.fromkeys(range(PARTITIONS), packs), "archive"))
        began = time.monotonic()
        with working(settings, WORKER) as workers:
            seconds, cpu = time.monotonic() - began, cpu_seconds(workers)
            time.sleep(2)
            return {"seconds": seconds, "cpu_seconds": cpu, "rss": workers[0].memory_info().rss}
    finally:
        asyncio.run(delete(settings))


async def delete(settings: Settings) -> None:
    async with open_admin(settings) as admin:
        await admin.delete_topics([settings.topic(name) for name in TOPICS])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.remembering", description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000_000)
    parser.add_argument("--broker", help="default: a throw-away local one")
    options = parser.parse_args()
    with kafka(options.broker) as broker:
        empty, full = take_over(broker, 0), take_over(broker, options.jobs)
    result = {
        "jobs": options.jobs,
        "start_and_takeover_seconds": round(full["seconds"], 1),
        "with_no_jobs_seconds": round(empty["seconds"], 1),
        "cpu_seconds": round(full["cpu_seconds"], 1),
        "bytes_a_job": round((full["rss"] - empty["rss"]) / options.jobs, 1),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
