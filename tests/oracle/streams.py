"""Seeded streams of events, as plain maps, with everything wrong with them that real ones have."""

from tests.oracle.facts import IDENTITY, RETRACTS, identity

START = 1_700_000_040
POOLS = ("bio", "phys", "chem")
STATUSES = ("finished", "failed", "canceled")


def stream(random, jobs, *, prefix="", start=START, heartbeats=True):
    """Mostly plausible jobs, some senseless ones, and a fleet, in the order in which they were made."""
    maker = Maker(random, start, heartbeats)
    events = maker.fleet(prefix)
    for number in range(jobs):
        make = maker.senseless_job if random.random() < 0.3 else maker.job
        events += make(f"{prefix}j{number}")
    return events


def disordered(random, events):
    """The same set of events, some of them repeated, and shuffled wholly or within a short reach."""
    events = [event for event in events for _ in range(random.choice((1, 1, 1, 2, 3)))]
    reach = random.choice((5, 100, 10**9))
    order = sorted(range(len(events)), key=lambda position: position + random.uniform(0, reach))
    return [events[position] for position in order]


def with_retractions(random, events):
    """The events in their order, with some jobs and nodes retracted on the way, and some of them told again."""
    events = list(events)
    for kind, field in RETRACTS.items():
        names = sorted({event[field] for event in events if field in IDENTITY.get(event["type"], ())})
        for number, name in enumerate(random.choices(names, k=1 + len(names) // 3)):
            retract = {"type": kind, "time": START + number, field: name}
            again = [e for e in events if e.get(field) == name] if random.random() < 0.5 else []
            at = random.randint(0, len(events))
            events[at:at] = [retract, *again]
            events.insert(random.randint(at, len(events)), retract)
    return events


def batches(random, events, largest):
    position = 0
    while position < len(events):
        size = random.randint(1, largest)
        yield events[position : position + size]
        position += size


class Maker:
    def __init__(self, random, start, heartbeats):
        self.random, self.start, self.heartbeats = random, start, heartbeats

    def job(self, job):
        random = self.random
        names = random.sample(("0", "map", "reduce", "a_1"), random.choice((1, 1, 1, 2, 3)))
        time = self.start + 60 + self._seconds(300)
        events = [self.event("job.submit", time, job=job, tasks=names)]
        if events[0].get("held"):
            time += self._seconds(60)
            events.append(self.event("job.release", time, job=job))
        for task in names:
            width = random.randint(41, 90) if random.random() < 0.03 else random.choice((1, 1, 1, 2, 4))
            events.append(self.event("task.ready", time, job=job, task=task, totalwork=width))
            for rank in range(width):
                events += self._workunit(time, job=job, task=task, rank=rank * (1 if width < 60 else 7))
            time = max(event["time"] for event in events)
            events.append(self.event("task.end", time, job=job, task=task))
        events.append(self.event("job.end", time + self._seconds(5), job=job))

        unsent = {kind for kind in IDENTITY if random.random() < (0.05 if kind in _CLIENTS else 0.45)}
        loss = random.choice((0, 0, 0.1, 0.4))
        events = [event for event in events if event["type"] not in unsent and random.random() >= loss]
        if events and events[-1]["type"] == "job.end" and random.random() < 0.6:
            events[-1]["events"] = len(set(map(identity, events)))
            return events
        return events + self._rivals(events, random.choice((0, 0.2)))

    def senseless_job(self, job):
        """Any events at any times, about so few things that they collide."""
        random = self.random
        kinds = [kind for kind, fields in IDENTITY.items() if "job" in fields] + [*_CLIENTS] * 2
        choices = {
            "job": [job],
            "task": ("0", "0", "x"),
            "rank": (0, 0, 1),
            "attempt": (1, 1, 2, 7),
            "step": ("0", "1"),
        }
        events = []
        for kind in random.choices(kinds, k=random.randint(1, 14)):
            names = {name: random.choice(choices[name]) for name in IDENTITY[kind] if name != "time"}
            events.append(self.event(kind, self.start + self._seconds(200), **names))
        return events + self._rivals(events, 0.1)

    def fleet(self, prefix):
        random, events = self.random, []
        for number in range(random.randint(1, 4)):
            time = self.start + self._seconds(100)
            for _ in range(random.randint(1, 4)):
                status = self.event("node.status", time, node=f"{prefix}n{number}")
                for _ in range(random.choice((1, 1, 8))):
                    events.append(status | {"time": time})
                    time += status.get("heartbeat", 20) * random.choice((1, 1, 1, 2, 3, 4.5))
        for pool in random.choices((*POOLS[:2], "spare"), k=random.randint(0, 4)):
            events.append(self.event("pool.weight", self.start + self._seconds(400), pool=pool))
        return events + self._rivals(events, 0.15) + self._long_history(f"{prefix}steady")

    def event(self, kind, time, **fields):
        required, optional = self._fields(kind)
        chosen = {name: value for name, (chance, value) in optional.items() if self.random.random() < chance}
        return {"type": kind, "time": round(time, 3), **required, **chosen, **fields}

    def _long_history(self, node):
        """More equal reports than fit on a page of a node's history, at odd times, and a few others among them."""
        status = self.event("node.status", self.start, node=node) | {"state": "online"}
        count = self.random.choice((40, 40, 700))
        events = [status | {"time": self.start + self.random.randrange(400_000) / 1000} for _ in range(count)]
        return events + [
            self.event("node.status", self.start + self._seconds(400), node=node) for _ in range(3)
        ]

    def _workunit(self, time, **work):
        random = self.random
        events = [self.event("work.queued", time + self._seconds(2), **work)]
        for attempt in range(1, random.choice((0, 1, 1, 1, 1, 1, 2, 3)) + 1):
            skew = random.choice((0, 0, 0, -45.5, 30))
            time += self._seconds(40)
            events.append(self.event("work.checkout", time + skew, attempt=attempt, **work))
            for _ in range(random.randint(0, 3) if "heartbeat" in events[-1] else 0):
                time += self._seconds(40)
                events.append(self.event("work.alive", time + skew, attempt=attempt, **work))
            for kind in random.choice(
                ((), (), (), ("suspend", "resume"), ("suspend", "suspend", "resume", "suspend"))
            ):
                time += self._seconds(20)
                events.append(self.event(f"work.{kind}", time + skew, attempt=attempt, **work))
            for step in range(random.choice((0, 0, 0, 0, 1, 2))):
                events.append(self.event("work.measure", time + self._seconds(10), step=str(step), **work))
            time += self._seconds(60)
            if random.random() < 0.85:
                events.append(self.event("work.deliver", time + skew, attempt=attempt, **work))
            if random.random() < 0.12:
                events.append(self.event("work.requeue", time, attempt=attempt, **work))
        return [*events, self.event("work.done", time + self._seconds(2), **work)]

    def _rivals(self, events, chance):
        """Corrections and conflicts: other events with the same identities."""
        random, rivals = self.random, []
        for event in events:
            while random.random() < chance:
                names = {name: event[name] for name in IDENTITY[event["type"]]}
                time = names.pop("time", event["time"] + random.choice((0, 0, -7, 12.5)))
                rival = self.event(event["type"], time, **names)
                rivals.append(rival | random.choice(({}, {}, {"version": 1}, {"version": 2})))
        return rivals

    def _fields(self, kind):
        """The required fields, and the optional ones with the chance of each."""
        choice, beats = self.random.choice, self.heartbeats
        status = {"status": (0.4, choice(STATUSES))}
        match kind:
            case "job.submit":
                tasks = choice((["0"], ["x"], ["0", "never"]))
                return {}, {
                    "tasks": (0.5, tasks),
                    "held": (0.3, True),
                    "open": (0.1, True),
                    "attrs": (0.8, self._attrs()),
                }
            case "job.end" | "work.done":
                return {}, status
            case "task.ready":
                return {}, {"totalwork": (0.6, choice((0, 1, 2, 3))), "size_infile": (0.4, self._sizes())}
            case "task.end":
                return {}, status | {"size_outfile": (0.4, self._sizes())}
            case "work.checkout":
                return {"client_id": choice(("n0", "n1", "n2"))}, {
                    "cores": (0.7, choice((None, 0, 1, 2, 4, 16))),
                    "heartbeat": (0.3 * beats, choice((5, 10, 12.5))),
                    "attrs": (0.3, self._attrs()),
                    "resources": (0.3, {"gpu": choice((0.5, 1.0, 4.0))}),
                    "provisional": (0.15, True),
                }
            case "work.deliver":
                return {}, {
                    "exit_status": (0.3, choice((None, 0, 1, 137))),
                    "status": (0.1, choice(STATUSES)),
                    "attrs": (0.15, self._attrs()),
                    **{name: (0.25, self._seconds(20)) for name in ("wallclock", "suspended")},
                    **self._measurements(),
                }
            case "work.measure":
                return {}, self._measurements()
            case "node.status":
                state = choice(("online", "online", "online", "draining", "offline", "removed"))
                return {"state": state, "cores": choice((1, 8, 64))}, {
                    "reachable": (0.15, False),
                    "resources": (0.3, {"gpu": choice((2.0, 8.0))}),
                    "heartbeat": (0.6 * beats, choice((10, 12.5))),
                }
            case "pool.weight":
                return {"weight": choice((0, 0.1, 1, 2, 2.5))}, {}
        return {}, {}

    def _measurements(self):
        usage = {"ru_stime": self.random.choice((0.0, 0.25)), "ru_utime": float(self._seconds(500))}
        if usage["ru_utime"] % 40 == 20:
            usage["cpu"] = usage["ru_utime"] + 1
        return {
            "max_mem_usage": (0.5, self.random.randrange(2**34)),
            "usage": (0.6, usage),
            **{name: (0.25, self._seconds(20)) for name in ("runtime", "time_data_in", "time_data_out")},
            **{name: (0.3, self._sizes()) for name in ("size_predata", "size_infile", "size_outfile")},
        }

    def _attrs(self):
        choices = {"owner": ("ana", "bo"), "pool": POOLS, "project": ("soil", "sky"), "queue": ("a.q", "b.q")}
        attrs = {name: self.random.choice(values) for name, values in choices.items()}
        return dict(self.random.sample(sorted(attrs.items()), self.random.randint(1, len(attrs))))

    def _seconds(self, most):
        """Whole, half or any seconds, and often a multiple of 20, to land on the edges of windows."""
        step = self.random.choice((20, 1, 0.5, 0.001))
        return round(self.random.randint(0, int(most / step)) * step, 3)

    def _sizes(self):
        return [self.random.randrange(10**6) for _ in range(self.random.randint(0, 3))]


_CLIENTS = ("work.checkout", "work.deliver")
