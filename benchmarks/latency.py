"""From publishing an event to its showing in the live counters, and what `serve` costs meanwhile.

    python -m benchmarks.latency [--rate N] [--open N] [--seconds N] [--browser] [--broker HOST:PORT]

A worker, the sink and `serve` run beside a publisher that sends `rate` events a second, with `open` workunits
running throughout. Fifty probes a second each take a core in a pool that has its partition to itself, so that
pool's allocation tells exactly which probes have been counted. The clock runs from before a probe's `publish`
until its count arrives on /api/v1/live, while the dashboard's own queries are made at the dashboard's pace.
With --browser it runs until the dashboard draws the count, in a headless Chromium on the same machine.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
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
# At the frame that draws each change of the pools' gauges.
REPORT_POOLS = """list => new MutationObserver(() => requestAnimationFrame(() => {
    const shown = (pool) => [pool.dataset.key, +pool.querySelector("b").textContent.replaceAll(",", "")];
    report([Date.now() / 1000, Object.fromEntries([...list.querySelectorAll(".pool")].map(shown))]);
})).observe(list, { childList: true, characterData: true, subtree: true })"""

# When the pools' allocations were seen, and what they were.
Reading = tuple[float, dict[str, int]]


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


async def from_the_stream(http: aiohttp.ClientSession) -> AsyncIterator[Reading]:
    async with http.get("/api/v1/live") as response:
        async for line in response.content:
            if line == b"event: counters\n":
                pools = json.loads((await response.content.readline()).removeprefix(b"data: "))["value"][
                    "pools"
                ]
                yield time.time(), {name: pool["allocation"] for name, pool in pools.items()}


async def from_the_page(port: int) -> AsyncIterator[Reading]:
    from playwright.async_api import async_playwright

    from tests.web.page.browsing import OFFLINE_CHROMIUM

    readings: asyncio.Queue[Reading] = asyncio.Queue()
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_CHROMIUM
        )
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        await page.expose_function("report", readings.put_nowait)
        await page.goto(f"http://127.0.0.1:{port}/#/all=pools")
        await page.locator("#pool-list").evaluate(REPORT_POOLS)
        yield time.time(), {}
        while True:
            yield await readings.get()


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


async def probe(settings: Settings, readings: AsyncIterator[Reading], seconds: float) -> list[float]:
    """The latency of each probe."""
    sent: dict[str, list[float]] = {f"probe{partition}": [] for partition in range(PARTITIONS)}
    latencies: list[float] = []
    count = int(seconds * PROBES_PER_SECOND)

    async def send(publisher: Publisher) -> None:
        started = time.monotonic()
        for number in range(count):
            await asyncio.sleep(started + number / PROBES_PER_SECOND - time.monotonic())
            job = f"probe-{number}"
            pool = f"probe{partition_of(job, PARTITIONS)}"
            sent[pool].append(now := time.time())
            publisher.publish(ev.WorkCheckout(time=now, job=job, client_id="probe", attrs={"pool": pool}))

    with Publisher(settings=settings) as publisher:
        await asyncio.sleep(WARM_UP)
        sending, seen = asyncio.create_task(send(publisher)), dict.fromkeys(sent, 0)
        async for shown_at, allocations in readings:
            for pool, allocation in allocations.items():
                latencies += [shown_at - at for at in sent[pool][seen[pool] : allocation]]
                seen[pool] = allocation
            if len(latencies) == count:
                break
        await sending
    return latencies


async def reading_rate(http: aiohttp.ClientSession, seconds: float) -> float:
    """The events a second that the workers really read while the probes are sent."""
    marks = []
    for pause in (WARM_UP, seconds):
        await asyncio.sleep(pause)
        async with http.get("/api/v1/counters") as response:
            marks.append(await response.json())
    first, last = marks
    return (last["scheduler"]["events"] - first["scheduler"]["events"]) / (last["time"] - first["time"])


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
        async with aclosing(from_the_page(port) if options.browser else from_the_stream(http)) as readings:
            await anext(readings)
            own = replace(settings, spool_dir=f"{settings.spool_dir}-load")
            load = multiprocessing.get_context("spawn").Process(
                target=publish_load, args=(own, options.rate, WARM_UP + options.seconds + 1), daemon=True
            )
            load.start()
            took: dict[str, list[float]] = {}
            polling = asyncio.create_task(
                asyncio.sleep(0) if options.browser else poll_as_the_page(http, took)
            )
            rate = asyncio.create_task(reading_rate(http, options.seconds))
            with cpu_shares(roles) as busy:
                latencies = await probe(settings, readings, options.seconds)
            polling.cancel()
            await rate
            load.join()

    end = "screen" if options.browser else "stream"
    cuts = quantiles(latencies, n=100, method="inclusive")
    print(f"{options.open:,} open workunits, {rate.result():,.0f} events/s, {len(latencies):,} probes")
    print(f"event to {end}: p50 {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s, max {max(latencies):.2f} s")
    for name, process in roles.items():
        memory = process.memory_info().rss / 1e6
        print(f"{name}: {idle[name]:.1%} of a core idle, {busy[name]:.0%} under load, {memory:.0f} MB")
    for name, times in took.items():
        print(f"/api/v1/{name}: median {1000 * median(times):.0f} ms")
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
    parser.add_argument("--browser", action="store_true", help="time until Chromium draws the count")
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
