import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from aiokafka import TopicPartition

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_consumer, open_producer
from streamperf.kafka.topics import ensure_topics
from streamperf.local.broker import LocalKafka
from streamperf.local.distribution import find_jars
from streamperf.local.ports import LOOPBACK, free_port
from streamperf.settings import Settings
from tests.support import has_ended, streamperf, wait_for


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


async def test_the_broker_stays_on_loopback_dies_with_its_parent_and_keeps_its_data(spawn, tmp_path):
    data, port = tmp_path / "a földer, with: odd\\ signs", free_port()
    command = spawn("broker", "--data", data, "--port", port)
    wait_for(lambda: "is ready" in command.log.read_text() or command.poll())
    settings = Settings(broker=f"{LOOPBACK}:{port}", partitions=1, connect_timeout=60)
    await ensure_topics(settings)
    async with open_producer(settings) as producer:
        await producer.send_and_wait(settings.topic("events"), b"kept")

    children = psutil.Process(command.pid).children()
    listening = [c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"]
    assert listening == [LOOPBACK, LOOPBACK]
    with pytest.raises(StreamperfError, match="another local Kafka is running"):
        LocalKafka(data).start()

    command.send_signal(signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, children)))

    with LocalKafka(data) as kafka:
        async with open_consumer(kafka.serving(settings), auto_offset_reset="earliest") as consumer:
            consumer.assign([TopicPartition(settings.topic("events"), 0)])
            assert (await consumer.getone()).value == b"kept"
        java = psutil.Process(kafka.pid)
    assert has_ended(java)


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as server:
        port = server.getsockname()[1]
        result = streamperf("broker", "--data", tmp_path, "--port", port)
    assert result.returncode == 1
    assert f"cannot listen on {LOOPBACK}:{port}: address already in use" in result.stderr
    assert "--port" in result.stderr


def test_a_broker_that_cannot_start_quotes_its_log(tmp_path):
    with pytest.raises(StreamperfError, match=r"(?s)kafka\.log.*num\.io\.threads"):
        LocalKafka(tmp_path, properties={"num.io.threads": "many"}).start()


def test_a_missing_java_is_named(tmp_path):
    env = {"PATH": str(tmp_path), "JAVA_HOME": ""}
    result = streamperf("broker", "--data", tmp_path, "--port", free_port(), env=env)
    assert result.returncode == 1
    assert "needs Java, and there is none on the PATH" in result.stderr and "module load" in result.stderr


def test_an_old_java_is_named(tmp_path, monkeypatch):
    find_jars()
    script(tmp_path / "bin/java", "echo '\tjava.lang.UnsupportedClassVersionError: kafka/Kafka'; exit 1")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(StreamperfError, match="too old for Kafka"):
        LocalKafka(tmp_path / "data").start()


class TestFindingTheJars:
    @pytest.fixture(autouse=True)
    def empty_cache(self, tmp_path, monkeypatch):
        monkeypatch.delenv("KAFKA_HOME", raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def test_kafka_home_is_used_if_it_holds_kafka(self, tmp_path, monkeypatch):
        monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
        with pytest.raises(StreamperfError, match="holds no Kafka"):
            find_jars()
        script(tmp_path / "libs/kafka_2.13-4.0.0.jar", "")
        assert find_jars() == tmp_path / "libs"

    def test_a_missing_maven_is_named(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(StreamperfError, match="no `mvn` on the PATH"):
            find_jars()

    def test_a_failed_fetch_leaves_nothing_that_looks_whole(self, tmp_path):
        script(tmp_path / "bin/mvn", "mkdir libs; touch libs/half.jar; echo no network; exit 1")
        with pytest.raises(StreamperfError, match="Maven said:\nno network"):
            find_jars()
        script(tmp_path / "bin/mvn", "mkdir libs; touch libs/whole.jar")
        assert os.listdir(find_jars()) == ["whole.jar"]

    def test_starts_at_the_same_time_fetch_once(self, tmp_path):
        script(
            tmp_path / "bin/mvn", f"echo run >> {tmp_path}/runs; sleep 1; mkdir libs; touch libs/whole.jar"
        )
        code = "from streamperf.local.distribution import *; assert (find_jars() / 'whole.jar').exists()"
        starts = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
        assert [start.wait() for start in starts] == [0, 0, 0]
        assert (tmp_path / "runs").read_text() == "run\n"
