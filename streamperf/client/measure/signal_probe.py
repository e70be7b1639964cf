"""Telling a signal that was sent to this process alone from one that its children got too."""

import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path


class SignalProbe:
    """An idle child beside the command. It inherits the blocked signals, so those sent to it stay pending.

    What reached it was sent to the whole process group, or to each process of a job as Slurm does. It is `cat`
    and not a fork, or `pkill streamperf` would look like that too. In any doubt it has seen nothing: a signal
    that comes twice does less harm than one that is lost.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._told: set[int] = set()
        self._start()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def saw(self, number: int, within: float = 0) -> bool:
        """Whether it has the signal, or gets it within that many seconds. True only once until `forget`."""
        deadline = time.monotonic() + within
        while number not in self._told:
            if self._pending() >> (number - 1) & 1:
                self._told.add(number)
                return True
            if time.monotonic() >= deadline:
                break
            time.sleep(0.005)
        return False

    def forget(self) -> None:
        """Nothing can clear another process's pending signals, so a new one takes over."""
        if self._process and (self._told or self._pending()):
            self.close()
            self._start()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def _start(self) -> None:
        self._told.clear()
        with suppress(OSError):
            # It ends when this process does, which closes the pipe.
            self._process = subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )

    def _pending(self) -> int:
        if self._process and self._process.poll() is None:
            with suppress(OSError):
                if found := re.search(rb"ShdPnd:\s*(\w+)", Path(f"/proc/{self.pid}/status").read_bytes()):
                    return int(found[1], 16)
        return 0
