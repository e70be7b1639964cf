"""`run` never touches a cluster that is somebody's."""

import json
import time

from tests.client.topics import published
from tests.support import streamperf

NOW = int(time.time())


def events(job):
    started = {"type": "work.checkout", "job": job, "time": NOW - 60, "client_id": "n1"}
    return f"{json.dumps(started)}\n{json.dumps(started | {'type': 'work.deliver', 'time': NOW})}\n"


def run(settings, job, out, *options):
    return streamperf("run", "-", "--out", out, *options, settings=settings, input=events(job))


def jobs(out):
    return [json.loads(line)["id"] for line in (out / "perf.jsonl").read_text().splitlines()]


def test_a_cluster_takes_more_only_from_the_run_that_made_its_books(settings, spawn, tmp_path):
    out, named = tmp_path / "out", ("--broker", settings.broker)
    assert [run(settings, job, out, *named).returncode for job in ("first", "second")] == [0, 0]
    assert jobs(out) == ["first", "second"]

    refused = run(settings, "stranger", tmp_path / "other", *named)
    assert refused.returncode == 1 and "it holds books" in refused.stderr

    spawn("worker", settings=settings)
    spawn("sink", "--out", tmp_path / "live", settings=settings)
    streamperf("status", "--wait", 120, settings=settings, check=True)
    refused = run(settings, "third", out, *named)
    assert refused.returncode == 1 and "it has 1 worker" in refused.stderr

    aside = run(settings, "aside", tmp_path / "aside")
    assert aside.returncode == 0 and "Leaving cluster" in aside.stderr
    assert jobs(tmp_path / "aside") == ["aside"]
    assert "already holds results" in run(settings, "late", tmp_path / "live", *named).stderr
    assert {event["job"] for event in published(settings) if "job" in event} == {"first", "second"}
