"""The collector against a real Slurm, and its own squeue, sinfo and sacct as the measure."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

from streamperf.formats.slurm.sacct.schema import COMMAND
from streamperf.local.ports import free_port
from tests.support import child_environment, streamperf, wait_for

HERE = Path(__file__).parent
INTERVAL = 1
CHARGES = {"core_seconds": "cpu", "gpu_seconds": "gres/gpu", "billing_seconds": "billing"}


class RealSlurm:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PATH": f"{folder}/bin:{os.environ['PATH']}"}

    def run(self, script, **options):
        options = {"env": os.environ | self.environment, "cwd": "/", "text": True, "timeout": 120} | options
        return subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, check=True, **options).stdout

    def rows(self, script):
        return [line.split("|") for line in self.run(script).splitlines()]

    def counters(self):
        counts = Counter()
        for state, cores, tres, account in self.rows(
            "squeue -ahr -O 'State:|,NumCPUs:|,tres-alloc:|,Account:'"
        ):
            counts["work", "queued"] += state == "PENDING"
            counts["work", "running"] += state in ("RUNNING", "SUSPENDED")
            if state == "RUNNING":
                counts.update({("cores", "busy"): int(cores), (account, "allocation"): int(cores)})
                counts["gpus", "busy"] += amount(tres, "gres/gpu")
        for _, state, cores in {tuple(row) for row in self.rows("sinfo -ahN -o '%N|%T|%c'")}:
            kind = {"down": "offline", "drained": "offline", "draining": "draining"}.get(
                state.strip("*"), "online"
            )
            counts.update(
                {("nodes", kind): 1, ("nodes", "unreachable"): "*" in state, ("cores", "total"): int(cores)}
            )
        return +counts

    def charged(self):
        totals = Counter()
        for user, seconds, tres in self.rows("sacct -aDXnP -S now-1hour -o User,ElapsedRaw,AllocTRES"):
            totals.update({(user, name): int(seconds) * amount(tres, name) for name in ("cpu", "gres/gpu")})
        return +totals

    def reported(self):
        """sreport reads hourly sums and never beyond the present, so it is asked from two hours ahead."""
        start, end = (
            time.strftime("%FT%H:00:00", time.gmtime(time.time() + shift)) for shift in (-3600, 3600)
        )
        rows = self.rows(
            f"export TZ=UTC; sacctmgr -i rollup {start} {end} > /dev/null 2>&1 || true\n"
            "as-user root env LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) FAKETIME=+2h "
            f"sreport -nP -t seconds -T {','.join(CHARGES.values())} cluster AccountUtilizationByUser "
            f"start={start} end={end}"
        )
        return +Counter({(row[1], row[4]): int(row[5]) for row in rows if not row[2] and row[1] != "science"})


def amount(tres, name):
    return int(dict(item.split("=") for item in tres.split(",") if item).get(name, 0))


@pytest.fixture
def slurm():
    if os.getuid() or subprocess.run(["unshare", "-mupf", "--mount-proc", "true"]).returncode:
        pytest.skip("a real Slurm needs root and private namespaces")
    if not all(
        shutil.which(name, path="/usr/sbin:/usr/bin") for name in ("slurmctld", "slurmdbd", "mariadbd")
    ):
        pytest.skip(
            "needs Debian's slurmctld, slurmd, slurm-client, slurmdbd, munge, mariadb-server, libfaketime"
        )
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        try:
            subprocess.run(["bash", HERE / "slurm-up.sh", "up", folder, str(ports())], check=True)
            yield RealSlurm(Path(folder))
        finally:
            subprocess.run(["bash", HERE / "slurm-up.sh", "down", folder], check=True)


def ports():
    """The first of 100, below those that the system hands out."""
    return 27000 + free_port() % 40 * 100


def test_the_counters_follow_squeue_and_the_books_equal_sacct(slurm, settings, spawn, tmp_path):
    def counters():
        shown = streamperf("tail", "--json", "--count", 1, settings=settings).stdout
        return json.loads(shown)["value"] if shown else {}

    def agree():
        theirs, value = slurm.counters(), counters()
        groups = value | value.get("pools", {})
        keys = {*theirs, ("work", "queued"), ("work", "running"), ("cores", "busy"), ("gpus", "busy")}
        ours = +Counter({(group, key): groups.get(group, {}).get(key, 0) for group, key in keys})
        print("only ours:", ours - theirs, "only Slurm's:", theirs - ours)
        return ours == theirs and value

    def reach(moment):
        wait_for(lambda: (tmp_path / moment).exists() or workload.poll() is not None, timeout=240)
        assert (tmp_path / moment).exists()

    def collect(*options):
        return spawn(
            "collect", "slurm", "--interval", INTERVAL, *options, settings=settings, env=slurm.environment
        )

    def usage(by, *options):
        streamperf("status", "--wait", 30, settings=settings)
        rows = streamperf(
            "usage", "--out", out, "--by", by, "--json", *options, check=True
        ).stdout.splitlines()
        return {row[by]: row for row in map(json.loads, rows)}

    def charged(by="owner", keys=("core_seconds", "gpu_seconds")):
        rows = usage(by).items()
        return +Counter({(name, CHARGES[key]): row[key] or 0 for name, row in rows for key in keys})

    out, began = tmp_path / "out", int(time.time())
    spawn("worker", settings=settings, env={"STREAMPERF_GRACE": "1", "STREAMPERF_JOB_IDLE": "2"})
    spawn("sink", "--out", out, settings=settings)
    (tmp_path / "hook").write_text(f"cd {tmp_path}; touch $1; while [ -e $1 ]; do sleep 0.1; done")
    hooked = os.environ | {"HOOK": f"sh {tmp_path}/hook"}
    with subprocess.Popen(["bash", HERE / "slurm-workload.sh", slurm.folder], env=hooked) as workload:
        try:
            reach("1-busy")
            collector = collect("--since", began)
            value = wait_for(agree, timeout=60)
            assert (value["cores"]["total"], value["gpus"]["total"]) == (32, 4)
            assert value["work"]["queued"] > 90
            assert [value["pools"][name]["guarantee"] for name in ("ops", "bio", "physics")] == [16, 8, 8]
            (tmp_path / "1-busy").unlink()

            reach("2-trouble")
            assert wait_for(agree, timeout=30)["nodes"]["unreachable"] == 1
            # A job is resumed, and most of an array is canceled, while no collector runs.
            collector.kill()
            (tmp_path / "2-trouble").unlink()

            reach("3-recovering")
            collect(), collect()
            wait_for(agree, timeout=30)
            (tmp_path / "3-recovering").unlink()
            measured = f"{sys.executable} -m streamperf exec --output /etc/hosts -- true"
            inside = child_environment(settings, slurm.environment | {"STREAMPERF_COLLECTED": "true"})
            slurm.run(f"sbatch -W -J $'odd\\n|name' -a 4 -o /dev/null --wrap '{measured}'", env=inside)

            reach("4-end")
        finally:
            for moment in tmp_path.glob("[1-4]-*"):
                moment.unlink()
            workload.kill()
    jobs = wait_for(agree, timeout=30)["jobs"]
    assert (jobs["queued"], jobs["running"]) == (0, 0)
    theirs = slurm.charged()
    wait_for(lambda: print(ours := charged(), theirs) or ours == theirs, timeout=30)

    # The job that ran `exec` was root's, whose account also sums all others.
    by_account = charged("account", CHARGES), slurm.reported()
    ours, reported = (Counter({key: n for key, n in one.items() if key[0] != "root"}) for one in by_account)
    assert ours == reported
    (rates := tmp_path / "rates.toml").write_text("core_hour = 3600\ngpu_hour = 36000")
    bill = usage("account", "--rates", rates)
    for account in ("bio", "ops", "physics"):
        assert float(bill[account]["cost"]) == reported[account, "cpu"] + 10 * reported[account, "gres/gpu"]

    def odd_job():
        sealed = map(json.loads, (out / "perf.jsonl").read_text().splitlines())
        return [job["work_stats"] for job in sealed if job["attrs"]["name"] == "odd\n|name"]

    (work,) = wait_for(odd_job, timeout=30)[-1].values()
    assert (work["attempts"], len(work["out_infile"])) == (1, 1)

    before = usage("owner")
    dumps = [slurm.run(COMMAND.replace("DATE", "now-1hour")), slurm.run("sacct -aD -S now-1hour --json")]
    for dump in dumps:
        streamperf("import", "-", settings=settings, input=dump, check=True)
    assert (charged(), counters()["jobs"]) == (theirs, jobs)
    assert all(row["attempts"] == before[user]["attempts"] for user, row in usage("owner").items())
    assert not (out / "rejected.jsonl").read_text()
