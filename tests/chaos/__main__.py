"""The long run: rounds of faults chosen by a seed, while events flow, each ended by the check.

Most of a fault's time is waiting, so several lanes run at once, each with a broker of its own. Timing still
differs between runs.
"""

import argparse
import logging
import math
import multiprocessing
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

from streamperf.kafka.topics import TOPICS
from streamperf.settings import Settings
from tests.chaos import faults, mistakes
from tests.chaos.cluster import HASTY, PATIENT, Cluster
from tests.chaos.proxy import ProxiedKafka
from tests.chaos.repertoire import MOST_WORKERS, repertoire

# Workers that fail again and again give up after `stall_timeout`, and here they are made to.
SETTINGS = {"session_timeout": 4.0, "stall_timeout": 900.0, "connect_timeout": 30.0}


def ordeal(cluster, broker, random, count, only):
    cluster.start(workers=2)
    cluster.start_flow(Random(random.random()), jobs_per_round=2, retracting=True)
    cluster.wait_for_progress()
    choices, struck = repertoire(cluster, broker, random), Counter()
    names = [name for name, (weight, _) in choices.items() for _ in range(weight) if only in name]
    deck = []
    with (cluster.out.parent / "faults.log").open("w", buffering=1) as log:
        for _ in range(count):
            deck = deck or random.sample(names, len(names))
            name = deck.pop()
            print(time.strftime("%T"), name, file=log)
            choices[name][1]()
            struck[name] += 1
            time.sleep(random.uniform(0, 1))
            while len(cluster.workers) > MOST_WORKERS:
                cluster.remove(cluster.workers[0])
        print(time.strftime("%T"), "check", file=log)
    cluster.check()
    return struck


def lane(folder, rounds, deadline, only):
    """`rounds` are pairs of a seed and a number of faults. Returns the faults of the clean ones, and totals."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    struck, totals = Counter(), Counter()
    with ProxiedKafka(folder / f"kafka-{rounds[0][0]}", faults.BROKER_PROPERTIES) as broker:
        for seed, count in rounds:
            if time.time() > deadline:
                break
            (own := folder / f"seed-{seed}").mkdir()
            settings = Settings(broker=broker.address, cluster=own.name, partitions=4)
            changes, began = SETTINGS | (PATIENT if seed % 2 else HASTY), time.monotonic()
            broker.start()
            try:
                with Cluster(settings, own, show_logs=False, proxy=broker.proxy, **changes) as cluster:
                    struck += ordeal(cluster, broker, Random(seed), count, only)
            except Exception:
                print(f"seed {seed}: FAILED; see {own}\n{traceback.format_exc()}", flush=True)
                totals["failed"] += 1
                continue
            flow = cluster.flow
            totals.update(
                rounds=1, sent=flow.sent, distinct=len(flow.events), retracted=len(flow.retractions)
            )
            print(f"seed {seed}: exact after {count} faults, in {time.monotonic() - began:.0f} s", flush=True)
            mistakes.delete_topics(settings, *TOPICS)
            shutil.rmtree(own)
        broker.kill()
    return struck, totals


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="that of the first round; the others count on")
    parser.add_argument("--faults", type=int, default=200, help="in all")
    parser.add_argument("--round", type=int, default=25, help="faults from one check to the next")
    parser.add_argument("--lanes", type=int, default=4)
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no round after this long")
    parser.add_argument("--only", default="", help="only faults whose name has this")
    options = parser.parse_args()
    counts = [min(options.round, options.faults - done) for done in range(0, options.faults, options.round)]
    rounds = list(enumerate(counts, options.seed))
    folder, began = Path(tempfile.mkdtemp(prefix="streamperf-chaos-")), time.time()
    struck, totals = Counter(), Counter()
    # Under this name a lane's process can import it.
    from tests.chaos.__main__ import lane

    with ProcessPoolExecutor(options.lanes, multiprocessing.get_context("spawn")) as pool:
        shares = filter(None, (rounds[number :: options.lanes] for number in range(options.lanes)))
        deadline = began + 60 * options.minutes
        for running in [pool.submit(lane, folder, share, deadline, options.only) for share in shares]:
            more_struck, more = running.result()
            struck, totals = struck + more_struck, totals + more
    for name, count in sorted(struck.items()):
        print(f"{count:6}  {name}")
    print(
        f"Exact after {struck.total():,} faults in {totals['rounds']} rounds, with {totals['sent']:,} events "
        f"({totals['distinct']:,} without repeats) and {totals['retracted']:,} retractions, "
        f"in {(time.time() - began) / 60:.0f} minutes."
    )
    if totals["failed"]:
        sys.exit(f"{totals['failed']} more rounds FAILED. Their logs and files stay in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
