"""The long run: faults chosen by a seed, while events flow, and then the check. Timing still differs between runs."""

import argparse
import logging
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from streamperf.local.broker import LocalKafka
from streamperf.settings import Settings
from tests.chaos import faults
from tests.chaos.cluster import HASTY, PATIENT, Cluster
from tests.chaos.trap import SINK_STEPS, WORKER_STEPS

MOST_WORKERS = 4


def repertoire(cluster, broker, random):
    def worker():
        return random.choice(cluster.workers)

    def resize():
        if len(cluster.workers) < random.randint(3, MOST_WORKERS):
            cluster.start_worker()
        else:
            cluster.wait_until_shared()
            faults.terminate_worker(cluster, worker())

    def kill_sink_at_a_step():
        faults.kill_sink_at(cluster, random.choice(SINK_STEPS))
        cluster.start_sink()

    return {
        "worker killed": lambda: faults.kill_worker(cluster, worker()),
        "worker killed at a step": lambda: faults.kill_worker_at(cluster, random.choice(WORKER_STEPS)),
        "worker frozen": lambda: faults.freeze_worker(cluster, worker()),
        "worker frozen at a step": lambda: faults.freeze_worker_at(cluster, random.choice(WORKER_STEPS)),
        "worker added or removed": resize,
        "sink killed": lambda: faults.kill_sink(cluster),
        "sink killed at a step": kill_sink_at_a_step,
        "disk full": lambda: faults.fill_disk(cluster),
        "changelogs compacted": lambda: faults.compact_changelogs(cluster),
        "broker killed": lambda: faults.restart_broker(cluster, broker, random.uniform(0, 5)),
    }


def ordeal(cluster, broker, random, seconds):
    cluster.start(workers=2)
    cluster.start_flow(Random(random.random()), jobs_per_round=6)
    cluster.wait_for_progress()
    choices, struck, deck = repertoire(cluster, broker, random), Counter(), []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        deck = deck or random.sample(list(choices), len(choices))
        name = deck.pop()
        print(f"  {name}", flush=True)
        choices[name]()
        struck[name] += 1
        time.sleep(random.uniform(0, 3))
        while len(cluster.workers) > MOST_WORKERS:
            cluster.remove(cluster.workers[0])
    cluster.check()
    return struck


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10, help="for how long faults strike, in all")
    options = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    random, struck, sent, distinct = Random(options.seed), Counter(), 0, 0
    folder = Path(tempfile.mkdtemp(prefix="streamperf-chaos-"))
    print(f"Seed {options.seed}. After a failure, the logs and files stay in {folder}")
    with LocalKafka(folder / "kafka", properties=faults.BROKER_PROPERTIES) as broker:
        for name, waits in {"timely": PATIENT, "reopened": HASTY}.items():
            print(f"Cluster {name}", flush=True)
            (folder / name).mkdir()
            settings = Settings(broker=broker.address, cluster=name)
            with Cluster(settings, folder / name, show_logs=False, **waits) as cluster:
                struck += ordeal(cluster, broker, random, options.minutes * 30)
            sent, distinct = sent + cluster.flow.sent, distinct + len(cluster.flow.events)
    shutil.rmtree(folder)
    for name, count in sorted(struck.items()):
        print(f"{count:6}  {name}")
    print(f"Exact after {struck.total()} faults and {sent:,} events ({distinct:,} without repeats).")


if __name__ == "__main__":
    main()
