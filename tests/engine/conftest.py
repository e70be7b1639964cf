import pytest

from tests.chaos.cluster import Cluster


@pytest.fixture
def cluster(settings, tmp_path):
    """With topics, but no roles yet."""
    with Cluster(settings, tmp_path, session_timeout=2.0, checkpoint_interval=0.1) as cluster:
        yield cluster
