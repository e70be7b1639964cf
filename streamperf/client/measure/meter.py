"""CPU, memory and heartbeats for the workunits that are open in this process."""

import os
import resource
import threading
import time
from collections.abc import Callable
from typing import cast

import psutil

from streamperf.model.attrs import Usage

SAMPLE_SECONDS = 0.25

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


class Meter:
    """Measures this process, and the children it has waited for, from construction to `stop`.

    Meters that overlap never count the same CPU twice. One that has its thread to itself takes that thread's
    usage. What cannot be told apart, such as the usage of asyncio tasks, is shared equally.
    """

    def __init__(self, heartbeat: float | None, beat: Callable[[], None]) -> None:
        self._heartbeat = heartbeat or float("inf")
        self._beat = beat
        self._next_beat = time.monotonic() + self._heartbeat
        self._thread = threading.get_ident()
        self._overlapped = self._shares_thread = False
        self._own = self._children = [0.0] * len(ADDITIVE)
        self._thread_start = _amounts(resource.RUSAGE_THREAD)
        self._peaks_before = _peaks()
        self._peak = _open.process.memory_info().rss
        _open.add(self)

    def sample(self) -> None:
        self._peak = max(self._peak, _open.process.memory_info().rss)

    def stop(self) -> tuple[Usage, int]:
        """The usage, and the peak resident memory in bytes."""
        _open.remove(self)
        self.sample()
        own = self._own
        if self._overlapped and not self._shares_thread and self._thread == threading.get_ident():
            own = _plus(_amounts(resource.RUSAGE_THREAD), self._thread_start, -1)
        # The kernel's peaks are for the life of the process, so they are ours only if they rose meanwhile.
        risen = [now for now, before in zip(_peaks(), self._peaks_before, strict=True) if now > before]
        peak = max([self._peak, *risen])
        amounts = (round(max(0.0, amount), 6) for amount in _plus(own, self._children, 1))
        return cast(Usage, dict(zip(ADDITIVE, amounts, strict=True), ru_maxrss=peak // 1024)), peak


class _OpenMeters:
    """Shares out the process's usage, and runs one thread that samples and beats for all."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.process = psutil.Process()
        self._changed = threading.Condition()
        self._meters: set[Meter] = set()
        self._own = self._children = [0.0] * len(ADDITIVE)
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

    def remove(self, meter: Meter) -> None:
        with self._changed:
            self._share_out()
            self._meters.discard(meter)

    def _share_out(self) -> None:
        own, children = _amounts(resource.RUSAGE_SELF), _amounts(resource.RUSAGE_CHILDREN)
        own_since, children_since = _plus(own, self._own, -1), _plus(children, self._children, -1)
        for meter in self._meters:
            meter._own = _plus(meter._own, own_since, 1 / len(self._meters))
            meter._children = _plus(meter._children, children_since, 1 / len(self._meters))
        self._own, self._children = own, children

    def _tick(self) -> None:
        with self._changed:
            while self._meters:
                resident, now = self.process.memory_info().rss, time.monotonic()
                for meter in self._meters:
                    meter._peak = max(meter._peak, resident)
                    if now >= meter._next_beat:
                        meter._next_beat = now + meter._heartbeat
                        meter._beat()
                self._changed.wait(min(SAMPLE_SECONDS, *(meter._next_beat - now for meter in self._meters)))
            self._ticking = False


def _amounts(who: int) -> list[float]:
    usage = resource.getrusage(who)
    return [getattr(usage, name) for name in ADDITIVE]


def _plus(amounts: list[float], others: list[float], factor: float) -> list[float]:
    return [amount + other * factor for amount, other in zip(amounts, others, strict=True)]


def _peaks() -> list[int]:
    return [
        resource.getrusage(who).ru_maxrss * 1024 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ]


_open = _OpenMeters()
os.register_at_fork(after_in_child=_open.reset)
