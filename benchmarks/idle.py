"""The CPU that each role uses in a cluster with nothing to do."""

import asyncio
import tempfile
import time

import click
import psutil

from benchmarks import harness
from benchmarks.workload import job_events
from streamperf.local.ports import free_port
from streamperf.local.supervisor import Supervisor
from streamperf.query.status.report import wait_until_caught_up


@click.command()
@click.option("--seconds", default=30, show_default=True)
@click.option("--broker", help="Use this Kafka instead of starting one.")
def main(seconds: int, broker: str | None) -> None:
    with harness.kafka(broker) as address, tempfile.TemporaryDirectory() as out:
        settings = harness.new_cluster(address)
        asyncio.run(harness.preload(settings, harness.one_per_record(job_events(100))))
        with Supervisor(settings) as supervisor:
            supervisor.start("worker")
            supervisor.start("sink", "--out", out)
            supervisor.start("serve", "--out", out, "--http-port", free_port())
            asyncio.run(wait_until_caught_up(settings, 120))
            time.sleep(5)
            roles = {role.name: [psutil.Process(role.pid)] for role in supervisor.roles}
            before = {name: harness.cpu_seconds(process) for name, process in roles.items()}
            time.sleep(seconds)
            for name, process in roles.items():
                print(f"{name}: {(harness.cpu_seconds(process) - before[name]) / seconds:.1%} of a core")


if __name__ == "__main__":
    main()
