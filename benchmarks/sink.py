"""What the sink costs behind a real broker, and what reading its folder costs.

    python -m benchmarks.sink [--jobs N] [--broker HOST:PORT] [TRACE...]

The workers' core fills the journal first, from the seeded workload at two sizes and from any traces given.
Then a real `streamperf sink` drains it. Its start-up is left out.
"""

import argparse
import asyncio
import gc
import itertools
import os
import re
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from msgspec.structs import replace

from benchmarks.workload import job_events
from streamperf.importing.importer import Importer
from streamperf.kafka.connection import open_producer
from streamperf.kafka.pieces import split
from streamperf.kafka.topics import ensure_topics
from streamperf.local.broker import LocalKafka
from streamperf.local.child import Child
from streamperf.local.in_process import InProcessCluster
from streamperf.local.supervisor import command_line, environment
from streamperf.model.codec import encode_msgpack
from streamperf.model.intake import parse_event
from streamperf.settings import Settings
from streamperf.sink.reader import FolderReader, NoSinkFolder

# What a worker takes in between two checkpoints when it is behind.
EVENTS_PER_CHECKPOINT = 15_000
IDLE_SECONDS = 10


def chunks(events):
    events = iter(events)
    while chunk := list(itertools.islice(events, EVENTS_PER_CHECKPOINT)):
        yield chunk


async def fill_journal(settings, events):
    """Returns the number of events and of journal entries, and the core's own CPU seconds."""
    partitions = await ensure_topics(settings)
    count = entries = core = 0
    async with open_producer(settings) as producer:

        async def send(checkpoints):
            nonlocal entries
            for checkpoint in checkpoints:
                entries += 1
                for piece in split(encode_msgpack(checkpoint.journal)):
                    await producer.send_and_wait(
                        settings.topic("journal"), piece, partition=entries % partitions
                    )

        with closing(InProcessCluster(settings, time.time())) as cluster:
            for chunk in chunks(events):
                count += len(chunk)
                began = time.thread_time()
                cluster.apply(chunk)
                checkpoints = list(cluster.checkpoints())
                core += time.thread_time() - began
                await send(checkpoints)
            await send(cluster.end_input(time.time()))
    return count, entries, core


def peak_megabytes(pid):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def entries_in(folder):
    try:
        with FolderReader(folder) as books:
            return books.state.entries
    except NoSinkFolder:
        return 0


def drain(name, settings, folder, events):
    count, entries, core = asyncio.run(fill_journal(settings, events))
    sink = Child(command_line("sink", "--out", folder), env=environment(settings), stderr=subprocess.PIPE)
    try:
        process = psutil.Process(sink.pid)
        said = sink.process.stderr.readline()
        started, began = sum(process.cpu_times()[:2]), time.monotonic()
        while entries_in(folder) < entries:
            assert sink.poll() is None, said + sink.process.stderr.read()
            time.sleep(0.1)
        time.sleep(0.2)
        busy, wall = sum(process.cpu_times()[:2]) - started, time.monotonic() - began
        time.sleep(2)
        process.cpu_percent()
        time.sleep(IDLE_SECONDS)
        idle, memory = process.cpu_percent(), peak_megabytes(sink.pid)
    finally:
        sink.stop(10)
    with FolderReader(folder) as books, (folder / "workload.gwf").open() as gwf:
        state = books.state
        assert sum(not line.startswith("#") for line in gwf) == state.attempts > 0
    print(f"{name}: {count:,} events, {state.attempts:,} attempts, {state.jobs:,} jobs")
    print(f"  the workers' core alone, without Kafka: {count / core:,.0f} events a CPU-second")
    print(
        f"  sink: {count / busy:,.0f} events, {state.attempts / busy:,.0f} attempts and {state.jobs / busy:,.0f} jobs "
        f"a CPU-second ({busy / count * 1e6:.1f} us an event); {wall:.1f} s; {memory:.0f} MB; idle {idle:.1f}% "
        f"of a core; sink.db {(folder / 'sink.db').stat().st_size / 2**20:.0f} MB"
    )


def measure_command(*arguments):
    process = subprocess.Popen(command_line(*arguments), stdout=subprocess.DEVNULL)
    memory = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        memory = max(memory, peak_megabytes(process.pid))
        time.sleep(0.02)
    process.returncode = ended[1]
    assert not process.returncode
    label = " ".join(map(str, arguments[:-2]))
    print(f"  {label}: {ended[2].ru_utime + ended[2].ru_stime:.1f} CPU s, {memory:.0f} MB")


def measure_readers(folder):
    for arguments in (["gwf"], ["swf", "--anonymise"], ["accounting"], ["csv"], ["parquet"]):
        measure_command("export", *arguments, "--out", folder)
    measure_command("counters", "--window", 600, "--json", "--out", folder)
    with FolderReader(folder) as books:
        first, last = books.extent()
        length = 86_400 if last - first > 10**7 else 60
        questions = {
            f"all windows of {length} s": lambda: list(books.windows(first // length * length, last, length)),
            "a page of failed jobs": lambda: books.jobs(status="failed"),
            "a search that finds nothing": lambda: books.jobs(search="no such job"),
            "percentiles of all jobs": books.percentiles,
        }
        for label, ask in questions.items():
            began = time.process_time()
            ask()
            print(f"  {label}: {(time.process_time() - began) * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("traces", nargs="*", type=Path)
    parser.add_argument("--jobs", type=int, default=50_000, help="of ten workunits; 0 for the traces alone")
    parser.add_argument("--broker", help="instead of a throw-away local Kafka")
    options = parser.parse_args()
    gc.set_threshold(100_000, 10, 100)  # as in a worker
    sizes = (options.jobs // 10, options.jobs) if options.jobs else ()
    inputs = {
        f"{jobs:,} jobs of ten workunits": (parse_event(fields, time.time()) for fields in job_events(jobs))
        for jobs in sizes
    }
    for trace in options.traces:
        inputs[trace.name] = (event for batch in Importer([trace]).batches() for event in batch.events)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = Settings(
            broker=options.broker or stack.enter_context(LocalKafka(scratch / "kafka")).address
        )
        for name, events in inputs.items():
            cluster = f"bench-{uuid.uuid4().hex[:8]}"
            drain(name, replace(settings, cluster=cluster), scratch / cluster, events)
            if name != f"{options.jobs // 10:,} jobs of ten workunits":
                measure_readers(scratch / cluster)


if __name__ == "__main__":
    main()
