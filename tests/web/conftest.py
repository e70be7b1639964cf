import shutil

import pytest

from tests.support import wait_for
from tests.web.scenario import Server, pipeline


@pytest.fixture(scope="module")
def server(kafka, tmp_path_factory):
    """A worker, a sink and `serve`, which have taken in the scenario."""
    with pipeline(kafka, tmp_path_factory.mktemp("web")) as server:
        yield server


@pytest.fixture
def serve(spawn):
    """`serve(folder, *arguments, settings=...)` starts one more server."""

    def start(folder, *arguments, port=None, **options):
        server = Server(port)
        server.process = spawn("serve", "--out", folder, "--http-port", server.port, *arguments, **options)
        wait_for(server.is_ready)
        return server

    return start


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or pytest.skip(f"needs {name} on the PATH")
