"""What `streamperf exec` adds to a command: with a broker, with none, and with one that hangs.

python -m benchmarks.exec_overhead [--broker HOST:PORT] [--runs N]
"""

import argparse
import asyncio
import resource
import socket
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import Sequence

from benchmarks.harness import kafka
from streamperf.client.publish.spool import Spool
from streamperf.kafka.topics import ensure_topics
from streamperf.local.supervisor import command_line, environment
from streamperf.settings import Settings


def timed(command: Sequence[str], variables: dict[str, str]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run(command, env=variables, check=True)
    wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(case: str, settings: Settings, runs: int) -> None:
    variables = environment(settings)
    wrapped = command_line("exec", "--quiet", "--job", "benchmark", "--", "true")
    timed(wrapped, variables)
    bare, _ = timed(["true"], variables)
    walls, cpus = zip(*(timed(wrapped, variables) for _ in range(runs)), strict=True)
    print(
        f"{case:<14} adds {statistics.median(walls) - bare:.2f} s (worst {max(walls) - bare:.2f} s), "
        f"{statistics.median(cpus):.2f} s of CPU; "
        f"{len(Spool(settings).segments())} files in the spool"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="default: a throw-away local Kafka")
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    with kafka(options.broker) as address, tempfile.TemporaryDirectory() as spool, socket.socket() as silent:

        def at(broker: str) -> Settings:
            return Settings(broker=broker, cluster=f"bench-{uuid.uuid4().hex[:10]}", spool_dir=spool)

        asyncio.run(ensure_topics(working := at(address)))
        measure("broker up", working, options.runs)
        silent.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{silent.getsockname()[1]}"
        measure("broker down", at(nowhere), options.runs)
        silent.listen()
        measure("broker hangs", at(nowhere), options.runs)


if __name__ == "__main__":
    main()
