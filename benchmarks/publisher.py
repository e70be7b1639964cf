"""Events a CPU-second through the Python publisher, from the typed call to the broker's acknowledgement.

python -m benchmarks.publisher [--broker HOST:PORT] [--events N]
"""

import argparse
import asyncio
import tempfile
import time
import uuid

from benchmarks.harness import kafka
from streamperf import Publisher, Settings
from streamperf.kafka.topics import ensure_topics

ATTRS = {"owner": "ada", "project": "genomes", "queue": "short"}
USAGE = {"ru_utime": 41.5, "ru_stime": 0.7, "ru_maxrss": 80_000.0}


def whole_job(publisher: Publisher, job: str) -> None:
    publisher.job_submit(job, tasks=["0"], attrs=ATTRS)
    publisher.task_ready(job, totalwork=10)
    for rank in range(10):
        publisher.work_queued(job, rank=rank)
        publisher.work_checkout(job, rank=rank, client_id="node-17", cores=4)
        publisher.work_deliver(job, rank=rank, runtime=42.0, size_infile=[1000, 2000], usage=USAGE)
    publisher.task_end(job)
    publisher.job_end(job, events=34)


def bare_job(publisher: Publisher, job: str) -> None:
    publisher.work_checkout(job, client_id="node-17", cores=4, attrs=ATTRS)
    publisher.work_deliver(job, runtime=42.0, size_infile=[1000, 2000], usage=USAGE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="default: a throw-away local Kafka")
    parser.add_argument("--events", type=int, default=300_000)
    options = parser.parse_args()
    with kafka(options.broker) as address, tempfile.TemporaryDirectory() as spool:
        settings = Settings(broker=address, cluster=f"bench-{uuid.uuid4().hex[:10]}", spool_dir=spool)
        asyncio.run(ensure_topics(settings))
        for shape, publish, size in (
            ("jobs of ten workunits", whole_job, 34),
            ("jobs of two events", bare_job, 2),
        ):
            cpu, wall = time.process_time(), time.monotonic()
            with Publisher(settings=settings, timeout=60) as publisher:
                for number in range(options.events // size):
                    publish(publisher, f"job-{size}-{number}")
            cpu, wall = time.process_time() - cpu, time.monotonic() - wall
            sent, spooled, _ = publisher.totals
            print(
                f"{shape:<22} {sent / cpu:,.0f} events a CPU-second, {sent / wall:,.0f} a second; {spooled} spooled"
            )


if __name__ == "__main__":
    main()
