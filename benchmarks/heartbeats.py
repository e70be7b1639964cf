"""The state that nodes' heartbeats leave in the core, hour by simulated hour."""

import time

import click
import psutil

from benchmarks.workload import START
from streamperf.local.in_process import InProcessCluster
from streamperf.model.events import NodeStatus
from streamperf.settings import Settings


@click.command()
@click.option("--nodes", default=5000, show_default=True)
@click.option("--hours", default=24, show_default=True)
@click.option("--period", default=30, show_default=True, help="Seconds between heartbeats.")
def main(nodes: int, hours: int, period: int) -> None:
    cluster, state = InProcessCluster(Settings(), START), {}
    names = [f"node{number}" for number in range(nodes)]
    beats_per_hour = 3600 // period
    for beat in range(hours * beats_per_hour):
        # Uneven times, as a client that reads its clock would send.
        times = (START + beat * period + (beat * 7 + number) % 10 / 10 for number in range(nodes))
        cluster.apply(
            NodeStatus(time=at, node=name, state="online", cores=64, heartbeat=period)
            for at, name in zip(times, names, strict=True)
        )
        for checkpoint in cluster.checkpoints():
            state |= checkpoint.changes
        cluster.advance(period)
        if (beat + 1) % (2 * beats_per_hour) == 0:
            stored, memory = sum(map(len, state.values())), psutil.Process().memory_info().rss
            print(
                f"hour {(beat + 1) // beats_per_hour:2}: state {stored / 1e6:.2f} MB, memory {memory / 1e6:.0f} MB"
            )
    print(f"{time.process_time() / (nodes * hours * beats_per_hour) * 1e6:.1f} us a heartbeat")


if __name__ == "__main__":
    main()
