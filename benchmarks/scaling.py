"""How a worker's CPU and memory follow the number of jobs, their width, the open work and the workers."""

import asyncio
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

import click

from benchmarks import harness
from benchmarks.workload import job_events
from streamperf.core.rollup import Rollup, Shares
from streamperf.model.codec import decode_record
from streamperf.settings import Settings

MB = 1e6


async def work_through(
    broker: str, events: Iterable[dict[str, Any]], workers: int = 1
) -> tuple[Settings, harness.Timing]:
    settings, records = harness.new_cluster(broker), harness.batched(harness.one_per_record(events))
    await harness.preload(settings, {})
    with harness.working(settings, harness.WORKER, workers) as processes:
        await asyncio.sleep(3 if workers > 1 else 0)  # for the group to settle
        timing = asyncio.create_task(
            harness.time_until_committed(settings, processes, harness.lengths(records))
        )
        await harness.preload(settings, records)
        return settings, await timing


def checkouts(count: int, width: int) -> Iterator[dict[str, Any]]:
    """Work that stays open, with the events that the shared workload starts it with."""
    for event in job_events(count // width, width):
        if event["type"] in ("job.submit", "work.checkout"):
            yield event | {"job": "open-" + event["job"]}


async def jobs(broker: str) -> None:
    _, few = await work_through(broker, job_events(10_000))
    settings, many = await work_through(broker, job_events(100_000))
    print(f"10,000 jobs: {few.cpu:.1f} CPU s, {few.peak_rss / MB:.0f} MB")
    print(f"100,000 jobs: {many.cpu:.1f} CPU s, {many.peak_rss / MB:.0f} MB")
    print(f"  CPU x{many.cpu / few.cpu:.1f}, memory x{many.peak_rss / few.peak_rss:.2f}")

    values = [record.value async for record in harness.read_topic(settings, "partials", 1)]
    rollup, started = Rollup(), time.process_time()
    shares = [share for value in values for share in decode_record(value, Shares).shares]
    deltas = sum(len(share.deltas) for share in shares)
    for share in shares:
        rollup.add(share)
    cost = (time.process_time() - started) * 1e6
    print(f"  roll-up: {cost / rollup.events():.4f} us an event, {cost / len(shares):.0f} us a share")
    print(f"  ({deltas / len(shares):.0f} deltas a share)")


async def width(broker: str) -> None:
    narrow, wide = [(await work_through(broker, job_events(1, ranks)))[1] for ranks in (10_000, 100_000)]
    print(f"a job of 10,000 workunits: {narrow.cpu:.2f} CPU s, {narrow.peak_rss / MB:.0f} MB")
    print(
        f"a job of 100,000: {wide.cpu:.2f} CPU s, {wide.peak_rss / MB:.0f} MB; CPU x{wide.cpu / narrow.cpu:.1f}"
    )


async def open_work(broker: str) -> None:
    for ranks in (1, 10, 1000):
        few, many = [(await work_through(broker, checkouts(count, ranks)))[1] for count in (100_000, 300_000)]
        print(f"an open workunit, in jobs of {ranks}: {(many.peak_rss - few.peak_rss) / 200_000:.0f} bytes")


async def workers(broker: str) -> None:
    for count in (1, 2):
        _, timing = await work_through(broker, job_events(40_000), count)
        print(
            f"{count} workers: {880_000 / timing.wall:,.0f} events a second, {880_000 / timing.cpu:,.0f} a CPU-second"
        )


async def takeover(broker: str) -> None:
    for finished in (0, 30_000, 300_000):
        settings, _ = await work_through(
            broker, itertools.chain(job_events(finished, 1), checkouts(100_000, 10))
        )
        started = time.monotonic()
        with harness.working(settings, harness.WORKER):
            seconds = time.monotonic() - started
        print(
            f"100,000 open workunits after {finished:,} finished jobs: {seconds:.1f} s from process start to working"
        )


BENCHMARKS = {"jobs": jobs, "width": width, "open": open_work, "workers": workers, "takeover": takeover}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option("--broker", help="Use this Kafka instead of starting one.")
def main(names: tuple[str, ...], broker: str | None) -> None:
    with harness.kafka(broker) as address:
        for name in names or BENCHMARKS:
            asyncio.run(BENCHMARKS[name](address))


if __name__ == "__main__":
    main()
