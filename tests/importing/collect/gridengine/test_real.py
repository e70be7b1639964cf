"""The collector against a real Grid Engine, and its own `qstat` and `qacct` as the measure."""

import json
import re
import sys
import time
from collections import Counter

import pytest

from tests.importing.collect.gridengine.real import SPOOL, RealGridEngine
from tests.support import streamperf, wait_for

# It runs until its flag is raised.
JOB = f"""#!/bin/sh
env > $HOME/env.$JOB_ID
[ "$2" = again ] && [ "$RESTARTED" = 0 ] && sleep 1 && exit 99
until [ -e {SPOOL}/$1 ]; do sleep 0.3; done
"""
CONFIGURE = """
(qconf -sc; echo 'gpu gpu INT <= YES YES 0 0') > t; qconf -Mc t
qconf -mattr exechost complex_values gpu=4 node01
qconf -sprj alpha | sed 's/^fshare.*/fshare 30/' > t; qconf -Mprj t
qconf -sprj beta | sed 's/^fshare.*/fshare 10/' > t; qconf -Mprj t
chmod 755 job; touch now"""


@pytest.fixture
def grid(tmp_path):
    (tmp_path / "grid").mkdir()
    grid = RealGridEngine(tmp_path / "grid")
    try:
        yield grid
    finally:
        grid.stop()


def by_qstat(grid):
    counts = Counter(dict.fromkeys(("queued", "running", "cores", "gpus", "alpha"), 0))
    for row in grid.run("qstat -u '*' -g d").splitlines()[2:]:
        _, _, name, _, state, _, _, *rest = row.split()
        if "@" not in row:
            counts["queued"] += 1
            continue
        counts["running"] += 1
        slots = 0 if "s" in state else int(rest[1])
        counts.update(cores=slots, gpus=slots * ("gpu" in name), alpha=slots * ("alpha" in name))
    return dict(counts)


def by_qacct(grid):
    totals = {}
    for text in grid.run("qacct -f whole -m -j").split("\nqname ")[1:]:
        record = dict(re.findall(r"^(\w+) +(\S+)", text, re.M))
        seconds = int(record["ru_wallclock"].rstrip("s")) * int(record["slots"])
        own = totals.setdefault(record["owner"], [0, 0])
        own[0] += seconds
        own[1] += seconds * ("gpu" in record["jobname"])
    return totals


def test_the_counters_follow_qstat_and_the_books_equal_qacct(grid, settings, spawn, tmp_path):
    def counters():
        shown = streamperf("tail", "--json", "--count", 1, settings=settings)
        return json.loads(shown.stdout)["value"] if shown.stdout else None

    def agree(**expected):
        """Once qstat shows this steady moment, so do the counters."""
        wait_for(lambda: by_qstat(grid).items() >= expected.items(), interval=0.5)
        seen = []

        def equal():
            if not (value := counters()):
                return None
            ours = {state: value["work"][state] for state in ("queued", "running")}
            ours |= {held: value[held]["busy"] for held in ("cores", "gpus")}
            seen.append(
                (ours | {"alpha": value["pools"].get("alpha", {}).get("allocation", 0)}, by_qstat(grid))
            )
            print(seen[-1])
            return seen[-1][0] == seen[-1][1] and value

        return wait_for(equal, timeout=45)

    def submit(user, options, arguments="end"):
        return (
            grid.run(f"qsub -terse -j y -o /dev/null {options} job {arguments}", user).split(".")[0].strip()
        )

    def collect(*options):
        return spawn("collect", "gridengine", "--interval", 1, *options, settings=settings, env=environment)

    def usage():
        streamperf("status", "--wait", 60, settings=settings)
        rows = streamperf("usage", "--out", out, "--by", "owner", "--json", check=True).stdout.splitlines()
        return {row["owner"]: row for row in map(json.loads, rows)}

    def charged():
        return {owner: [row["core_seconds"], row["gpu_seconds"]] for owner, row in usage().items()}

    out, began = tmp_path / "out", int(time.time())
    quick = {"STREAMPERF_GRACE": "1", "STREAMPERF_JOB_IDLE": "2"}
    spawn("worker", settings=settings, env=quick)
    spawn("sink", "--out", out, settings=settings)
    grid.wait()
    environment = grid.environment()
    (grid.folder / "spool/job").write_text(JOB)
    grid.run(CONFIGURE)

    # These start before the collector does.
    submit("bo", "-N 'again<&'", "now again")
    parallel = submit("ana", "-N gpu_alpha -P alpha -pe smp 3 -l gpu=1,h_rt=900")
    array = submit("chen", "-N sweep -P beta -t 1-7 -tc 2")
    rerun = submit("bo", "-N rerun -r y")
    held = submit("bo", "-N held -h")
    broken = submit("ana", "-N broken -wd /no/such/folder")
    wait_for(lambda: "Eqw" in grid.run("qstat -u ana"), interval=0.5)
    collector = collect("--since", began)
    value = agree(queued=7, running=4, cores=6, gpus=3)
    assert (value["nodes"]["online"], value["cores"]["total"], value["gpus"]["total"]) == (1, 10, 4)
    assert [value["pools"][name]["guarantee"] for name in ("alpha", "beta")] == [7, 2]

    own = dict(
        line.split("=", 1)
        for line in (grid.folder / f"spool/home/ana/env.{parallel}").read_text().splitlines()
    )
    own = {name: text for name, text in own.items() if name.startswith(("SGE_", "JOB_", "NSLOTS"))}
    own["SGE_JOB_SPOOL_DIR"] = own["SGE_JOB_SPOOL_DIR"].replace(SPOOL, str(grid.folder / "spool"))
    burn = [sys.executable, "-c", "import time\nwhile time.process_time() < 0.3: pass"]
    streamperf("exec", "--", *burn, settings=settings, env=own | {"STREAMPERF_COLLECTED": "true"}, check=True)

    grid.run(f"qmod -d '*'; qmod -sj {parallel}; qmod -rj {rerun}; qdel {array} -t 6-7")
    assert agree(queued=6, running=3, cores=2, gpus=0)["nodes"]["draining"] == 1
    grid.run(f"qmod -e '*'; qmod -usj {parallel}")
    agree(queued=5, running=4, cores=6, gpus=3)

    # Jobs end, are deleted, and come and go while no collector runs, and the accounting is rotated.
    collector.kill()
    grid.run(f"qdel {held} {broken}; touch end")
    submit("chen", "-N unseen_gpu -l gpu=1", "now again")
    wait_for(lambda: not grid.run("qstat -u '*'"), interval=0.5)
    last = submit("ana", "-N last -pe smp 2", "never")
    wait_for(lambda: by_qstat(grid)["running"], interval=0.5)
    wait_for(lambda: grid.accounting.read_text().count(":unseen_gpu:") == 2)
    rotated = grid.accounting.rename(grid.accounting.with_name("accounting.0"))
    collect(), collect()
    agree(queued=0, running=1, cores=2)
    grid.run(f"qdel {last}")
    agree(queued=0, running=0)
    wait_for(lambda: grid.accounting.exists() and ":last:" in grid.accounting.read_text())
    (whole := grid.folder / "spool/whole").write_text(rotated.read_text() + grid.accounting.read_text())

    theirs = by_qacct(grid)
    assert theirs["ana"][1] > 0 and set(theirs) == {"ana", "bo", "chen"}
    wait_for(lambda: print(ours := charged(), theirs) or ours == theirs, timeout=45)
    jobs = counters()["jobs"]
    assert [jobs[state] for state in ("total", "finished", "failed", "canceled")] == [8, 4, 1, 3]
    assert usage()["ana"]["cpu_seconds"] >= 0.3

    streamperf("import", whole, settings=settings, check=True)
    assert charged() == theirs and counters()["jobs"] == jobs
    assert not (out / "rejected.jsonl").read_text()
