"""Events per CPU-second of `streamperf import`: reading, checking and publishing to a real broker.

    python benchmarks/importers.py [--jobs N] [--broker HOST:PORT] [FILE...]

It imports a seeded trace as SWF, GWF and events, or else the files given. Start-up is left out.
"""

import argparse
import asyncio
import random
import resource
import statistics
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from streamperf.importing.importer import Importer
from streamperf.importing.publishing import publish
from streamperf.kafka.topics import ensure_topics
from streamperf.local.broker import LocalKafka
from streamperf.model.codec import encode_json
from streamperf.settings import Settings

RUNS = 3


def write_traces(folder: Path, jobs: int) -> list[Path]:
    paths = swf, gwf, events = [folder / name for name in ("trace.swf", "trace.gwf", "events.jsonl")]
    rng = random.Random(1)
    with swf.open("w") as swf_file, gwf.open("w") as gwf_file:
        swf_file.write("; Computer: benchmark\n; UnixStartTime: 1600000000\n; MaxProcs: 4096\n")
        for job in range(1, jobs + 1):
            cores, run, user = 2 ** rng.randrange(7), rng.randrange(20_000), rng.randrange(200)
            cpu = round(run * rng.random(), 2) if job % 4 == 0 else run
            rest = [rng.randrange(3600), run, cores, cpu, rng.randrange(10**6), cores, 86_400, -1, 1]
            print(job, job * 10, *rest, user, user % 9, -1, 1, 1, -1, -1, file=swf_file)
            names = [f"user{user}", f"group{user % 9}", "app", "batch", -1, "site", "site/c1", "UNITARY"]
            print(job, 1_600_000_000 + job * 10, *rest, *names, *[-1] * 10, sep="\t", file=gwf_file)
    with events.open("wb") as file:
        for batch in Importer([swf]).batches():
            file.writelines(encode_json(event) + b"\n" for event in batch.events)
    return paths


def events_per_cpu_second(path: Path, broker: str) -> float:
    settings = Settings(broker=broker, cluster=f"bench-{uuid.uuid4().hex[:8]}")
    asyncio.run(ensure_topics(settings))
    importer = Importer([path])
    started = time.process_time()
    asyncio.run(publish(settings, importer))
    assert importer.summary.ok and importer.summary.events, importer.summary
    return importer.summary.events / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--broker", help="default: a throw-away local Kafka")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (address := arguments.broker):
            broker = LocalKafka(folder / "kafka")
            stack.callback(broker.kill)
            broker.start()
            address = broker.address
        for path in arguments.files or write_traces(folder, arguments.jobs):
            rate = statistics.median(events_per_cpu_second(path, address) for _ in range(RUNS))
            print(f"{path.name:40} {rate:10,.0f} events per CPU-second", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
