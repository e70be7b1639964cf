"""Reporting this machine as a node."""

import math
import os
import signal
import time

from streamperf.client.publish.publisher import Publisher
from streamperf.client.signals import wait_for_signal
from streamperf.model.events import NodeState

_STATE_ON: dict[int, NodeState] = {signal.SIGUSR1: "draining", signal.SIGUSR2: "online"}
_STOPS = (signal.SIGTERM, signal.SIGINT)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def report_until_stopped(
    publisher: Publisher, node: str, state: NodeState, cores: int, heartbeat: float
) -> None:
    """Send a status every `heartbeat` seconds, and `offline` when told to stop.

    Each status bears the time at which it was due, because workers fold exactly regular ones into one interval.
    """
    signals = {*_STATE_ON, *_STOPS}
    signal.pthread_sigmask(signal.SIG_BLOCK, {*signals, signal.SIGALRM})
    period = max(1, round(heartbeat * 1000))

    def report(millis: int, state: NodeState, heartbeat: float | None = period / 1000) -> None:
        publisher.node_status(node, state, cores=cores, heartbeat=heartbeat, time=millis / 1000)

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
