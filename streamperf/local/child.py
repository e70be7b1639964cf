"""A child process that cannot outlive its parent."""

import subprocess
from collections.abc import Sequence
from typing import Any

# The pipe closes however the parent ends, even by kill -9. `kill 0` is the guard's own process group.
_GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"]


class Child:
    """Runs a command in a process group of its own, beside a guard that ends the group when the parent ends.

    Ctrl-C therefore reaches only the parent, which can stop its children in order.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        nowhere = subprocess.DEVNULL
        self._guard = subprocess.Popen(
            _GUARD, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, process_group=0
        )
        options.setdefault("stdin", nowhere)
        try:
            self.process: subprocess.Popen[Any] = subprocess.Popen(
                command, process_group=self._guard.pid, **options
            )
        except BaseException:
            self._guard.communicate()
            raise

    @property
    def pid(self) -> int:
        return self.process.pid

    def poll(self) -> int | None:
        return self.process.poll()

    def stop(self, patience: float) -> int:
        """Send SIGTERM, and SIGKILL after `patience` seconds. Returns the exit status."""
        try:
            self.process.terminate()
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()
        return self.process.wait()

    def kill(self) -> None:
        """End the process, and whatever it started."""
        self.process.kill()
        if self._guard.returncode is None:
            self._guard.communicate()
        self.process.wait()
