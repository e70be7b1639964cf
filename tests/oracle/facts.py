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
    "work.suspend": (*ATTEMPT, "time"),
    "work.resume": (*ATTEMPT, "time"),
    "work.measure": (*WORK, "step", "time"),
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
    "open": False,
    "provisional": False,
    "suspended": 0,
    "step": "0",
    "totalwork": 1,
    "time_data_in": 0,
    "time_data_out": 0,
    "reason": "",
    **{name: [] for name in ("tasks", "nodes", "size_predata", "size_infile", "size_outfile")},
}
LONGEST_ATTEMPT = 5 * 365 * 86_400
RETRACTS = {"job.retract": "job", "node.retract": "node"}
FLOATS = {"time", "suspended", "heartbeat", "wallclock", "runtime", "time_data_in", "time_data_out", "weight"}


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


def unretracted(events):
    """What retractions leave of the events, which must be in the order of their arrival."""
    erased_before, seen = {}, set()
    for position, event in enumerate(events):
        if (field := RETRACTS.get(event["type"])) and (
            mark := (field, event[field], event["time"])
        ) not in seen:
            seen.add(mark)
            erased_before[field, event[field]] = position
    return [
        event
        for position, event in enumerate(events)
        if event["type"] not in RETRACTS
        and all(position > erased_before.get((field, event.get(field)), -1) for field in RETRACTS.values())
    ]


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
    def believable(facts):
        latest = max(fact["time"] for fact in facts)
        return next(fact for fact in facts if latest - fact["time"] <= LONGEST_ATTEMPT)

    return [believable(facts) for facts in rivals(unretracted(events)).values()]


def _sorted(value):
    return {key: _sorted(value[key]) for key in sorted(value)} if isinstance(value, dict) else value
