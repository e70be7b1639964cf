"""Our worker beside other stream processors, on one Kafka and one workload."""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click
import msgspec
import platformdirs

from benchmarks import harness
from benchmarks.sink import drain_journal
from benchmarks.workload import events_per_job, job_events, whole_jobs
from streamperf.settings import Settings

PEERS = Path(__file__).with_name("peers")
CACHE = platformdirs.user_cache_path("streamperf") / "benchmarks"
# `single` is batched too, but has a workload of its own: jobs of one workunit that arrive whole.
# `sink` times a sink on the journal that a batched worker has left.
OURS = ("plain", "batched", "single", "sink")
CONTENDERS = (*OURS, "faust", "quix", "kafka_streams", "floor")
WIDTH = 10


class Workload(NamedTuple):
    records: harness.Input
    jobs: int
    width: int


def prepare(name: str) -> list[str]:
    """Install a peer apart from the package, and return its command."""
    if name == "quix":
        subprocess.run([sys.executable, "-m", "venv", CACHE / "quix"], check=True)
        python = str(CACHE / "quix/bin/python")
        subprocess.run([python, "-m", "pip", "install", "-qr", PEERS / "requirements.txt"], check=True)
        return [python, str(PEERS / "quix.py")]
    if name == "kafka_streams":
        jars, source = CACHE / "kafka_streams", PEERS / "kafka_streams"
        copy = [
            "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
            f"-DoutputDirectory={jars}",
        ]
        subprocess.run(["mvn", "-q", "-B", "-f", source / "pom.xml", *copy], check=True, stdout=sys.stderr)
        subprocess.run(["javac", "-cp", f"{jars}/*", "-d", jars, source / "Join.java"], check=True)
        return ["java", "-cp", f"{jars}:{jars}/*", "Join"]
    return [sys.executable, str(PEERS / {"faust": "faust_tutorial.py", "floor": "floor.py"}[name])]


async def check_join(settings: Settings, records: harness.Input, offsets: dict[int, int]) -> None:
    """Every deliver that the contender committed must have come out joined with its checkout."""
    checkouts, expected = {}, {}
    for partition, offset in offsets.items():
        for _, value in records[partition][:offset]:
            event = msgspec.msgpack.decode(value)
            key = (event["job"], event.get("rank"))
            if event["type"] == "work.checkout":
                checkouts[key] = event
            elif event["type"] == "work.deliver":
                checkout = checkouts.pop(key)
                expected[key] = (checkout["client_id"], int(event["time"]) - int(checkout["time"]))
    found = {}
    async for record in harness.read_topic(settings, "work-perf"):
        joined = msgspec.msgpack.decode(record.value)
        found[joined["job"], joined["rank"]] = (joined["client_id"], joined["clientresp"])
    if not expected:
        raise click.ClickException("a peer was stopped before it had read any deliver: raise --limit")
    if not expected.items() <= found.items():
        raise click.ClickException(
            f"{len(expected.items() - found.items())} of {len(expected)} joins are wrong"
        )


async def check_books(settings: Settings, jobs: int, width: int) -> None:
    """Our worker must also have produced its other tables and sealed every attempt."""
    for topic, count in (("task-perf", jobs), ("job-perf", jobs), ("accounting", jobs * width)):
        rows = {record.key: record.value is not None async for record in harness.read_topic(settings, topic)}
        if sum(rows.values()) != count:
            raise click.ClickException(f"{topic} has {sum(rows.values())} rows, not {count}")


async def measure(
    name: str, command: list[str], broker: str, workload: Workload, limit: float
) -> tuple[float, float]:
    """Events per CPU-second and per second."""
    plain, jobs, width = workload
    settings, total = harness.new_cluster(broker), jobs * events_per_job(width)
    records = harness.batched(plain) if name in ("batched", "single", "sink") else plain
    ours = command is harness.WORKER
    await harness.preload(settings, records)
    with tempfile.TemporaryDirectory() as folder:
        if not ours:
            command = [
                *command,
                broker,
                settings.cluster,
                folder,
                *([str(total)] if name == "kafka_streams" else []),
            ]
        with harness.working(settings, command) as processes:
            ends = harness.lengths(records)
            timing = await harness.time_until_committed(
                settings, processes, ends, float("inf") if ours else limit
            )
    if name == "sink":
        cpu, wall = await drain_journal(settings, jobs * WIDTH)
        return total / cpu, total / wall
    offsets = harness.lengths(plain) if ours else timing.offsets
    if name != "floor":
        await check_join(settings, plain, offsets)
    if ours:
        await check_books(settings, jobs, width)
    events = min(total, sum(offsets.values()))
    return events / timing.cpu, events / timing.wall


@click.command()
@click.option("--events", default=1_000_000, show_default=True, help="At least this many events.")
@click.option("--runs", default=3, show_default=True, help="Report the median of this many.")
@click.option(
    "--limit", default=60, show_default=True, help="Stop a peer at its first commit after these seconds."
)
@click.option("--only", type=click.Choice(CONTENDERS), multiple=True, help="Run just these.")
@click.option("--broker", help="Use this Kafka instead of starting one.")
def main(events: int, runs: int, limit: float, only: tuple[str, ...], broker: str | None) -> None:
    jobs = -(-events // events_per_job(WIDTH))
    commands = {name: harness.WORKER if name in OURS else prepare(name) for name in only or CONTENDERS}
    workloads = dict.fromkeys(
        commands, Workload(harness.one_per_record(job_events(jobs, WIDTH)), jobs, WIDTH)
    )
    if "single" in commands:
        count = events // events_per_job(1)
        workloads["single"] = Workload(harness.one_per_record(whole_jobs(count)), count, 1)
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    with harness.kafka(broker) as address:
        # In turns, so that a slow spell of the machine falls on all alike.
        for run, name in itertools.product(range(1, runs + 1), commands):
            results[name].append(asyncio.run(measure(name, commands[name], address, workloads[name], limit)))
            click.echo(f"run {run}: {name} {results[name][-1][0]:,.0f} events per CPU-second", err=True)
    print(f"{jobs * events_per_job(WIDTH):,} events, median of {runs}")
    print(f"{'':14}{'per CPU-second':>16}{'per second':>12}")
    medians = {}
    for name, rates in results.items():
        medians[name], per_second = (round(statistics.median(column)) for column in zip(*rates, strict=True))
        print(f"{name:14}{medians[name]:16,}{per_second:12,}")
    if "sink" in results:
        # It may use two cores, so its figure is by the clock.
        medians["sink"] = round(statistics.median(per_second for _, per_second in results["sink"]))
    print(json.dumps(medians))
