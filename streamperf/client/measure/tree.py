"""Measuring the processes below this one."""

import os
import resource
import time
from contextlib import suppress
from typing import cast

from streamperf.client.measure.descendants import Descendants
from streamperf.client.measure.meter import ADDITIVE, GIB
from streamperf.client.measure.sampling import Pace, Reading, Waits, read_processes, thread_waits, transfers
from streamperf.model.attrs import Usage


class TreeMeter:
    """The kernel counts for the processes that have ended. Memory, and what is still running, is sampled."""

    def __init__(self) -> None:
        self._descendants = Descendants()
        self._started = time.monotonic()
        self.next_sample = self._started + 0.02
        # A child starts as a copy of this process, and the kernel keeps that peak across an exec.
        self._inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        self._ended = dict.fromkeys((*ADDITIVE, "read_bytes", "write_bytes"), 0.0)
        self._running: list[Reading] = []
        self._pace, self._waits = Pace(), Waits()
        self._largest_ended = self._largest_seen = self._peak = self._virtual = self._peak_virtual = 0
        self._sampled_cpu = self._integral = 0.0

    def reap(self, pid: int) -> int | None:
        """Collect the children that have ended, adopted ones too. Return `pid`'s wait status if it is one."""
        result = None
        with suppress(ChildProcessError):
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self._waits.add(thread_waits(child.si_pid))
                # A child's I/O is added to its parent's at the moment it is collected.
                before = transfers("self")
                _, status, usage = os.wait4(child.si_pid, 0)
                after = transfers("self")
                self._ended["read_bytes"] += after.read - before.read
                self._ended["write_bytes"] += after.written - before.written
                for name in ADDITIVE:
                    self._ended[name] += getattr(usage, name)
                self._largest_ended = max(self._largest_ended, usage.ru_maxrss * 1024)
                if child.si_pid == pid:
                    result = status
        return result

    def sample(self, leave_out: int | None = None) -> None:
        began = time.thread_time()
        processes = [process for process in self._descendants.find() if process.pid != leave_out]
        self._running = readings = read_processes(processes, alone=len(processes) == 1)
        self._waits.add_all(readings)
        self._largest_seen = max([self._largest_seen, *(reading.resident for reading in readings)])
        # Forked workers share most of their pages, which must count once.
        self._peak = max(self._peak, self._largest_seen, sum(reading.proportional for reading in readings))
        virtual = sum(reading.virtual for reading in readings)
        self._peak_virtual = max(self._peak_virtual, virtual)
        # Grid Engine's `mem`: virtual memory, integrated over CPU time.
        amounts = self._amounts()
        cpu = max(self._sampled_cpu, amounts["ru_utime"] + amounts["ru_stime"])
        self._integral += (virtual or self._virtual) / GIB * (cpu - self._sampled_cpu)
        self._sampled_cpu, self._virtual = cpu, virtual
        often_at_first = min(1.0, max(0.05, (time.monotonic() - self._started) / 10))
        self.next_sample = self._pace.next_sample(time.thread_time() - began, often_at_first)

    def stop(self) -> tuple[Usage, int]:
        """The usage, and the peak resident memory of the whole tree in bytes."""
        self.sample()
        largest = self._largest_ended
        if largest <= self._inherited and self._largest_seen:
            largest = self._largest_seen
        usage = self._amounts()
        usage |= {
            "ru_maxrss": max(largest, self._largest_seen) // 1024,
            "maxvmem": self._peak_virtual,
            "mem": self._integral,
            "io": (usage["read_bytes"] + usage["write_bytes"]) / GIB,
            "cpu_wait": self._waits.total,
        }
        rounded = {name: round(amount, 6) for name, amount in usage.items()}
        return cast(Usage, rounded), max(self._peak, largest)

    def _amounts(self) -> dict[str, float]:
        amounts = dict(self._ended)
        for reading in self._running:
            amounts["ru_utime"] += reading.user
            amounts["ru_stime"] += reading.system
            amounts["read_bytes"] += reading.transfers.read
            amounts["write_bytes"] += reading.transfers.written
        return amounts
