"""Real pools and a real Dask, with their events put through the join."""

import csv
import json
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamperf import Publisher
from streamperf.model.codec import decode_record
from streamperf.model.records import JobPerf
from tests.client.topics import published, python
from tests.support import streamperf

WORK = """
import os, signal, streamperf

def square(number):
    if number == 3 and not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number
"""


def books(settings, folder):
    """The one job, and the statuses of each workunit's attempts by task and rank."""
    out, events = folder / "books", "".join(json.dumps(event) + "\n" for event in published(settings))
    streamperf("run", "--in-process", "--out", out, "-", input=events, check=True)
    assert not (out / "rejected.jsonl").read_text()
    [job] = (decode_record(line, JobPerf) for line in (out / "perf.jsonl").read_bytes().splitlines())
    rows = csv.DictReader(streamperf("export", "csv", "--out", out, check=True).stdout.splitlines())
    attempts = {}
    for row in sorted(rows, key=lambda row: int(row["attempt"] or 0)):
        attempts.setdefault((row["task"], int(row["rank"])), []).append(row["status"])
    return job, attempts


def test_copies_of_a_publisher_in_one_process_share_a_connection(cluster):
    first, second = (pickle.loads(pickle.dumps(Publisher(settings=cluster, timeout=60))) for _ in range(2))
    first.job_submit("j")
    assert second.flush() and second.totals.sent == len(published(cluster)) == 1


def test_calls_are_workunits_from_the_time_that_they_are_queued(cluster, tmp_path):
    gate = threading.Event()
    with (
        Publisher(settings=cluster, timeout=60) as publisher,
        ThreadPoolExecutor(1) as pool,
        publisher.executor(pool, "sweep", cores=2, attrs={"project": "p"}) as tracked,
    ):
        tracked.submit(gate.wait)
        waiting, canceled = tracked.submit(divmod, 1, 0), tracked.submit(abs, -1)
        assert canceled.cancel()
        time.sleep(1.1)
        gate.set()
        assert list(tracked.map(abs, [-2, -3])) == [2, 3]
        assert isinstance(waiting.exception(), ZeroDivisionError)
    with pytest.raises(RuntimeError, match="after shutdown"):
        tracked.submit(abs, 1)
    job, _ = books(cluster, tmp_path)
    work = {name.removeprefix(job.id + "_"): perf for name, perf in job.work_stats.items()}
    assert {name: perf.status for name, perf in work.items()} == {
        "wait_0": "finished",
        "divmod_0": "failed",
        "abs_0": "canceled",
        "abs_1": "finished",
        "abs_2": "finished",
    }
    assert work["divmod_0"].checkout - work["divmod_0"].queued >= 1
    assert (job.id, job.attrs["name"], job.attrs["project"]) == (tracked.job, "sweep", "p")
    assert len(published(cluster, kind="job.end")) == 1


def test_a_broken_process_pool_leaves_no_workunit_open(cluster, tmp_path):
    script = """
if __name__ == "__main__":
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, streamperf.Publisher(timeout=60).executor(pool, "squares") as tracked:
        for number in range(5):
            tracked.submit(square, number)
"""
    python(WORK + script, cluster, tmp_path)
    job, attempts = books(cluster, tmp_path)
    assert [perf.status for perf in job.work_stats.values()] == ["finished"] * 3 + ["failed"] * 2
    assert (attempts["square", 3], job.status) == (["lost"], "failed")


def test_a_killed_dask_worker_costs_one_lost_attempt(cluster, tmp_path):
    script = """
if __name__ == "__main__":
    from distributed import Client

    client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, local_directory=".")
    with client, streamperf.Publisher(timeout=60).executor(client, "squares") as tracked:
        print(sum(tracked.map(square, [3, 4, 5])))
"""
    assert python(WORK + script, cluster, tmp_path).stdout == "50\n"
    job, attempts = books(cluster, tmp_path)
    assert os.path.exists(tmp_path / "killed") and job.status == "finished"
    assert attempts.pop(("square", 0)) == ["lost", "finished"]
    assert {status for statuses in attempts.values() for status in statuses} == {"finished"}
