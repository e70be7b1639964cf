"""The seeded workload that the benchmarks share."""

import heapq
import itertools
import random
from collections.abc import Iterator
from typing import Any

START = 1_700_000_000
OWNERS = [f"user{number}" for number in range(50)]
POOLS = ["bio", "phys", "chem"]


def events_per_job(width: int) -> int:
    return 2 * width + 2


def job_events(jobs: int, width: int = 10, seed: int = 1) -> Iterator[dict[str, Any]]:
    """Jobs of `width` workunits, in time order. Each has a submit, checkouts, delivers and an end.

    Fifty workunits start each second and run for one to five minutes, so about 9,000 are open at once.
    """
    waiting: list[tuple[float, int, dict[str, Any]]] = []
    order = itertools.count()
    for events in _jobs(jobs, width, seed):
        while waiting and waiting[0][0] <= events[0]["time"]:
            yield heapq.heappop(waiting)[2]
        for event in events:
            heapq.heappush(waiting, (event["time"], next(order), event))
    while waiting:
        yield heapq.heappop(waiting)[2]


def whole_jobs(jobs: int, seed: int = 1) -> Iterator[dict[str, Any]]:
    """Such jobs of one workunit, each with its events together, as an importer sends them."""
    return itertools.chain.from_iterable(_jobs(jobs, 1, seed))


def _jobs(jobs: int, width: int, seed: int) -> Iterator[list[dict[str, Any]]]:
    rng = random.Random(seed)
    for number in range(jobs):
        job, submitted = f"job-{number}", START + number * width / 50
        attrs = {"owner": rng.choice(OWNERS), "pool": rng.choice(POOLS)}
        events: list[dict[str, Any]] = [{"type": "job.submit", "time": submitted, "job": job, "attrs": attrs}]
        for rank in range(width):
            start = round(submitted + rank / 50 + rng.uniform(1, 20), 3)
            seconds = rng.uniform(60, 300)
            work = {"job": job, "rank": rank}
            client = {"client_id": f"node{rng.randrange(500)}", "cores": rng.choice((1, 2, 4))}
            measured = {
                "exit_status": int(rng.random() < 0.02),
                "max_mem_usage": rng.randrange(2**30),
                "usage": {"ru_utime": round(seconds * 0.9, 3), "ru_stime": round(seconds * 0.05, 3)},
            }
            events.append({"type": "work.checkout", "time": start, **work, **client})
            events.append({"type": "work.deliver", "time": round(start + seconds, 3), **work, **measured})
        ended = max(event["time"] for event in events) + 1
        events.append({"type": "job.end", "time": ended, "job": job, "events": events_per_job(width)})
        yield events
