import subprocess

import pytest

from tests.support import ROOT

RELEASES = ["05851cc"]


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """A folder with a released commit's package and schemas. With it as PYTHONPATH, `streamperf` is that release."""
    archive = subprocess.run(
        ["git", "archive", request.param, "streamperf", "schemas"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"needs the git history as far back as {request.param}: git fetch --unshallow")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder
