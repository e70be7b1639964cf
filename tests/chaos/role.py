"""A role as a real process. It is forked from one that has done the imports, which are most of a start's cost."""

import ctypes
import json
import multiprocessing
import os
import re
import signal
import sys
import traceback

from streamperf.local.supervisor import command_line, environment
from tests.support import ROOT

_SET_PARENT_DEATH_SIGNAL = 1
_FORKS = multiprocessing.get_context("forkserver")
# Not the sink: Polars starts threads, which a fork would lose.
_FORKS.set_forkserver_preload(
    ["streamperf.cli", "streamperf.engine.worker", "streamperf.query.status.report"]
)


class Role:
    """It has a folder of its own, which is its working, home and temporary directory."""

    def __init__(self, settings, folder, arguments, trap=None):
        self.folder, self.log = folder, folder.with_suffix(".log")
        folder.mkdir()
        self.log.touch()
        env = environment(settings) | {"HOME": str(folder), "TMPDIR": str(folder), "PYTHONPATH": str(ROOT)}
        self._process = _FORKS.Process(
            target=_become, args=(folder, self.log, env, list(map(str, arguments)), trap)
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def stop(self, patience):
        self._process.terminate()
        self._process.join(patience)
        self.kill()
        return self.poll()

    def kill(self):
        self._process.kill()
        self._process.join()

    def restarts(self):
        return self.log.read_text().count("starting again")

    def partitions(self):
        """Those that a worker last said it was working on."""
        said = re.findall(r"working on partitions (.*)\n|starting again", self.log.read_text())
        return json.loads(said[-1] or "[]") if said else []


def _become(folder, log, env, arguments, trap):
    from streamperf.cli import main
    from tests.chaos import trap as traps

    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.closerange(3, 1024)  # one of them would keep the parent alive
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["streamperf", *(trap or ()), *arguments]
    # A worker that starts again does so in full.
    sys.orig_argv = (
        [sys.executable, "-m", traps.__name__, *sys.argv[1:]] if trap else command_line(*arguments)
    )
    status = 1
    try:
        traps.main() if trap else main()
    except SystemExit as exit:
        status = exit.code or 0
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status)
