import fcntl
import os
import subprocess
import uuid
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import platformdirs
import pytest

from streamperf.local.broker import LocalKafka
from streamperf.local.child import Child
from streamperf.local.supervisor import command_line
from streamperf.settings import ENV_PREFIX, Settings
from tests.support import ROOT, child_environment

UNPACK_QACCT = ROOT / "tests/qacct/unpack-real-qacct.sh"


def pytest_unconfigure(config):
    """Ends the run by saying what was skipped, and why."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return
    files_by_reason = defaultdict(list)
    for report in reporter.stats.get("skipped", ()):
        files_by_reason[report.longrepr[2].removeprefix("Skipped: ")].append(report.fspath)
    for reason, files in sorted(files_by_reason.items()):
        reporter.write_line(f"Skipped {len(files)} in {', '.join(sorted(set(files)))}: {reason}")
    if reporter.stats.get("passed") and not files_by_reason:
        reporter.write_line("No test was skipped.")


@pytest.fixture(scope="session", autouse=True)
def no_settings_of_the_user():
    """Keeps a developer's own cluster and credentials out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("config", *Settings.__struct_fields__):
            patch.delenv(ENV_PREFIX + name.upper(), raising=False)
        yield


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A real broker: a new one, or that at $STREAMPERF_TEST_BROKER. Tests share it, so none may stop it."""
    if address := os.environ.get("STREAMPERF_TEST_BROKER"):
        yield SimpleNamespace(address=address)
        return
    broker = LocalKafka(tmp_path_factory.mktemp("kafka"))
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture
def settings(kafka, tmp_path_factory):
    """A cluster of this test's own."""
    return Settings(
        broker=kafka.address,
        cluster=f"test-{uuid.uuid4().hex[:10]}",
        partitions=2,
        connect_timeout=30.0,
        spool_dir=str(tmp_path_factory.mktemp("spool")),
    )


@pytest.fixture
def spawn(tmp_path_factory):
    """`spawn(*args, settings=None, env=None, **popen_options)` starts the command and returns its Popen.

    Unless the options say otherwise, stdout and stderr go to the file `.log`, which a failed test shows.
    """
    children = []

    def start(*args, settings=None, env=None, **options):
        log = tmp_path_factory.mktemp("spawn") / "output.log"
        with log.open("ab") as output:
            options = {"stdout": output, "stderr": output, "text": True} | options
            child = Child(command_line(*args), env=child_environment(settings, env), **options)
        child.process.log = log
        children.append((args, child))
        return child.process

    yield start
    for args, child in children:
        child.kill()
        print("--- streamperf", *args, "---\n" + child.process.log.read_text(errors="replace")[-4000:])


@pytest.fixture(scope="session")
def real_qacct():
    """Grid Engine's own qacct: $REAL_QACCT, or Debian's, unpacked once into the user's cache."""
    if path := os.environ.get("REAL_QACCT"):
        return Path(path)
    folder = platformdirs.user_cache_path("streamperf") / "real-qacct"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.access(folder / "qacct", os.X_OK):
            unpack = subprocess.run(["sh", UNPACK_QACCT, folder], capture_output=True, text=True)
            if unpack.returncode:
                pytest.skip(f"cannot unpack Grid Engine's qacct; set REAL_QACCT. {unpack.stderr[-200:]}")
    return folder / "qacct"
