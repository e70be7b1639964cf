"""A sink's folder with a year of a Slurm-like cluster's jobs, made without Kafka or a worker.

python -m benchmarks.big_folder DIR --jobs 10000000
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

from streamperf.model.codec import encode_msgpack
from streamperf.model.counters import Delta
from streamperf.model.journal import JournalEntry
from streamperf.model.records import AttemptRecord, JobPerf, TaskPerf, WorkPerf
from streamperf.sink.files import FILES
from streamperf.sink.folder import Folder

# 2025, in UTC.
START, YEAR = 1_735_689_600, 365 * 86_400
JOBS_PER_ENTRY = 10_000
QUEUES = ("batch", "batch", "batch", "short", "long", "gpu")
PROGRAMS = ("blast", "gromacs", "vasp", "train", "align", "lattice", "sweep", "openfoam")


def entries(jobs: int, seed: int = 1) -> Iterator[JournalEntry]:
    """Each job has one attempt. There are 500 users in 40 accounts."""
    rng = random.Random(seed)
    for first in range(0, jobs, JOBS_PER_ENTRY):
        entry, busy = JournalEntry(), dict[tuple[int, str], int]()
        for number in range(first, min(jobs, first + JOBS_PER_ENTRY)):
            attempt, perf = _job(number, START + number * YEAR // jobs, rng.random)
            entry.attempts.append(encode_msgpack(attempt))
            entry.jobs.append(encode_msgpack(perf))
            for series, amount in (("cores.busy", attempt.cores), ("jobs.running", 1)):
                for time, step in ((perf.start, amount), (perf.end, -amount)):
                    key = (time - time % 60, series)
                    busy[key] = busy.get(key, 0) + step
        # Each step is taken to fall in the middle of its minute.
        entry.deltas = [Delta(minute, series, net, 30 * net, 0, 0) for (minute, series), net in busy.items()]
        yield entry


def _job(number, queued, draw):
    user, queue = int(draw() ** 2 * 500), QUEUES[int(draw() * len(QUEUES))]
    start = queued + int(draw() ** 4 * 20_000)
    seconds, cores = 1 + int(draw() ** 3 * 86_400), 2 ** int(draw() * 7)
    end, status = start + seconds, "failed" if draw() < 0.08 else "finished"
    job, node, memory = (
        f"site-{number}-{queued // 2_419_200}",
        f"node{int(draw() * 900)}",
        int(draw() * cores * 2**21) * 1024,
    )
    attrs = {
        "account": f"account{user % 40}",
        "billing": cores,
        "eligible": queued,
        "group": f"group{user % 40}",
        "job_number": number,
        "name": f"{PROGRAMS[user % 8]}-{int(draw() * 1000)}",
        "owner": f"user{user}",
        "qos": "normal",
        "queue": queue,
        "req_cores": cores,
        "req_memory": cores * 2**31,
        "req_time": 86_400,
        "source": "site",
    }
    cpu = round(seconds * cores * draw(), 3)
    usage = {"cpu": cpu, "ru_utime": round(cpu * 0.97, 3), "ru_stime": round(cpu * 0.03, 3)}
    gpus = {"gpu": 2.0} if queue == "gpu" else None
    attempt = AttemptRecord(
        *(
            1,
            job,
            "0",
            0,
            start,
            1,
            status,
            attrs["owner"],
            False,
            end,
            attrs,
            queued,
            start,
            end,
            seconds,
            cores,
        ),
        *(node, (node,), gpus, int(status == "failed"), "", memory, usage),
    )
    work = WorkPerf(
        queued, end, end - queued, start, end, seconds, 0, 0, seconds, memory, node, (), (), (), status, 1
    )
    perf = JobPerf(
        v=1,
        id=job,
        job=job,
        queued=queued,
        start=start,
        end=end,
        resp=end - queued,
        status=status,
        owner=attrs["owner"],
        attrs=attrs,
        tasks=1,
        workunits=1,
        task_stats={f"{job}_0": TaskPerf(queued, start, end, end - queued, (), (), status)},
        work_stats={f"{job}_0_0": work},
        revision=1,
    )
    return attempt, perf


def make_folder(path: Path, jobs: int) -> None:
    """The text files are rotated away as they grow, so only the store takes room."""
    with Folder(path) as folder:
        for entry in entries(jobs):
            folder.commit([entry], {})
            for name in FILES:
                (path / name).unlink()
        folder.commit([], {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    options = parser.parse_args()
    make_folder(options.folder, options.jobs)
