"""What the sink's folder costs to fill, to keep and to read, at several sizes.

    python -m benchmarks.sink [--jobs N]... [--keep DIR]

Each figure is of a whole process, on a year of Slurm-like jobs. `make bench` has the sink behind a broker.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from aiokafka import TopicPartition

from benchmarks import harness
from benchmarks.big_folder import START
from streamperf.kafka.connection import open_consumer
from streamperf.local.supervisor import command_line
from streamperf.query.listing import JobFilter, sealed_jobs
from streamperf.settings import Settings
from streamperf.sink.reader import FolderReader


async def drain_journal(settings: Settings, attempts: int) -> tuple[float, float]:
    """The CPU seconds and the seconds that a real sink, on two cores at most, takes for the cluster's journal."""
    places = [TopicPartition(settings.topic("journal"), number) for number in range(harness.PARTITIONS)]
    async with open_consumer(settings) as consumer:
        ends = {place.partition: end for place, end in (await consumer.end_offsets(places)).items() if end}
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    with tempfile.TemporaryDirectory() as folder:
        command = ["taskset", "-c", cores, *command_line("sink", "--out", folder)]
        with harness.working(settings, command, once_said="writing cluster") as processes:
            cpu, began = harness.cpu_seconds(processes), time.monotonic()
            while not _has_written(folder, ends):
                if processes[0].status() == "zombie":
                    raise RuntimeError("the sink ended")
                await asyncio.sleep(0.05)
            cost = harness.cpu_seconds(processes) - cpu, time.monotonic() - began
        with Path(folder, "accounting").open() as lines, FolderReader(folder) as books:
            written = sum(not line.startswith("#") for line in lines)
            if not attempts == written == books.attempt_frame().select("job").collect().height:
                raise RuntimeError(f"the sink has not the {attempts} attempts")
    return cost


def _has_written(folder: str, ends: dict[int, int]) -> bool:
    with FolderReader(folder) as books:
        state = books.state
    synced = all(Path(folder, name).stat().st_size == end.size for name, end in state.ends.items())
    return synced and all(state.offsets.get(number, 0) >= end for number, end in ends.items())


def measure(label: str, command: list[str]) -> None:
    began = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, used = os.wait4(process.pid, 0)
    assert not process.returncode
    seconds, cpu = time.monotonic() - began, used.ru_utime + used.ru_stime
    print(f"  {label}: {seconds:.2f} s, {cpu:.2f} CPU s, {used.ru_maxrss // 1024} MB", flush=True)


def search(books: FolderReader, text: str) -> None:
    """As the list of jobs does: whole matches first, and then the rest."""
    list(islice(sealed_jobs(books, JobFilter(search=text), at_once=101), 101))


def measure_folder(folder: Path, jobs: int) -> None:
    print(f"{jobs:,} jobs")
    if not folder.exists():
        measure("making it", [sys.executable, "-m", "benchmarks.big_folder", str(folder), f"--jobs={jobs}"])
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"  the store: {size / jobs:.0f} bytes a job")
    day = START + 180 * 86_400
    for name in ("accounting", "gwf", "swf", "csv", "parquet"):
        span = ("--from", day, "--to", day + 86_400)
        measure(f"export {name}, one day", command_line("export", name, "--out", folder, *span))
    measure(
        "counters, a year by the day", command_line("counters", "--window", 86_400, "--json", "--out", folder)
    )
    questions = {
        "the first page of jobs": lambda books: books.jobs(),
        "a search that finds many": lambda books: search(books, "Lattice-12"),
        "a search that finds nothing": lambda books: search(books, "no such job"),
        "a job by its number": lambda books: books.job(books.jobs(job_number="5").jobs[0].job),
        "a search for one job": lambda books: search(books, "site-5-"),
        "percentiles of all jobs": lambda books: books.percentiles(),
    }
    for label, ask in questions.items():
        began, cpu = time.monotonic(), time.process_time()
        with FolderReader(folder) as books:
            ask(books)
        seconds, cpu = time.monotonic() - began, time.process_time() - cpu
        print(f"  {label}, within a process: {seconds:.2f} s, {cpu:.2f} CPU s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, action="append", help="default: 1 and 10 million")
    parser.add_argument("--keep", type=Path, help="make the folders in here, or use those that it has")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for jobs in options.jobs or (10**6, 10**7):
            measure_folder((options.keep or Path(scratch)) / str(jobs), jobs)


if __name__ == "__main__":
    main()
