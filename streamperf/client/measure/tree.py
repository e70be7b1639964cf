"""Measuring the processes below this one."""

import os
import resource
import time
from contextlib import suppress
from typing import cast

import psutil

from streamperf.client.measure.meter import ADDITIVE
from streamperf.model.attrs import Usage

GIB = 2**30
# The most of one core that sampling may take.
SAMPLING_SHARE = 0.01


class TreeMeter:
    """The kernel counts for the processes that have ended. Memory, and what is still running, is sampled."""

    def __init__(self) -> None:
        self._self = psutil.Process()
        self._started = time.monotonic()
        self.next_sample = self._started + 0.02
        # A child starts as a copy of this process, and the kernel keeps that peak across an exec.
        self._inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        self._ended = dict.fromkeys(ADDITIVE, 0.0)
        self._running = (0.0, 0.0)
        self._largest_ended = self._largest_seen = self._peak = self._virtual = self._peak_virtual = 0
        self._io_ended = self._io_running = 0
        self._sampled_cpu = self._integral = 0.0

    def reap(self, pid: int) -> int | None:
        """Collect the children that have ended, adopted ones too. Return `pid`'s wait status if it is one."""
        result = None
        with suppress(ChildProcessError):
            while os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                # A child's I/O is added to its parent's at the moment it is collected.
                before = _io(self._self)
                ended, status, usage = os.wait4(-1, 0)
                self._io_ended += _io(self._self) - before
                for name in ADDITIVE:
                    self._ended[name] += getattr(usage, name)
                self._largest_ended = max(self._largest_ended, usage.ru_maxrss * 1024)
                if ended == pid:
                    result = status
        return result

    def sample(self, leave_out: int | None = None) -> None:
        began = time.thread_time()
        processes = [process for process in self._self.children(recursive=True) if process.pid != leave_out]
        user = system = 0.0
        resident = virtual = io = 0
        for process in processes:
            with suppress(psutil.Error):
                times, memory = process.cpu_times(), process.memory_info()
                user += times.user + times.children_user
                system += times.system + times.children_system
                virtual += memory.vms
                io += _io(process)
                self._largest_seen = max(self._largest_seen, memory.rss)
                # Forked workers share most of their pages, which must count once.
                resident += process.memory_full_info().pss if len(processes) > 1 else memory.rss
        self._running, self._io_running = (user, system), io
        self._peak = max(self._peak, resident, self._largest_seen)
        self._peak_virtual = max(self._peak_virtual, virtual)
        # Grid Engine's `mem`: virtual memory, integrated over CPU time.
        cpu = max(self._sampled_cpu, self._ended["ru_utime"] + self._ended["ru_stime"] + user + system)
        self._integral += (virtual or self._virtual) / GIB * (cpu - self._sampled_cpu)
        self._sampled_cpu, self._virtual = cpu, virtual
        now = time.monotonic()
        often_at_first = min(1.0, max(0.05, (now - self._started) / 10))
        self.next_sample = now + max(often_at_first, (time.thread_time() - began) / SAMPLING_SHARE)

    def stop(self) -> tuple[Usage, int]:
        """The usage, and the peak resident memory of the whole tree in bytes."""
        self.sample()
        largest = self._largest_ended
        if largest <= self._inherited and self._largest_seen:
            largest = self._largest_seen
        usage = self._ended | {
            "ru_utime": self._ended["ru_utime"] + self._running[0],
            "ru_stime": self._ended["ru_stime"] + self._running[1],
            "ru_maxrss": max(largest, self._largest_seen) // 1024,
            "maxvmem": self._peak_virtual,
            "mem": self._integral,
            "io": (self._io_ended + self._io_running) / GIB,
        }
        return cast(Usage, {name: round(amount, 6) for name, amount in usage.items()}), max(
            self._peak, largest
        )


def _io(process: psutil.Process) -> int:
    """Bytes through read and write calls. Some kernels do not count them."""
    try:
        counters = process.io_counters()
    except (psutil.Error, AttributeError):
        return 0
    return counters.read_chars + counters.write_chars
