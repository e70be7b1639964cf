"""CPU, memory, I/O and heartbeats for the workunits that are open in this process."""

import os
import resource
import threading
import time
from collections.abc import Callable
from typing import cast

import psutil

from streamperf.client.measure.descendants import Descendants
from streamperf.client.measure.sampling import (
    Pace,
    Reading,
    Waits,
    cpu_wait,
    read_processes,
    thread_cpu,
    transfers,
)
from streamperf.model.attrs import Usage

GIB = 2**30
SAMPLE_SECONDS = 0.05
# A child that has just started may be about to end, and then its peak is gone.
YOUNG_CHILD_SECONDS = 0.005
# Other threads' CPU time up to these seconds, or this share of a workunit's own, is the pool's housekeeping.
_STRAY_SECONDS, _STRAY_SHARE = 0.02, 0.05
_TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")

# The parts of an rusage that add up.
ADDITIVE = (
    "ru_utime",
    "ru_stime",
    "ru_minflt",
    "ru_majflt",
    "ru_inblock",
    "ru_oublock",
    "ru_nvcsw",
    "ru_nivcsw",
)
_NAMES = (*ADDITIVE, "read_bytes", "write_bytes")
# One number for each of _NAMES.
Amounts = list[float]
_NOTHING: Amounts = [0.0] * len(_NAMES)


class Meter:
    """Measures this process, and the children that it starts, from construction to `stop`.

    Meters that overlap never count the same CPU twice. One that has its thread to itself takes that thread's
    usage. What cannot be told apart, such as the usage of asyncio tasks, is shared equally and marked as shared.
    """

    def __init__(self, heartbeat: float | None, beat: Callable[[], None]) -> None:
        self._heartbeat = heartbeat or float("inf")
        self._beat = beat
        self._next_beat = time.monotonic() + self._heartbeat
        self._thread = threading.get_native_id()
        self._started = _uptime() - _TICK_SECONDS
        self._overlapped = self._shares_thread = False
        self._own = self._children = _NOTHING
        # Its share of the CPU time of threads that have no meter, such as a math library's.
        self._stray = 0.0
        self._waits, self._waited_before = Waits(), self._thread_wait()
        self._peaks_before = _peaks()
        self._peak = self._largest = 0
        self.sample()
        _open.add(self)
        self._thread_start = _thread_amounts()

    def sample(self) -> None:
        self._see(_open.process.memory_info().rss, [])

    def stop(self) -> tuple[Usage, int]:
        """The usage, and the peak resident memory in bytes of this process together with those children."""
        by_thread = _plus(_thread_amounts(), self._thread_start, -1)
        _open.remove(self)
        self.sample()
        # A child's I/O passes to the whole process, so it cannot be told by thread.
        had_children = any(self._children)
        apart = self._overlapped and not self._shares_thread and self._thread == threading.get_native_id()
        amounts = _plus(by_thread if apart else self._own, self._children, 1)
        if apart and had_children:
            amounts[len(ADDITIVE) :] = self._own[len(ADDITIVE) :]
        had_helpers = apart and self._stray > max(_STRAY_SECONDS, _STRAY_SHARE * sum(by_thread[:2]))
        amounts[0] += self._stray * had_helpers
        usage = {name: round(max(0.0, amount), 6) for name, amount in zip(_NAMES, amounts, strict=True)}
        usage["io"] = round((usage["read_bytes"] + usage["write_bytes"]) / GIB, 6)
        usage["cpu_wait"] = round(max(0.0, self._thread_wait() - self._waited_before) + self._waits.total, 6)
        self._largest = max(self._largest, *self._risen_peaks())
        usage["ru_maxrss"] = self._largest // 1024
        if self._overlapped:
            usage["shared_memory"] = True
            if had_children or had_helpers or not apart:
                usage["shared_cpu"] = usage["shared_io"] = True
        return cast(Usage, usage), max(self._peak, self._largest)

    def _see(self, resident: int, children: list[Reading]) -> None:
        ours = [child for child in children if child.started > self._started]
        if ours:
            self._waits.add_all(ours)
        self._largest = max(self._largest, resident, *(child.peak for child in ours))
        self._peak = max(self._peak, resident + sum(child.proportional for child in ours))

    def _risen_peaks(self) -> tuple[int, int]:
        """The kernel's peaks are for the life of the process, so they are ours only if they rose meanwhile."""
        (own, child), (own_before, child_before) = _peaks(), self._peaks_before
        # A child starts as a copy of this process, and keeps that peak across an exec.
        return own * (own > own_before), child * (child > max(child_before, own))

    def _thread_wait(self) -> float:
        return cpu_wait(f"self/task/{self._thread}")


class _OpenMeters:
    """Shares out the process's usage, and runs one thread that samples and beats for all."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.process = psutil.Process()
        self._descendants = Descendants()
        self._changed = threading.Condition()
        self._meters: set[Meter] = set()
        # The CPU time of each thread that has a meter, at the last sharing out.
        self._threads: dict[int, float] = {}
        self._own = self._children = _NOTHING
        # What sampling itself has used, which is no workunit's.
        self._overhead = _NOTHING
        self._pace, self._sharing_pace, self._sharing_due = Pace(), Pace(), 0.0
        self._ticking = False

    def add(self, meter: Meter) -> None:
        with self._changed:
            self._share_out()
            for other in self._meters:
                meter._overlapped = other._overlapped = True
                if other._thread == meter._thread:
                    meter._shares_thread = other._shares_thread = True
            if not self._ticking:
                threading.Thread(target=self._tick, name="streamperf-meter", daemon=True).start()
                self._ticking = True
            elif meter._heartbeat < SAMPLE_SECONDS:
                self._changed.notify()
            self._meters.add(meter)
            self._threads.setdefault(meter._thread, time.thread_time())

    def remove(self, meter: Meter) -> None:
        with self._changed:
            self._share_out()
            self._meters.discard(meter)
            self._threads = {other._thread: self._threads[other._thread] for other in self._meters}

    def _share_out(self) -> None:
        own = _plus([*_rusage(resource.RUSAGE_SELF), *transfers("self")], self._overhead, -1)
        children = [*_rusage(resource.RUSAGE_CHILDREN), 0, 0]
        own_since, children_since = _plus(own, self._own, -1), _plus(children, self._children, -1)
        threads = {thread: max(before, thread_cpu(thread)) for thread, before in self._threads.items()}
        stray = sum(own_since[:2]) - sum(threads.values()) + sum(self._threads.values())
        for meter in self._meters:
            meter._stray += stray / len(self._meters)
            meter._own = _plus(meter._own, own_since, 1 / len(self._meters))
            meter._children = _plus(meter._children, children_since, 1 / len(self._meters))
        self._own, self._children, self._threads = own, children, threads

    def _tick(self) -> None:
        with self._changed:
            earlier, next_sample = self._overhead, 0.0
            while self._meters:
                now = time.monotonic()
                if now >= next_sample:
                    next_sample = self._sample()
                for meter in self._meters:
                    if now >= meter._next_beat:
                        meter._next_beat = now + meter._heartbeat
                        meter._beat()
                self._overhead = _plus(earlier, _thread_amounts(), 1)
                due = min(next_sample, now + SAMPLE_SECONDS, *(meter._next_beat for meter in self._meters))
                self._changed.wait(due - time.monotonic())
            self._ticking = False

    def _sample(self) -> float:
        """Show every meter the memory of this moment. Return when to do so again."""
        began = time.thread_time()
        processes = self._descendants.find() if _has_children() else []
        children = self._show(processes, together=False)
        age = _uptime() - max((child.started for child in children), default=0.0)
        wanted = min(SAMPLE_SECONDS, max(YOUNG_CHILD_SECONDS, age / 20))
        cost = time.thread_time() - began
        # Finding shared pages costs 25 ms a gigabyte, and must not make us miss a short child's own peak.
        if children and time.monotonic() >= self._sharing_due:
            self._show(processes, together=True)
            self._sharing_due = self._sharing_pace.next_sample(time.thread_time() - began - cost, wanted)
        return self._pace.next_sample(cost, wanted)

    def _show(self, processes: list[psutil.Process], together: bool) -> list[Reading]:
        """Give every meter the peak of each process, and if `together` their sum too."""
        readings = read_processes(processes, alone=not together)
        memory = self.process.memory_info()
        resident = self.process.memory_full_info().pss if together else memory.rss
        # Between a vfork and its exec, a child has this process's very pages.
        children = [
            child if together else child._replace(proportional=0)
            for child in readings
            if (child.virtual, child.resident) != (memory.vms, memory.rss)
        ]
        for meter in self._meters:
            meter._see(resident, children)
        return children


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _rusage(who: int) -> list[float]:
    usage = resource.getrusage(who)
    return [getattr(usage, name) for name in ADDITIVE]


def _thread_amounts() -> Amounts:
    return [*_rusage(resource.RUSAGE_THREAD), *transfers("thread-self")]


def _plus(amounts: Amounts, others: Amounts, factor: float) -> Amounts:
    return [amount + other * factor for amount, other in zip(amounts, others, strict=True)]


def _peaks() -> list[int]:
    return [
        resource.getrusage(who).ru_maxrss * 1024 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ]


_open = _OpenMeters()
os.register_at_fork(after_in_child=_open.reset)
