"""A real, throw-away Grid Engine, in namespaces of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import wait_for

UNSHARE = ["unshare", "-u", "-n", "-m", "-p", "-f", "--kill-child", "--mount-proc"]
USERS = {"root": (0, 0), "ana": (3101, 3001), "bo": (3102, 3001), "chen": (3103, 3002), "dagny": (3104, 3002)}
# Where `folder/spool` is in there.
SPOOL = "/var/spool/gridengine"


class RealGridEngine:
    def __init__(self, folder):
        if not all(map(shutil.which, ("sge_qmaster", "sge_execd", "qsub", "ip"))):
            pytest.skip("needs Debian's gridengine-master, gridengine-exec, gridengine-client and iproute2")
        if os.geteuid() or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
            pytest.skip("needs root and private namespaces, to start a Grid Engine")
        self.folder = folder
        self.accounting = folder / "cell/common/accounting"
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [
                    *UNSHARE,
                    "bash",
                    Path(__file__).with_name("up.sh"),
                    folder,
                    "sh",
                    "-c",
                    "touch up; sleep 900",
                ],
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                stdout=log,
                stderr=log,
            )

    def wait(self):
        wait_for(lambda: (self.folder / "spool/up").exists() or self._process.poll() is not None)
        assert self._process.poll() is None, (self.folder / "log").read_text()
        self._inside = psutil.Process(self._process.pid).children()[0].pid

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _as(self, user):
        uid, gid = USERS[user]
        enter = f"nsenter -t {self._inside} -u -n -m -p -S {uid} -G {gid}"
        return f"{enter} env -u SGE_ROOT -u SGE_CELL PATH=/usr/bin:/bin"

    def run(self, command, user="root"):
        line = [*self._as(user).split(), f"HOME={SPOOL}/home/{user}", "sh", "-ec", f"cd {SPOOL}; {command}"]
        done = subprocess.run(
            line, capture_output=True, text=True, env={"PATH": os.environ["PATH"]}, timeout=60
        )
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout

    def environment(self):
        """Puts its commands on the PATH of a process outside, which runs them as a plain user."""
        (commands := self.folder / "bin").mkdir(exist_ok=True)
        for name in ("qstat", "qhost", "qconf"):
            (commands / name).write_text(f'#!/bin/sh\nexec {self._as("dagny")} {name} "$@"\n')
            (commands / name).chmod(0o755)
        path = f"{commands}:{os.environ['PATH']}"
        return {"PATH": path, "SGE_ROOT": str(self.folder), "SGE_CELL": "cell", "TZ": "Asia/Kolkata"}
