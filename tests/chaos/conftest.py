import uuid
from contextlib import ExitStack

import pytest

from streamperf.settings import Settings
from tests.chaos.cluster import Cluster
from tests.chaos.faults import BROKER_PROPERTIES
from tests.chaos.proxy import ProxiedKafka


@pytest.fixture(scope="package")
def own_broker(tmp_path_factory):
    broker = ProxiedKafka(tmp_path_factory.mktemp("kafka"), BROKER_PROPERTIES)
    yield broker
    broker.kill()


@pytest.fixture
def broker(own_broker):
    """A running broker that a test may kill."""
    own_broker.start()
    return own_broker


@pytest.fixture
def new_cluster(request, tmp_path):
    """`new_cluster(**settings)` gives a cluster that has topics, but no roles yet."""

    def enter(**changes):
        address = changes.pop("broker", None) or request.getfixturevalue("broker").address
        settings = Settings(broker=address, cluster=f"chaos-{uuid.uuid4().hex[:8]}", partitions=4)
        return stack.enter_context(Cluster(settings, tmp_path, **changes))

    with ExitStack() as stack:
        yield enter
