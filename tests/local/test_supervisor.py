import os
import signal
import subprocess
import sys

import psutil
import pytest

from streamperf.errors import StreamperfError
from streamperf.local import supervisor
from streamperf.local.child import Child
from streamperf.local.supervisor import Supervisor, until_stopped
from streamperf.settings import Settings
from tests.support import has_ended, wait_for


@pytest.fixture
def shell_roles(monkeypatch, tmp_path):
    """Makes each role a shell script, run in the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(supervisor, "command_line", lambda name, script: ["sh", "-c", script])


def test_a_child_and_its_own_children_die_with_a_parent_that_is_killed():
    code = (
        "from streamperf.local.child import Child; import time;"
        "child = Child(['sh', '-c', 'sleep 200 & echo started; wait']); time.sleep(200)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(family) == 3
    wait_for(lambda: all(map(has_ended, family)))


def test_a_child_that_ignores_sigterm_is_killed():
    child = Child(["sh", "-c", "trap '' TERM; echo started; exec sleep 200"], stdout=subprocess.PIPE)
    with child.process.stdout as output:
        output.readline()
    assert child.stop(patience=0.1) == -signal.SIGKILL


def test_a_role_that_ends_is_an_error_unless_restarts_are_on(tmp_path):
    with (tmp_path / "log").open("w") as log, Supervisor(Settings(), output=log) as roles:
        roles.start("sink", "--no-such-option").child.process.wait()
        with pytest.raises(StreamperfError, match="`streamperf sink` exited with status 2"):
            roles.check()
    assert "--no-such-option" in (tmp_path / "log").read_text()


def test_restarts_back_off(shell_roles, monkeypatch, caplog):
    monkeypatch.setattr(supervisor, "LONGEST_DELAY", 1.0)
    with Supervisor(Settings(), restart=True) as roles:
        roles.start("worker", "exit 3")
        wait_for(lambda: roles.check() or len(caplog.messages) == 3, interval=0.01)
    assert caplog.messages == [
        f"worker exited with status 3; starting it again in {s} s" for s in (0.5, 1, 1)
    ]


def test_roles_get_the_settings_and_stop_one_after_the_other(shell_roles, tmp_path):
    with Supervisor(Settings(cluster="mine")) as roles:
        for name, delay in (("first", 0.3), ("second", 0)):
            farewell = f"sleep {delay}; echo {name} $STREAMPERF_CLUSTER >> order; exit"
            roles.start(name, f"trap '{farewell}' TERM; touch {name}; sleep 200 & wait")
            wait_for((tmp_path / name).exists)
    assert (tmp_path / "order").read_text() == "first mine\nsecond mine\n"


def test_sigterm_leaves_the_block_quietly():
    before = signal.getsignal(signal.SIGTERM)
    with until_stopped():
        os.kill(os.getpid(), signal.SIGTERM)
        wait_for(lambda: False, timeout=30)
    assert signal.getsignal(signal.SIGTERM) == before
