"""Reporting this machine as a node."""

import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from streamperf.client.publish.publisher import Publisher
from streamperf.client.signals import wait_for_signal
from streamperf.model.events import NodeState

_STATE_ON: dict[int, NodeState] = {signal.SIGUSR1: "draining", signal.SIGUSR2: "online"}
_STOPS = (signal.SIGTERM, signal.SIGINT)


def usable_cores() -> int:
    """The CPUs that this process may run on, or fewer where a cgroup's quota allows fewer."""
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, cpu_quotas())])


def cpu_quotas(proc: Path = Path("/proc/self"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[float]:
    """The quota, in CPUs, of this process's cgroup and of each above it. Both versions of cgroups are read."""
    with suppress(FileNotFoundError):
        for line in (proc / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            group = Path(path.lstrip("/"))
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            # A container sees only the end of its path, as the root.
            for folder in (root / controllers / each for each in (group, *group.parents)):
                with suppress(OSError):
                    quota, period = " ".join((folder / name).read_text() for name in names).split()
                    if quota.isdigit():
                        yield int(quota) / int(period)


def report_until_stopped(
    publisher: Publisher,
    node: str,
    state: NodeState,
    cores: int,
    heartbeat: float,
    resources: dict[str, float] | None = None,
) -> None:
    """Send a status every `heartbeat` seconds, and `offline` when told to stop.

    Each status bears the time at which it was due, because workers fold exactly regular ones into one interval.
    """
    signals = {*_STATE_ON, *_STOPS}
    signal.pthread_sigmask(signal.SIG_BLOCK, {*signals, signal.SIGALRM})
    period = max(1, round(heartbeat * 1000))

    def report(millis: int, state: NodeState, heartbeat: float | None = period / 1000) -> None:
        publisher.node_status(
            node, state, cores=cores, heartbeat=heartbeat, resources=resources, time=millis / 1000
        )

    report(last := _millis(), state)
    while True:
        caught = wait_for_signal(signals, min(period, last + period - _millis()) / 1000)
        if caught is None:
            # After a suspend, the beats that were missed stay missed.
            if due := max(0, _millis() - last) // period:
                report(last := last + due * period, state)
        elif caught.si_signo in _STOPS:
            # With no heartbeat, the silence that follows does not make the node unreachable.
            report(max(last + 1, _millis()), "offline", None)
            return
        else:
            state = _STATE_ON[caught.si_signo]
            report(last := max(last + 1, _millis()), state)


def _millis() -> int:
    return math.floor(time.time() * 1000)
