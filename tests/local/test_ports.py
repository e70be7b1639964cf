import socket
import subprocess
import sys

from streamperf.local.ports import LOOPBACK, free_port


def test_a_port_that_was_handed_out_can_be_listened_on_but_not_picked_by_another_process():
    port = free_port()
    pick = f"from streamperf.local import ports; ports._UNCLAIMED = [{port}] * 200; ports.free_port()"
    other = subprocess.run([sys.executable, "-c", pick], capture_output=True, text=True)
    assert "found no free port" in other.stderr
    with socket.create_server((LOOPBACK, port)) as server:
        assert server.getsockname()[1] == port
