"""Apache Kafka in KRaft mode on loopback, as a child process."""

import base64
import fcntl
import secrets
import socket
import struct
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.local.access import write_file
from streamperf.local.child import Child
from streamperf.local.distribution import INSTALL_JAVA, find_jars, find_java
from streamperf.local.ports import LOOPBACK, free_port, require_free
from streamperf.settings import Settings

START_TIMEOUT = 180.0
STOP_TIMEOUT = 30.0

# The quick compiler and the simplest collector halve the CPU time of a start.
_JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dlog4j2.disableJmx=true",
    f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
)

_TUNING = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "log.index.size.max.bytes": 256 * 1024,
    "log.segment.bytes": 128 * 2**20,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}

# Metadata, version 1, for no topic. A broker answers it only once it has joined its cluster.
_METADATA_REQUEST = struct.pack(">ihhihi", 14, 3, 1, 0, -1, 0)
# ApiVersions, version 0: all that a broker answers before a login.
_VERSIONS_REQUEST = struct.pack(">ihhih", 10, 18, 0, 0, -1)

_OWNER = "owner"
_PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"


class Quorum(NamedTuple):
    cluster_id: str
    controller_ports: Sequence[int]

    @classmethod
    def on(cls, *controller_ports: int) -> Self:
        cluster_id = base64.urlsafe_b64encode(b"\x10" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        return cls(cluster_id, controller_ports)


class LocalKafka:
    """One broker, which is also a controller. It can be stopped or killed, and started again.

    `properties` override the broker's. `listeners` adds ports by listener name, beside the plain one.
    `scram` lists the users of a new folder, each as Kafka's `--add-scram` takes it.
    A `private` broker asks on every port for a password, which is new at each start and only its owner can read.
    """

    def __init__(
        self,
        data: Path,
        port: int | None = None,
        properties: Mapping[str, object] | None = None,
        *,
        heap: str = "1g",
        listeners: Mapping[str, int] | None = None,
        scram: Sequence[str] = (),
        quorum: Quorum | None = None,
        node: int = 1,
        private: bool = False,
    ) -> None:
        self.private = private
        self.data = data.absolute()
        self.port = port or free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.log = self.data / "kafka.log"
        self.properties = dict(properties or {})
        self._heap = heap
        self._listeners = {"PLAINTEXT": self.port, **(listeners or {})}
        self._scram = scram
        self._quorum = quorum or Quorum.on(free_port())
        self._node = node
        self._child: Child | None = None
        self._lock: IO[str] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        if self._child is None:
            raise RuntimeError("the broker is not started")
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def serving(self, settings: Settings) -> Settings:
        """`settings`, with this broker in place of the Kafka that they were meant for."""
        return replace(settings, sasl_password="", replication=1, **self.client_settings())

    def client_settings(self) -> dict[str, Any]:
        """What a client must set to reach this broker."""
        if not self.private:
            return {"broker": self.address, "security_protocol": "PLAINTEXT"}
        return {
            "broker": self.address,
            "security_protocol": "SASL_PLAINTEXT",
            "sasl_mechanism": "PLAIN",
            "sasl_username": _OWNER,
            "sasl_password_file": str(self.data / "password"),
        }

    def start(self) -> None:
        """Start the broker, and return once it answers."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Start the broker without waiting for it, as the first brokers of a cluster must."""
        if self.running:
            return
        self.kill()
        try:
            self._claim_folder()
            require_free(self.port, "--port")
            require_free(self._quorum.controller_ports[self._node - 1], "--internal-ports")
            config = self._write_config()
            if not (self.data / "topics" / "meta.properties").exists():
                self._format(config)
            self._child = self._java("kafka.Kafka", config)
        except BaseException:
            self.kill()
            raise

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        try:
            while not self._answers():
                if not self.running:
                    raise self.failure("stopped while starting")
                if time.monotonic() > deadline:
                    raise self.failure(f"did not answer within {START_TIMEOUT:.0f} s")
                time.sleep(0.05)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut down cleanly, which spares the next start a check of the logs."""
        try:
            if self._child:
                self._child.stop(STOP_TIMEOUT)
        finally:
            self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
        if self._lock:
            self._lock.close()
        self._child = self._lock = None

    def failure(self, what: str) -> StreamperfError:
        """An error that quotes the cause from the broker's log."""
        lines = self.log.read_text(errors="replace").splitlines()
        if any("UnsupportedClassVersionError" in line for line in lines):
            return StreamperfError(f"{find_java()} is too old for Kafka. {INSTALL_JAVA}")
        last = [line[:300] for line in lines if line and not line.startswith("\t")][-3:]
        return StreamperfError("\n".join([f"the local Kafka {what}. Its log is {self.log}", *last]))

    def _claim_folder(self) -> None:
        self.data.mkdir(parents=True, exist_ok=True)
        self._lock = (self.data / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamperfError(
                f"another local Kafka is running on {self.data}. Stop it, or choose another folder."
            ) from None
        with suppress(FileNotFoundError):
            self.log.replace(self.data / "kafka.previous.log")

    def _write_config(self) -> str:
        controllers = self._quorum.controller_ports
        replicas = min(3, len(controllers))
        listeners = ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in self._listeners.items())
        properties = {
            "process.roles": "broker,controller",
            "node.id": self._node,
            "controller.quorum.voters": ",".join(
                f"{node}@{LOOPBACK}:{port}" for node, port in enumerate(controllers, 1)
            ),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{LOOPBACK}:{controllers[self._node - 1]}",
            "advertised.listeners": listeners,
            # Relative to the working directory, so that no character of the path needs escaping.
            "log.dirs": "topics",
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": max(1, replicas - 1),
            **_TUNING,
            **(self._new_login() if self.private else {}),
            **self.properties,
        }
        config = self.data / "server.properties"
        write_file(config, "".join(f"{key}={value}\n" for key, value in properties.items()), secret=True)
        return config.name

    def _new_login(self) -> dict[str, str]:
        # Whoever takes the port while the broker is down learns a password that is then worth nothing.
        password = secrets.token_hex(24)
        write_file(self.data / "password", password, secret=True)
        login = (
            f'{_PLAIN_LOGIN} required username="{_OWNER}" password="{password}" user_{_OWNER}="{password}";'
        )
        return {
            "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
            "inter.broker.listener.name": "PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "sasl.mechanism.controller.protocol": "PLAIN",
            "listener.name.plaintext.plain.sasl.jaas.config": login,
            "listener.name.controller.plain.sasl.jaas.config": login,
        }

    def _format(self, config: str) -> None:
        options = ["-t", self._quorum.cluster_id, "-c", config, *(f"--add-scram={u}" for u in self._scram)]
        self._child = self._java("kafka.tools.StorageTool", "format", *options)
        if self._child.process.wait():
            raise self.failure("could not prepare its folder")
        self._child.kill()

    def _java(self, *arguments: str) -> Child:
        command = [find_java(), f"-Xmx{self._heap}", *_JVM_OPTIONS, "-cp", f"{find_jars()}/*", *arguments]
        with self.log.open("ab") as log:
            return Child(command, cwd=self.data, stdout=log, stderr=subprocess.STDOUT)

    def _answers(self) -> bool:
        with (
            suppress(OSError, struct.error),
            socket.create_connection((LOOPBACK, self.port), 1) as connection,
        ):
            connection.sendall(_VERSIONS_REQUEST if self.private else _METADATA_REQUEST)
            with connection.makefile("rb") as response:
                _size, _correlation, brokers = struct.unpack(">iii", response.read(12))
            return self.private or bool(brokers)
        return False


class LocalCluster:
    """Several brokers, each a controller too, so that a majority of them must run."""

    def __init__(self, data: Path, size: int = 3, properties: Mapping[str, object] | None = None) -> None:
        quorum = Quorum.on(*(free_port() for _ in range(size)))
        self.brokers = [
            LocalKafka(data / str(node), None, properties, heap="512m", quorum=quorum, node=node)
            for node in range(1, size + 1)
        ]
        self.address = ",".join(broker.address for broker in self.brokers)

    def __enter__(self) -> Self:
        try:
            for broker in self.brokers:
                broker.launch()
            for broker in self.brokers:
                broker.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # The last broker could not stop cleanly: it would wait for a majority that has gone.
        for broker in self.brokers:
            broker.kill()
