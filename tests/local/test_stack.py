"""`up` and `demo`, as a user runs them."""

import json
import re
import signal
import socket
from contextlib import closing, suppress
from http.client import HTTPConnection

import psutil
from msgspec.structs import replace

from streamperf.local.access import Admission
from streamperf.local.demo import HISTORY_SECONDS, LABEL
from streamperf.local.ports import LOOPBACK, free_port
from streamperf.local.simulation import simulate
from streamperf.local.stack import is_ready
from streamperf.model.events import JobEnd, WorkDeliver, WorkRequeue
from streamperf.settings import Settings, load_settings
from tests.support import has_ended, streamperf, wait_for


def children(parent):
    """The living roles and Kafka, by name."""
    found = {}
    for child in psutil.Process(parent.pid).children():
        with suppress(psutil.NoSuchProcess):
            found |= dict.fromkeys({"worker", "sink", "serve", "kafka.Kafka"} & set(child.cmdline()), child)
    return found


def three_free_ports():
    while True:
        first = free_port()
        if all(free_port(port) == port for port in (first + 1, first + 2)):
            return first


def page_status(port, token):
    with closing(HTTPConnection(LOOPBACK, port, timeout=60)) as connection:
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"})
        return connection.getresponse().status


def test_up_restarts_what_dies_keeps_its_data_and_can_turn_private(spawn, tmp_path):
    out, port, http_port = tmp_path / "out", free_port(), free_port()
    settings = Settings(broker=f"{LOOPBACK}:{port}", partitions=2, session_timeout=3, spool_dir=str(tmp_path))

    def start(*options):
        up = spawn("up", "--out", out, "--port", port, "--http-port", http_port, *options, settings=settings)
        wait_for(lambda: "streamperf is up" in up.log.read_text() or up.poll(), timeout=180)
        assert is_ready(http_port)
        return up

    def publish(*jobs):
        lines = [json.dumps({"type": "job.end", "job": job, "time": 5, "events": 1}) + "\n" for job in jobs]
        streamperf("import", "-", input="".join(lines), settings=settings, check=True)
        streamperf("status", "--wait", 120, settings=settings, check=True)
        return [json.loads(line)["id"] for line in (out / "perf.jsonl").read_text().splitlines()]

    up = start()
    assert f"export STREAMPERF_CONFIG={out}/client.toml\n" in up.log.read_text()
    assert load_settings(folder=out).broker == settings.broker
    assert "Error" not in up.log.read_text()
    assert publish("first") == ["first"]

    victims = children(up)
    assert len(victims) == 4
    for victim in victims.values():
        victim.kill()
    wait_for(lambda: all(map(has_ended, victims.values())) and len(children(up)) == 4)
    assert publish("second") == ["first", "second"]

    family = psutil.Process(up.pid).children()
    up.send_signal(signal.SIGTERM)
    assert up.wait(90) == 0
    assert all(map(has_ended, family))

    (rates := tmp_path / "rates.toml").write_text("core_hour = 2")
    up = start("--private", "--rates", rates, "--internal-ports", internal := three_free_ports())
    stranger, settings = settings, load_settings(folder=out, spool_dir=str(tmp_path))
    assert publish("first", "third") == ["first", "second", "third"]

    family = psutil.Process(up.pid).children()
    listening = {c.laddr.port for child in family for c in child.net_connections() if c.status == "LISTEN"}
    assert listening == {port, http_port, *range(internal, internal + 3)}
    for kafka_port in (port, internal):
        outside = replace(stranger, broker=f"{LOOPBACK}:{kafka_port}")
        assert "expects SASL" in streamperf("status", settings=outside).stdout
    assert page_status(http_port, "") == 401 and page_status(http_port, settings.http_token) == 200
    with closing(HTTPConnection(LOOPBACK, http_port, timeout=60)) as page:
        page.request("GET", "/api/v1/usage", headers={"Authorization": f"Bearer {settings.http_token}"})
        assert "cost" in json.load(page.getresponse())["columns"]
    assert out.stat().st_mode & 0o077 == 0 and settings.http_token not in up.log.read_text()
    assert Admission(out, None).private


def test_up_names_a_taken_http_port_before_it_starts_anything(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as server:
        port = server.getsockname()[1]
        result = streamperf("up", "--out", tmp_path, "--port", free_port(), "--http-port", port)
    assert result.returncode == 1
    assert "choose another with --http-port" in result.stderr
    assert not any(tmp_path.iterdir())


def test_the_demo_ends_by_itself_with_every_simulated_attempt_in_the_books(tmp_path):
    out, scratch = tmp_path / "demo-out", tmp_path / "scratch"
    for folder in (out, scratch):
        folder.mkdir()
    for name in (LABEL, "accounting", "sink.db", "notes"):
        (out / name).write_text("from an earlier demo\n")

    result = streamperf(
        "demo",
        "--seconds",
        4,
        "--http-port",
        free_port(),
        cwd=tmp_path,
        env={"TMPDIR": str(scratch)},
        check=True,
    )

    assert "SIMULATED" in result.stderr
    assert "sim-node03 has died" in result.stderr
    assert re.search(r"(?m)^\d\d:\d\d:\d\d( +\d+){6}", result.stdout)
    assert "sim-bio1" in result.stdout
    events = list(simulate(0, HISTORY_SECONDS + 4, node_dies=HISTORY_SECONDS + 2))
    attempts = {
        (e.job, e.task, e.rank, e.attempt) for e in events if isinstance(e, WorkDeliver | WorkRequeue)
    }
    assert re.search(rf"accounting +{len(attempts):,} lines", result.stdout)
    assert re.search(r"rejected.jsonl +0 lines", result.stdout)
    jobs = [json.loads(line)["id"] for line in (out / "perf.jsonl").read_text().splitlines()]
    assert sorted(jobs) == sorted(event.job for event in events if isinstance(event, JobEnd))
    assert (out / "notes").exists()
    assert not list(scratch.glob("streamperf-*"))


def test_the_demo_leaves_a_folder_of_real_books_alone(tmp_path):
    (tmp_path / "accounting").write_text("real\n")
    result = streamperf("demo", "--out", tmp_path)
    assert result.returncode == 1
    assert "not a demo's" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["real\n"]


def test_up_refuses_what_its_collector_would_before_it_starts_anything(tmp_path):
    def refusal(*options):
        out = ("--out", tmp_path / "out")
        result = streamperf("up", *out, "--collect", "gridengine", *options, env={"PATH": str(tmp_path)})
        assert result.returncode and not (tmp_path / "out").exists()
        return result.stderr

    assert "qstat" in refusal()
    for name in ("qstat", "qhost"):
        (tmp_path / name).touch(0o755)
    assert "in the future" in refusal("--since", "2999-01-01")
