"""Reading running processes, and what a series of such readings shows."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# The most of one core that sampling may take in the long run, and the CPU seconds that it may save up.
SAMPLING_SHARE = 0.01
BURST_SECONDS = 0.1


class Transfers(NamedTuple):
    """Bytes through read and write calls."""

    read: int = 0
    written: int = 0


class Reading(NamedTuple):
    # In seconds since the machine started, to the kernel's tick.
    started: float
    # With those of the children that it has waited for.
    user: float
    system: float
    transfers: Transfers
    virtual: int
    resident: int
    # Its share of each resident page.
    proportional: int
    # The kernel's exact peak of `resident`, so far.
    peak: int
    # Seconds that each thread has waited for a CPU.
    waits: dict[int, float]


def read_processes(processes: Sequence[psutil.Process], *, alone: bool = False) -> list[Reading]:
    """A reading of each that still runs. One that is `alone` shares no page, which spares the costly part."""
    readings, booted = [], psutil.boot_time()
    for process in processes:
        with suppress(psutil.Error), process.oneshot():
            times, memory = process.cpu_times(), process.memory_info()
            readings.append(
                Reading(
                    started=process.create_time() - booted,
                    user=times.user + times.children_user,
                    system=times.system + times.children_system,
                    transfers=transfers(process.pid),
                    virtual=memory.vms,
                    resident=memory.rss,
                    proportional=memory.rss if alone else process.memory_full_info().pss,
                    peak=max(memory.rss, 1024 * _numbers(f"{process.pid}/status").get(b"VmHWM", 0)),
                    waits=thread_waits(process.pid),
                )
            )
    return readings


def transfers(process: int | str) -> Transfers:
    """Of a process id, `self` or `thread-self`. Some kernels do not count them."""
    numbers = _numbers(f"{process}/io")
    return Transfers(numbers.get(b"rchar", 0), numbers.get(b"wchar", 0))


def cpu_wait(thread: str) -> float:
    """Seconds that a thread, named by its folder in /proc, was ready to run and had no CPU."""
    fields = _read(f"{thread}/schedstat").split()
    return int(fields[1]) / 1e9 if fields else 0.0


def thread_cpu(thread: int) -> float:
    """The CPU seconds of one of this process's threads, by its native id, or 0 if it has ended."""
    # Linux's clock of a thread. `time.pthread_getcpuclockid` crashes on one that has ended.
    with suppress(OSError):
        return time.clock_gettime(~thread << 3 | 6)
    return 0.0


def thread_waits(pid: int) -> dict[int, float]:
    with suppress(OSError):
        return {int(tid): cpu_wait(f"{pid}/task/{tid}") for tid in os.listdir(f"/proc/{pid}/task")}
    return {}


class Waits:
    """The time that threads waited for a CPU. The kernel forgets it when a thread ends, so each is followed."""

    def __init__(self) -> None:
        self.total = 0.0
        self._known: dict[int, float] = {}

    def add(self, waits: dict[int, float]) -> None:
        for thread, seconds in waits.items():
            if seconds > (known := self._known.get(thread, 0.0)):
                self.total += seconds - known
                self._known[thread] = seconds

    def add_all(self, readings: Iterable[Reading]) -> None:
        """`readings` are of every process that is followed, so other threads have ended."""
        waits = {thread: seconds for reading in readings for thread, seconds in reading.waits.items()}
        self.add(waits)
        self._known = {thread: seconds for thread, seconds in self._known.items() if thread in waits}


class Pace:
    """Keeps sampling within its share of a core."""

    def __init__(self) -> None:
        self._credit = BURST_SECONDS
        self._since = time.monotonic()
        self._last_cost = 0.0

    def next_sample(self, cost: float, wanted: float) -> float:
        """When to sample again, after one that cost these CPU seconds: in `wanted` seconds, if that is affordable."""
        now = time.monotonic()
        # One dear sample, such as the first or one that met a garbage collection, must not blind us for long.
        cost, self._last_cost = min(cost, self._last_cost), cost
        self._credit = min(BURST_SECONDS, self._credit + (now - self._since) * SAMPLING_SHARE) - cost
        self._since = now
        return now + max(wanted, -self._credit / SAMPLING_SHARE)


def _numbers(name: str) -> dict[bytes, int]:
    lines = (line.split() for line in _read(name).splitlines())
    return {words[0].rstrip(b":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}


def _read(name: str) -> bytes:
    try:
        return Path("/proc", name).read_bytes()
    except OSError:
        return b""
