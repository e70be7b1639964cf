"""Ports on loopback."""

import random
import socket

from streamperf.errors import StreamperfError

LOOPBACK = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, which could take a stopped server's port.
_UNCLAIMED = range(20_000, 32_000)
_reservations: list[socket.socket] = []


def free_port(preferred: int | None = None) -> int:
    if preferred and _refusal(preferred) is None:
        return preferred
    for port in random.SystemRandom().sample(_UNCLAIMED, 200):
        if _reserve(port) and _refusal(port) is None:
            return port
    raise StreamperfError(f"found no free port on {LOOPBACK}")


def require_free(port: int, option: str) -> None:
    if refusal := _refusal(port):
        raise StreamperfError(
            f"cannot listen on {LOOPBACK}:{port}: {refusal}. "
            f"Stop what is using that port, or choose another with {option}."
        )


def _reserve(port: int) -> bool:
    """Hold the UDP port of that number, so that no streamperf process picks it again before a server listens."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind((LOOPBACK, port))
    except OSError:
        claim.close()
        return False
    _reservations.append(claim)
    return True


def _refusal(port: int) -> str | None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            return str(error.strerror).lower()
    return None
