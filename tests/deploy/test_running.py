"""The image and the systemd units, run against real Kafka and a real Slurm. `make deployed` runs these."""

import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack

import psutil
import pytest
import yaml

from streamperf.local.child import Child
from streamperf.local.ports import LOOPBACK, free_port
from streamperf.local.stack import is_ready
from tests.importing.collect.slurm.test_real import slurm  # noqa: F401
from tests.support import ROOT, streamperf, wait_for

BASE = os.environ.get("STREAMPERF_TEST_BASE")
pytestmark = [pytest.mark.skipif(not BASE, reason="run by `make deployed`"), pytest.mark.timeout(1200)]


def podman(*arguments):
    return subprocess.check_output(["podman", *map(str, arguments)], cwd=ROOT, text=True).strip()


@pytest.fixture(scope="module")
def image():
    name = f"localhost/streamperf-test-{uuid.uuid4().hex[:8]}"
    podman(
        "build", "--network=host", "--file=deploy/Dockerfile", f"--build-arg=BASE={BASE}", "--tag", name, "."
    )
    yield name
    podman("rmi", "--force", name)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def put_work_through(site, settings, page, run_beside_sink, out):
    """A Slurm job, seen running in the counters and then billed to its owner."""
    wait_for(lambda: is_ready(page), timeout=300)
    streamperf("status", "--wait", 200, settings=settings, check=True)
    number = site.run("as-user ana sbatch --parsable -n 3 --wrap 'sleep 600'").strip()

    def busy_cores():
        shown = streamperf("tail", "--json", "--count", 1, settings=settings, check=True).stdout
        return json.loads(shown)["value"]["cores"]["busy"]

    def bill():
        rows = run_beside_sink("usage", "--out", out, "--by", "owner", "--sealed-only", "--json").splitlines()
        return {row["owner"]: row["core_seconds"] for row in map(json.loads, rows)}

    wait_for(lambda: busy_cores() == 3, timeout=200, interval=2)
    site.run(f"scancel {number}")
    assert wait_for(bill, timeout=200, interval=3) == {"ana": site.charged()["ana", "cpu"]}
    streamperf("status", settings=settings, check=True)


def test_each_role_works_in_the_image_as_compose_confines_it(image, slurm, settings, cleanup, tmp_path):  # noqa: F811
    etc, munge, prefix = slurm.folder / "etc", tmp_path / "munge", settings.cluster
    munge.mkdir()
    files = [f"--{name}-file={munge / name}" for name in ("pid", "seed")]
    daemon = [
        "munged",
        "--foreground",
        "--force",
        f"--key-file={etc}/munge.key",
        f"--socket={munge}/munge.socket.2",
    ]
    cleanup.callback(Child([*daemon, *files]).stop, 10)
    sources = {
        "/etc/slurm": etc,
        "/run/munge": munge,
        "/etc/passwd": etc / "passwd",
        "/etc/group": etc / "group",
    }
    sources["books"] = podman("volume", "create", prefix)
    cleanup.callback(podman, "volume", "rm", prefix)

    services, ports = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"], {}
    del services["kafka"]
    for name, service in services.items():
        assert service["read_only"] and service["init"]
        ports[name] = free_port()
        local = {"8080": ports[name], "0.0.0.0": LOOPBACK}
        mounts = (volume.split(":", 1) for volume in service.get("volumes", ()))
        variables = {"BROKER": settings.broker, "CLUSTER": prefix, "HTTP_TOKEN": "x", "GRACE": 1}
        podman(
            *("run", "--detach", f"--name={prefix}-{name}", "--network=host", "--read-only", "--init"),
            *(
                f"--{option.replace('_', '-')}={value}"
                for option in ("tmpfs", "cap_drop", "security_opt")
                for value in service[option]
            ),
            *(f"--volume={sources[source]}:{target}" for source, target in mounts),
            *(f"--env=STREAMPERF_{key}={value}" for key, value in variables.items()),
            *(image, *(local.get(word, word) for word in service["command"])),
        )
        cleanup.callback(podman, "rm", "--force", f"{prefix}-{name}")
        cleanup.callback(podman, "logs", f"{prefix}-{name}")

    def in_web(*arguments):
        return podman("exec", f"{prefix}-web", "streamperf", *arguments)

    put_work_through(slurm, settings, ports["web"], in_web, "/data")
    assert all(map(is_ready, ports.values()))
    for name in services:
        assert podman("exec", f"{prefix}-{name}", "id", "-u") == "10001"
        podman("stop", "--time=30", f"{prefix}-{name}")
        assert podman("inspect", "--format={{.State.ExitCode}}", f"{prefix}-{name}") == "0"


def test_the_units_work_under_systemd_and_a_killed_role_returns(image, slurm, settings, cleanup, tmp_path):  # noqa: F811
    root, etc, page = tmp_path / "root", slurm.folder / "etc", free_port()
    root.mkdir()
    cleanup.callback(shutil.rmtree, root)
    container = podman("create", image)
    subprocess.run(f"podman export {container} | tar -x --numeric-owner -C {root}", shell=True, check=True)
    podman("rm", container)
    for unit in (ROOT / "deploy/systemd").glob("streamperf*"):
        text = unit.read_text().replace("8080", str(page)).replace("8081", str(free_port()))
        (root / "etc/systemd/system" / unit.name).write_text(text)
    (root / "etc/streamperf").mkdir()
    config = f'broker = "{settings.broker}"\ncluster = "{settings.cluster}"\ngrace = 1\n'
    (root / "etc/streamperf/streamperf.toml").write_text(config)
    shutil.copyfile(etc / "slurm.conf", root / "etc/slurm/slurm.conf")
    shutil.copyfile(etc / "munge.key", root / "etc/munge/munge.key")
    with (root / "etc/passwd").open("a") as users:
        users.write("ana:x:3101:3001::/:/bin/sh\n")
    units = ["sink", "web", "collect@slurm", f"worker@{free_port()}"]
    subprocess.run(
        [
            "systemctl",
            f"--root={root}",
            "enable",
            "streamperf.target",
            *(f"streamperf-{unit}" for unit in units),
        ],
        check=True,
    )
    cleanup.callback(subprocess.run, ["journalctl", f"--directory={root}/var/log/journal", "--lines=200"])
    machine = Child(
        ["systemd-nspawn", "--boot", "--register=no", "--keep-unit", "--console=pipe", "-D", root]
    )
    cleanup.callback(machine.stop, 60)

    def roles():
        family = psutil.Process(machine.pid).children(recursive=True)
        return {each.cmdline()[2]: each for each in family if each.name() == "streamperf"}

    wait_for(lambda: is_ready(page), timeout=300)
    roles()["sink"].kill()
    books = root / "var/lib/streamperf"
    put_work_through(slurm, settings, page, lambda *words: streamperf(*words, check=True).stdout, books)
    users = {name: process.uids().real for name, process in roles().items()}
    assert users == dict.fromkeys(("sink", "serve", "collect", "worker"), 10001)
