"""The watchdog ends its process, so each `Vitals` that is started gets a process of its own."""

import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from streamperf.errors import StreamperfError
from streamperf.health import STALLED_EXIT_STATUS, Vitals
from streamperf.local.ports import free_port
from tests.support import wait_for

ROLE = """
import sys
from streamperf.health import Vitals
vitals = Vitals(float(sys.argv[1]))
vitals.start(sys.argv[2])
print(flush=True)
for line in sys.stdin:
    vitals.ready = True
    vitals.beat()
"""


@contextmanager
def role(stall_timeout, address=""):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", ROLE, str(stall_timeout), address], bufsize=0, **pipes
    ) as process:
        process.stdout.readline()
        yield process


def status(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def test_a_role_is_live_from_its_start_and_ready_once_it_says_so_even_beside_a_mute_client():
    port = free_port()
    with role(600, str(port)) as process, socket.create_connection(("127.0.0.1", port)):
        assert [status(port, path) for path in ("/livez", "/readyz", "/")] == [200, 503, 404]
        process.stdin.write(b"\n")
        wait_for(lambda: status(port, "/readyz") == 200)


def test_a_role_that_makes_no_progress_exits_and_says_why():
    with role(1) as process:
        assert process.wait(60) == STALLED_EXIT_STATUS
        assert b"no progress for 1 s" in process.stderr.read()


def test_an_address_that_cannot_be_used_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address in (str(taken.getsockname()[1]), "http", "127.0.0.1:99999"):
            with pytest.raises(StreamperfError, match=f"cannot answer health checks on {address}"):
                Vitals(600).start(address)
