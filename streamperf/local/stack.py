"""The whole pipeline on this machine: Kafka, a worker, the sink and the web page."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO, Any, Self

from streamperf.errors import StreamperfError
from streamperf.kafka.topics import ensure_topics
from streamperf.local.broker import START_TIMEOUT, LocalKafka
from streamperf.local.ports import LOOPBACK, free_port, require_free
from streamperf.local.supervisor import Supervisor
from streamperf.settings import Settings

log = logging.getLogger(__name__)


class Stack:
    """Entering returns once every role is ready. A role that ends before that is an error, not restarted."""

    def __init__(
        self,
        settings: Settings,
        kafka: LocalKafka,
        out: Path,
        http_port: int,
        output: IO[Any] | None = None,
        health_ports: Sequence[int] = (),
        rates: Path | None = None,
    ) -> None:
        self._health_ports = health_ports or (free_port(), free_port())
        self.settings = kafka.serving(settings)
        self.url = f"http://{LOOPBACK}:{http_port}/"
        self._kafka = kafka
        self._out = out
        self._http_port = http_port
        self._pricing = ("--rates", rates) if rates else ()
        self._supervisor = Supervisor(self.settings, output=output)

    def __enter__(self) -> Self:
        require_free(self._http_port, "--http-port")
        for port in self._health_ports:
            require_free(port, "--internal-ports")
        with ExitStack() as started:
            started.enter_context(self._kafka)
            asyncio.run(ensure_topics(self.settings))
            roles = started.enter_context(self._supervisor)
            worker_port, sink_port = self._health_ports
            roles.start("worker", "--health", worker_port)
            roles.start("sink", "--out", self._out, "--health", sink_port)
            roles.start("serve", "--out", self._out, "--http-port", self._http_port, *self._pricing)
            self._wait_until_ready({"worker": worker_port, "sink": sink_port, "serve": self._http_port})
            roles.restart = True
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def add(self, role: str, *arguments: object) -> None:
        """Start one more role, such as a collector."""
        self._supervisor.start(role, *arguments)

    def check(self) -> None:
        """Call this often: it starts again whatever has died."""
        if not self._kafka.running:
            log.warning("Kafka has stopped; starting it again")
            self._kafka.start()
        self._supervisor.check()

    def _wait_until_ready(self, ports: dict[str, int]) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        for name, port in ports.items():
            while not is_ready(port):
                self.check()
                if time.monotonic() > deadline:
                    raise StreamperfError(f"`streamperf {name}` was not ready within {START_TIMEOUT:.0f} s")
                time.sleep(0.1)


def is_ready(port: int) -> bool:
    with closing(HTTPConnection(LOOPBACK, port, timeout=2)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
