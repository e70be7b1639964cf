"""The role, with scripts for Slurm's commands."""

import asyncio
import os
import signal
import time

import pytest

from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.scheduler import SchedulerError
from streamperf.model.codec import decode_record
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


def test_a_report_of_version_1_is_read():
    collectors = Collectors()
    data = (ROOT / "tests/samples/v1/collector-report.json").read_bytes()
    collectors.reports[b""] = report = decode_record(data, CollectorReport)
    assert [(row.state, row.age) for row in collectors.rows(report.polled + 4)] == [("live", 4)]
