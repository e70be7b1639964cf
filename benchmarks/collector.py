"""What a poll costs `streamperf collect slurm` on a large cluster in which little changes.

Scripts stand in for Slurm's commands, and their own CPU time is not counted. Half the jobs run, and half wait.
The second collector starts as after a kill, from what a worker has of the first.
"""

import asyncio
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import psutil

from benchmarks import harness
from streamperf.formats.slurm import squeue
from streamperf.local.child import Child
from streamperf.local.supervisor import command_line, environment
from streamperf.model.intake import decode_events
from streamperf.query.collectors import read_collectors
from streamperf.settings import Settings

POLLS = 5
STARTS_A_POLL = 100
_SCRIPTS = {
    "scontrol": "printf '\\nClusterName = big\\nAccountingStorageType = accounting_storage/slurmdbd\\n'",
    "sinfo": "cat nodes",
    # Each poll waits for its own listing. What ends a row is the end of the last argument.
    "squeue": """for last; do :; done; until [ -e queue ]; do sleep 0.05; done
        mv queue read; sed "s/$/${last##*:}/" read""",
    "sacct": "",
    "sshare": "",
}


def queue(jobs: int, nodes: int, started: int, began: int) -> Iterator[str]:
    names = [column.partition(":")[0] for column in squeue.format_option("").partition("=")[2].split(",")]
    ran = int(time.time()) - began + 3600
    for job in range(1, jobs + 1):
        values: dict[str, object] = {
            "State": "PENDING",
            "Reason": "Priority",
            "StartTime": began + ran + job,
            "TimeUsed": "0:00",
            "NodeList": "",
        }
        if job <= started:
            values = {
                "State": "RUNNING",
                "Reason": "None",
                "StartTime": began - 3600,
                "EndTime": began + 82_800,
            }
            values |= {"TimeUsed": f"{ran // 60}:{ran % 60:02}", "NodeList": f"node{job % nodes:05}"}
        values |= dict.fromkeys(("JobID", "ArrayJobID"), 1_000_000 + job)
        values |= dict.fromkeys(("SubmitTime", "EligibleTime"), began - 7200 - job % 5000)
        values |= dict.fromkeys(("GroupName", "Account"), f"project{job % 200}")
        values |= {"UserName": f"user{job % 1000}", "Partition": "batch", "QOS": "normal", "NumCPUs": 8}
        values |= {"TimeLimit": "1-00:00:00", "tres-alloc": "cpu=8,mem=32G,node=1,billing=8", "exit_code": 0}
        values |= {"WCKey": "(null)", "Name": f"simulation-{job}"}
        yield squeue.SEPARATOR.join(str(values.get(name, "N/A")) for name in names) + "\n"


async def published(settings: Settings) -> int:
    return sum(
        [
            len(decode_events(record.value, time.time())[0])
            for topic in ("events", "nodes")
            async for record in harness.read_topic(settings, topic)
        ]
    )


def reported(settings: Settings) -> float:
    reports = asyncio.run(read_collectors(settings)).reports.values()
    assert not any(report.error for report in reports), reports
    return max((report.time for report in reports), default=0.0)


def measure(settings: Settings, folder: Path, listings: Iterator[Iterator[str]], title: str) -> None:
    path = {"PATH": f"{folder}:{os.environ['PATH']}", "STREAMPERF_STALL_TIMEOUT": "1200"}
    collector = Child(command_line("collect", "slurm", "--interval", 0.1), env=environment(settings) | path)
    process, costs = [psutil.Process(collector.pid)], []
    try:
        for poll in range(POLLS + 1):
            if poll == 1:
                events = asyncio.run(published(settings))
                (folder / "calls").write_text("")
            before, last = harness.cpu_seconds(process) if poll else 0.0, reported(settings)
            (folder / "next").write_text("".join(next(listings)))
            (folder / "next").rename(folder / "queue")
            while reported(settings) == last:
                assert collector.poll() is None
                time.sleep(0.5)
            costs.append(harness.cpu_seconds(process) - before)
        status = Path(f"/proc/{collector.pid}/status").read_text()
    finally:
        collector.stop(10)
    calls = Counter((folder / "calls").read_text().split())
    print(f"{title}: {costs[0]:.1f} CPU-seconds until its first poll is published")
    print(f"  a poll in which {STARTS_A_POLL} jobs start: {statistics.median(costs[1:]):.2f} CPU-seconds")
    print(f"  events a poll: {(asyncio.run(published(settings)) - events) / POLLS:g}")
    print(
        "  calls a poll:", ", ".join(f"{name} {count / POLLS:.0f}" for name, count in sorted(calls.items()))
    )
    print(f"  peak memory: {int(status.partition('VmHWM:')[2].split()[0]) * 1024 / 1e6:.0f} MB")


@click.command()
@click.option("--jobs", default=100_000, show_default=True)
@click.option("--nodes", default=10_000, show_default=True)
@click.option("--broker", help="Use this Kafka instead of starting one.")
def main(jobs: int, nodes: int, broker: str | None) -> None:
    with harness.kafka(broker) as address, tempfile.TemporaryDirectory() as name:
        settings, folder, began = harness.new_cluster(address), Path(name), int(time.time())
        for command, script in _SCRIPTS.items():
            (folder / command).write_text(f"#!/bin/sh\ncd {folder}; echo {command} >> calls\n{script}\n")
            (folder / command).chmod(0o755)
        (folder / "nodes").write_text(
            "".join(f"node{n:05}|mixed|40/24/0/64|gpu:a100:4\n" for n in range(nodes))
        )
        listings = (queue(jobs, nodes, started, began) for started in range(jobs // 2, jobs, STARTS_A_POLL))
        measure(settings, folder, listings, "a first collector")
        ends = asyncio.run(_lengths(settings))
        with harness.working(settings, harness.WORKER) as workers:
            asyncio.run(harness.time_until_committed(settings, workers, ends))
        measure(settings, folder, listings, "a second collector")


async def _lengths(settings: Settings) -> Counter[int]:
    return Counter([record.partition async for record in harness.read_topic(settings, "events")])


if __name__ == "__main__":
    main()
