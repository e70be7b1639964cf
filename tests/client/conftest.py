import asyncio
import socket

import pytest
from msgspec.structs import replace

from streamperf import Settings
from streamperf.kafka.topics import ensure_topics


@pytest.fixture
def cluster(settings):
    """Settings of a cluster whose topics exist."""
    asyncio.run(ensure_topics(settings))
    return settings


@pytest.fixture
def port():
    """A socket of our own, which refuses connections until it listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


@pytest.fixture
def offline(port, tmp_path):
    """Settings for a test that needs no broker."""
    return Settings(broker=f"127.0.0.1:{port.getsockname()[1]}", spool_dir=str(tmp_path / "spool"))


@pytest.fixture
def down(cluster, port):
    """The same cluster and spool, at an address that refuses."""
    return replace(cluster, broker=f"127.0.0.1:{port.getsockname()[1]}")


@pytest.fixture
def hung(down, port):
    """The same, at an address that accepts and never answers."""
    port.listen()
    return down
