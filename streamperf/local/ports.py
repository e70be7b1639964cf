"""Ports on loopback."""

import random
import socket

from streamperf.errors import StreamperfError

LOOPBACK = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, which could take a stopped server's port.
_UNCLAIMED = range(20_000, 32_000)
_handed_out: set[int] = set()


def free_port(preferred: int | None = None) -> int:
    if preferred and _refusal(preferred) is None:
        return preferred
    for port in random.SystemRandom().sample(_UNCLAIMED, 200):
        if port not in _handed_out and _refusal(port) is None:
            _handed_out.add(port)
            return port
    raise StreamperfError(f"found no free port on {LOOPBACK}")


def require_free(port: int, option: str) -> None:
    if refusal := _refusal(port):
        raise StreamperfError(
            f"cannot listen on {LOOPBACK}:{port}: {refusal}. "
            f"Stop what is using that port, or choose another with {option}."
        )


def _refusal(port: int) -> str | None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            return str(error.strerror).lower()
    return None
