"""Deadlines by key, and the clock that they run on."""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


@dataclass(slots=True)
class Clock:
    """A partition's time, which the caller moves."""

    # Seconds for which the partition has been read. It stands still while no worker or broker is up.
    reading: float = 0.0
    # The arrival time, in Unix seconds, up to which it has been read.
    arrival: float = 0.0
    # Whether the input has ended, which counts as every wait for stragglers having passed.
    ending: bool = False


class Timers(Generic[K]):
    """At most one deadline for each key. Keys set in one checkpoint share a deadline, and so a heap entry."""

    def __init__(self) -> None:
        self._deadlines: dict[K, float] = {}
        self._keys: dict[float, dict[K, None]] = {}
        self._heap: list[float] = []

    def set(self, key: K, deadline: float) -> None:
        if key in self._deadlines:
            del self._keys[self._deadlines[key]][key]
        self._deadlines[key] = deadline
        if deadline not in self._keys:
            self._keys[deadline] = {}
            heapq.heappush(self._heap, deadline)
        self._keys[deadline][key] = None

    def cancel(self, key: K) -> None:
        if key in self._deadlines:
            del self._keys[self._deadlines.pop(key)][key]

    def expedite(self) -> None:
        """Make every timer due."""
        for key in list(self._deadlines):
            self.set(key, 0.0)

    def is_due(self, now: float) -> bool:
        while self._heap and not self._keys[self._heap[0]]:
            del self._keys[heapq.heappop(self._heap)]
        return bool(self._heap) and self._heap[0] <= now

    def pop_due(self, now: float) -> K | None:
        if not self.is_due(now):
            return None
        key, _ = self._keys[self._heap[0]].popitem()
        del self._deadlines[key]
        return key
