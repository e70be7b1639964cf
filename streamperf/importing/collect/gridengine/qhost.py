"""Nodes from `qhost -xml -q -F`. Grid Engine keeps a state for each queue of a host, and none for the host."""

import re
from collections.abc import Iterator

from streamperf.formats.sge.requests import GPU_NAMES
from streamperf.importing.collect.gridengine.xml import pieces, whole
from streamperf.importing.collect.scheduler import Node, SchedulerError

ARGUMENTS = ("qhost", "-xml", "-q", "-F", ",".join(("slots", *GPU_NAMES)))

_QUEUE_VALUE = re.compile(r"""name=['"](slots_used|slots|state_string)['"]>([^<]*)""")
# What is left of a consumable that is set on the host itself.
_LEFT = re.compile(r"""<resourcevalue name=['"](\w+)['"] dominance=['"]hc['"]>(-?\d+(?:\.\d+)?)""")
# Disabled, suspended by hand or by the calendar, in error, misconfigured or orphaned. `S` only gives way to another.
_CLOSED = frozenset("dDsCEco")


def parse_hosts(output: str) -> Iterator[tuple[str, Node, float | None]]:
    """Each host that has a queue, and how many of its GPUs are free, if it has any."""
    for host in pieces(whole(output, "qhost", "qhost"), "<host name="):
        name = host[1 : host.find(host[0], 1)]
        head, *queues = host.split("<queue name=")
        if not queues:
            continue
        left = {resource: float(amount) for resource, amount in _LEFT.findall(head)} if "hc" in head else {}
        try:
            node = _node([dict(_QUEUE_VALUE.findall(queue)) for queue in queues], left.get("slots"))
        except (KeyError, ValueError) as error:
            raise SchedulerError(
                f"`qhost` printed a queue of {name} that cannot be read: {error!r}"
            ) from None
        yield name, node, next((left[gpu] for gpu in GPU_NAMES if gpu in left), None)


def _node(queues: list[dict[str, str]], slots_left: float | None) -> Node:
    used = every = usable = 0
    is_open, reachable = False, True
    for queue in queues:
        state, slots, busy = queue.get("state_string", ""), int(queue["slots"]), int(queue["slots_used"])
        closed = not _CLOSED.isdisjoint(state)
        used, every, usable = used + busy, every + slots, usable + (busy if closed else slots)
        is_open, reachable = is_open or not closed, reachable and "u" not in state
    cores = usable if is_open else every
    if slots_left is not None:
        cores = min(cores, max(0, int(slots_left) + used))
    return Node("online" if is_open else "draining" if used else "offline", cores, 0, reachable)
