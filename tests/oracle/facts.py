"""Of all events with one identity, the one that counts."""

from collections import defaultdict

import msgpack

WORK = ("job", "task", "rank")
ATTEMPT = (*WORK, "attempt")
IDENTITY = {
    "job.submit": ("job",),
    "job.release": ("job",),
    "job.end": ("job",),
    "task.ready": ("job", "task"),
    "task.end": ("job", "task"),
    "work.queued": WORK,
    "work.done": WORK,
    "work.checkout": ATTEMPT,
    "work.deliver": ATTEMPT,
    "work.requeue": ATTEMPT,
    "work.alive": (*ATTEMPT, "time"),
    "node.status": ("node", "time"),
    "pool.weight": ("pool", "time"),
}
DEFAULTS = {
    "v": 1,
    "version": 0,
    "task": "0",
    "rank": 0,
    "attempt": 1,
    "cores": 1,
    "exit_status": 0,
    "reachable": True,
    "held": False,
    "totalwork": 1,
    "time_data_in": 0,
    "time_data_out": 0,
    "reason": "",
    **{name: [] for name in ("tasks", "nodes", "size_predata", "size_infile", "size_outfile")},
}
FLOATS = {"time", "heartbeat", "wallclock", "runtime", "time_data_in", "time_data_out", "weight"}


class Fact(dict):
    """An event whose absent fields read as their default, or else as None."""

    def __missing__(self, name):
        return DEFAULTS.get(name)


def identity(event):
    return (event["type"], *(Fact(event)[name] for name in IDENTITY[event["type"]]))


def canonical(event):
    required = {"cores"} if event["type"] == "node.status" else set()
    stated = {
        name: float(value) if name in FLOATS else value
        for name, value in event.items()
        if name in required or name not in DEFAULTS or value != DEFAULTS[name]
    }
    return msgpack.packb(_sorted(stated))


def rivals(events):
    """For each identity, its distinct events of the highest version, the winner first."""
    found = defaultdict(dict)
    for event in events:
        fact = Fact(event)
        found[identity(event)][-fact["version"], fact["time"], canonical(event)] = fact
    return {
        key: [facts[order] for order in sorted(facts) if order[0] == min(facts)[0]]
        for key, facts in found.items()
    }


def winners(events):
    return [facts[0] for facts in rivals(events).values()]


def _sorted(value):
    return {key: _sorted(value[key]) for key in sorted(value)} if isinstance(value, dict) else value
