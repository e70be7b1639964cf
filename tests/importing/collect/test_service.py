"""The role, with scripts for Slurm's commands."""

import asyncio
import json
import os
import signal
import time

import pytest

from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.scheduler import SchedulerError
from streamperf.kafka.connection import open_producer
from streamperf.kafka.records import Record, send_records
from streamperf.model.codec import decode_record, encode_json
from streamperf.model.collectors import CollectorReport
from streamperf.query.collectors import Collectors, read_collectors
from tests.support import ROOT, streamperf, wait_for


def scripts(folder, cluster="alpha", **bodies):
    bodies = {"scontrol": f"printf '\\nClusterName = {cluster}'", "sinfo": "", "squeue": ""} | bodies
    for name, body in bodies.items():
        (folder / "next").write_text(f"#!/bin/sh\n{body}\n")
        (folder / "next").chmod(0o755)
        (folder / "next").rename(folder / name)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_without_the_commands_it_says_where_to_run_it(tmp_path):
    result = streamperf("collect", "slurm", env={"PATH": str(tmp_path)})
    assert (result.returncode, "cannot find squeue, sinfo, scontrol on PATH" in result.stderr) == (1, True)


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path):
    with pytest.raises(SchedulerError, match=r"gave no answer in 0\.5 s"):
        Commands(0.5).run(["sh", "-c", f"(sleep 1; touch {tmp_path}/late) & wait"])
    time.sleep(1)
    assert not (tmp_path / "late").exists()


def test_a_source_is_live_then_failing_then_stale_and_can_be_forgotten(settings, spawn, tmp_path):
    def rows(later=0):
        return asyncio.run(read_collectors(settings)).rows(time.time() + later)

    def has(state):
        return next((row for row in rows() if row.state == state), None)

    environment = scripts(tmp_path)
    collector = spawn(
        "collect", "slurm", "--interval", 0.5, "--source", "a", settings=settings, env=environment
    )
    assert "no accounting database" in wait_for(lambda: has("live"), interval=0.5).notes[0]
    scripts(tmp_path, squeue="echo 'Unable to contact slurm controller' >&2; exit 1")
    assert "Unable to contact" in wait_for(lambda: has("failing"), interval=0.5).message
    collector.send_signal(signal.SIGTERM)
    assert collector.wait(60) == 0
    assert [(row.source, row.state) for row in rows(later=3600)] == [("a", "stale")]

    other = streamperf("collect", "slurm", "--source", "a", settings=settings, env=scripts(tmp_path, "beta"))
    assert (other.returncode, "give another --source" in other.stderr) == (1, True)
    streamperf("collect", "slurm", "--source", "a", "--forget", settings=settings, check=True)
    assert rows() == []


def test_a_source_that_is_gone_is_retired_and_charged_for_as_long_as_it_was_seen(settings, spawn, tmp_path):
    def run(*arguments):
        return streamperf(*arguments, settings=settings)

    async def report():
        async with open_producer(settings) as producer:
            await send_records(producer, settings, [Record("collectors", 0, encode_json(last), b"a")])

    def caught_up():
        assert run("status", "--wait", 90).stdout
        return run("usage", "--out", out, "--from", then - 500, "--json")

    then, out = int(time.time()) - 600, tmp_path / "out"
    times = {"time": then, "polled": then, "through": then, "since": then - 200, "interval": 3600}
    last = CollectorReport(source="a", scheduler="slurm", host="h", **times)
    events = [
        {"type": "work.checkout", "job": "a:1:x", "client_id": "n1", "cores": 2},
        {"type": "work.queued", "job": "a:2:x"},
        *({"type": "node.status", "node": node, "state": "online", "cores": 4} for node in ("a:n1", "b:n1")),
    ]
    lines = "".join(json.dumps(event | {"time": then - 100}) + "\n" for event in events)
    spawn("worker", settings=settings), spawn("sink", "--out", out, settings=settings)
    streamperf("import", "-", input=lines, settings=settings, check=True)
    asyncio.run(report())
    assert "a is collected since" in caught_up().stderr
    assert "still collected" in run("collect", "slurm", "--source", "a", "--retire").stderr

    last.interval = 10
    asyncio.run(report())
    assert "2 open jobs and 1 node" in run("collect", "slurm", "--source", "a", "--retire").stderr
    usage = caught_up()
    assert (usage.returncode, json.loads(usage.stdout)["core_seconds"]) == (0, 200)
    value = json.loads(run("tail", "--json", "--count", 1).stdout)["value"]
    assert (value["work"]["queued"], value["cores"]["busy"], value["cores"]["total"]) == (0, 0, 4)
    assert "and 1 node" in run("retract", "--source", "a", "--yes").stdout


def test_a_report_of_version_1_is_read():
    collectors = Collectors()
    data = (ROOT / "tests/samples/v1/collector-report.json").read_bytes()
    collectors.reports[b""] = report = decode_record(data, CollectorReport)
    assert [(row.state, row.age) for row in collectors.rows(report.polled + 4)] == [("live", 4)]
