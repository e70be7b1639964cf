"""From publishing an event to its showing in the live counters, and what `serve` costs meanwhile.

    python -m benchmarks.latency [--rate N] [--open N] [--seconds N] [--broker HOST:PORT]

A worker, the sink and `serve` run beside a publisher that sends `rate` events a second, with `open` workunits
running throughout. Fifty probes a second each take a core in a pool that has its partition to itself, so that
pool's allocation tells exactly which probes have been counted. The clock runs from before a probe's `publish`
until its count arrives on /api/v1/live, while the dashboard's own queries are made at the dashboard's pace.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median, quantiles
from typing import Any

import aiohttp
import psutil
from msgspec.structs import replace

from benchmarks.harness import PARTITIONS, batched, cpu_seconds, kafka, new_cluster, one_per_record, preload
from streamperf import Publisher
from streamperf.kafka.placement import partition_of
from streamperf.local.ports import free_port
from streamperf.local.supervisor import Supervisor
from streamperf.model import events as ev
from streamperf.settings import Settings

NODES = 2000
WIDTH = 10
JOB_EVENTS = 2 * WIDTH + 2
JOB_SECONDS = 3
PROBES_PER_SECOND = 50
WARM_UP = JOB_SECONDS + 2
IDLE_SECONDS = 15


def standing_work(count: int) -> Iterator[dict[str, Any]]:
    """Half in jobs of one workunit, and half in jobs of 5,000."""
    for number in range(count):
        job, rank = (f"lone-{number}", 0) if number % 2 else (f"wide-{number // 10_000}", number)
        place = {"job": job, "rank": rank, "client_id": f"node{number % NODES}"}
        yield {"type": "work.checkout", "time": time.time(), **place}


def publish_load(settings: Settings, rate: int, seconds: float) -> None:
    """Jobs that stay open over many checkpoints, so that each is written to the state and deleted again."""
    started, running = time.time(), deque()
    with Publisher(settings=settings) as publisher:
        for number in range(int(seconds * rate / JOB_EVENTS)):
            time.sleep(max(0.0, started + number * JOB_EVENTS / rate - time.time()))
            now, job = time.time(), f"load-{number}"
            publisher.publish(ev.JobSubmit(time=now, job=job, attrs={"owner": f"user{number % 50}"}))
            for rank in range(WIDTH):
                node = f"node{(number + rank) % NODES}"
                publisher.publish(ev.WorkCheckout(time=now, job=job, rank=rank, client_id=node))
            running.append((now, job))
            while running[0][0] < now - JOB_SECONDS:
                _, job = running.popleft()
                for rank in range(WIDTH):
                    publisher.publish(ev.WorkDeliver(time=now, job=job, rank=rank))
                publisher.publish(ev.JobEnd(time=now, job=job, events=JOB_EVENTS))


async def live_counters(http: aiohttp.ClientSession) -> Any:
    async with http.get("/api/v1/live") as response:
        async for line in response.content:
            if line == b"event: counters\n":
                yield json.loads((await response.content.readline()).removeprefix(b"data: "))


async def poll_as_the_page(http: aiohttp.ClientSession, took: dict[str, list[float]]) -> None:
    for turn in itertools.count():
        now = int(time.time()) // 60 * 60 + 60
        hour = f"from={now - 3600}&to={now}"
        slow = [f"history?{hour}&limit=200", f"percentiles?{hour}"] if turn % 5 in (0, 3) else []
        for query in ("jobs?limit=25", "nodes?limit=20000", "pools", *slow):
            started = time.monotonic()
            async with http.get(f"/api/v1/{query}", raise_for_status=True) as response:
                await response.read()
            took.setdefault(query.partition("?")[0], []).append(time.monotonic() - started)
        await asyncio.sleep(2)


async def probe(settings: Settings, http: aiohttp.ClientSession, seconds: float) -> tuple[list[float], float]:
    """The latency of each probe, and the rate at which the workers read events meanwhile."""
    sent: dict[str, list[float]] = {f"probe{partition}": [] for partition in range(PARTITIONS)}
    latencies: list[float] = []
    count = int(seconds * PROBES_PER_SECOND)

    async def send(publisher: Publisher) -> None:
        started = time.monotonic()
        for number in range(count):
            await asyncio.sleep(started + number / PROBES_PER_SECOND - time.monotonic())
            job = f"probe-{number}"
            pool = f"probe{partition_of(job, PARTITIONS)}"
            sent[pool].append(time.monotonic())
            publisher.publish(
                ev.WorkCheckout(time=time.time(), job=job, client_id="probe", attrs={"pool": pool})
            )

    with Publisher(settings=settings) as publisher:
        await asyncio.sleep(WARM_UP)
        sending, seen, first = asyncio.create_task(send(publisher)), dict.fromkeys(sent, 0), None
        async for present in live_counters(http):
            first = first or present
            for pool, counters in present["value"]["pools"].items():
                latencies += [time.monotonic() - at for at in sent[pool][seen[pool] : counters["allocation"]]]
                seen[pool] = counters["allocation"]
            if len(latencies) == count:
                break
        await sending
    events = present["scheduler"]["events"] - first["scheduler"]["events"]
    return latencies, events / (present["time"] - first["time"])


async def wait_for_work(http: aiohttp.ClientSession, count: int) -> None:
    while True:
        try:
            async with http.get("/api/v1/nodes?limit=20000", raise_for_status=True) as response:
                if sum(node["attempts"] for node in (await response.json())["nodes"]) >= count:
                    return
        except aiohttp.ClientError:
            pass
        await asyncio.sleep(1)


async def measure(
    settings: Settings, port: int, roles: dict[str, psutil.Process], options: argparse.Namespace
) -> None:
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", timeout=aiohttp.ClientTimeout()) as http:
        await wait_for_work(http, options.open)
        with cpu_shares(roles) as idle:
            await asyncio.sleep(IDLE_SECONDS)
        own = replace(settings, spool_dir=f"{settings.spool_dir}-load")
        load = multiprocessing.get_context("spawn").Process(
            target=publish_load, args=(own, options.rate, WARM_UP + options.seconds + 1), daemon=True
        )
        load.start()
        took: dict[str, list[float]] = {}
        polling = asyncio.create_task(poll_as_the_page(http, took))
        with cpu_shares(roles) as busy:
            latencies, rate = await probe(settings, http, options.seconds)
        polling.cancel()
        load.join()

    cuts = quantiles(latencies, n=100, method="inclusive")
    print(f"{options.open:,} open workunits, {rate:,.0f} events/s, {len(latencies):,} probes")
    print(f"event to live counters: p50 {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s, max {max(latencies):.2f} s")
    for name, process in roles.items():
        memory = process.memory_info().rss / 1e6
        print(f"{name}: {idle[name]:.1%} of a core idle, {busy[name]:.0%} under load, {memory:.0f} MB")
    print("median query:", ", ".join(f"{name} {1000 * median(times):.0f} ms" for name, times in took.items()))
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


@contextmanager
def cpu_shares(roles: dict[str, psutil.Process]) -> Iterator[dict[str, float]]:
    """Filled in when the block ends."""
    shares, started = {name: cpu_seconds([process]) for name, process in roles.items()}, time.monotonic()
    yield shares
    for name, process in roles.items():
        shares[name] = (cpu_seconds([process]) - shares[name]) / (time.monotonic() - started)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rate", type=int, default=10_000, help="events a second")
    parser.add_argument("--open", type=int, default=100_000, help="workunits that run throughout")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--broker", help="use this Kafka instead of starting one")
    options = parser.parse_args()
    with kafka(options.broker) as broker, tempfile.TemporaryDirectory() as folder:
        settings = replace(new_cluster(broker), spool_dir=f"{folder}/spool")
        asyncio.run(preload(settings, batched(one_per_record(standing_work(options.open)))))
        with Supervisor(settings, output=subprocess.DEVNULL) as roles:
            roles.start("worker")
            roles.start("sink", "--out", f"{folder}/out")
            roles.start("serve", "--out", f"{folder}/out", "--http-port", port := free_port())
            processes = {role.name: psutil.Process(role.pid) for role in roles.roles}
            asyncio.run(measure(settings, port, processes, options))


if __name__ == "__main__":
    main()
