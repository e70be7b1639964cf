"""The counters, as sums over the stretches of time in which something was in some state."""

from collections import Counter, defaultdict
from fractions import Fraction
from math import floor, inf

from tests.oracle.join import earliest, first, grouped, time_of

STATES = ("configuring", "queued", "running", "finished", "failed", "canceled")
GROUPS = {"jobs": STATES, "tasks": STATES, "work": STATES[1:]}


class History:
    def __init__(self, facts, jobs, now):
        # (group, key) -> [(from, until, amount)]
        self._stretches = defaultdict(list)
        self._pools = set()
        for job in jobs:
            self._add_job(job)
        for statuses in grouped(facts, "node").values():
            for status, until in _successive(statuses):
                self._add_status(status, until, now)
        for pool, weights in grouped(facts, "pool").items():
            self._pools.add(pool)
            for weight, until in _successive(weights):
                self._add("weight", pool, weight["time"], until, Fraction(str(weight["weight"])))

    def value(self, end):
        """Everything with time < end."""
        levels = self._sum(lambda since, until: since < end <= until)
        values = self._shaped(levels)
        weights = sum(levels["weight", pool] for pool in self._pools)
        for pool, counters in values["pools"].items():
            counters["guarantee"] = weights and floor(
                levels["weight", pool] * values["cores"]["online"] / weights
            )
        return values

    def window(self, start, end):
        means = self._sum(lambda since, until: max(0, min(until, end) - max(since, start)) / (end - start))
        return {
            "start": start,
            "end": end,
            "value": self.value(end),
            "mean": self._shaped(means),
            "entered": {
                group: {
                    state: sum(start <= since < end for since, _, _ in self._stretches[group, state])
                    for state in states
                }
                for group, states in GROUPS.items()
            },
        }

    def _add(self, group, key, since, until, amount=1):
        self._stretches[group, key].append((since, until, amount))

    def _add_job(self, job):
        held = job.submit and job.submit["held"]
        queued = earliest([time_of(job.release), job.start]) if held else job.queued
        self._add_life("jobs", job, job.queued if held else None, queued)
        for task in job.tasks:
            self._add_life("tasks", task, job.queued if task.name in job.listed else None, task.queued)
        for work in job.works:
            self._add_life("work", work, None, work.queued)
            for attempt in work.attempts:
                if attempt.checkout:
                    held = (
                        attempt.start,
                        max(attempt.start, first(attempt.end, inf)),
                        attempt.checkout["cores"] or 0,
                    )
                    self._add("cores", "busy", *held)
                    if pool := attempt.attrs.get("pool"):
                        self._pools.add(pool)
                        self._add("allocation", pool, *held)

    def _add_life(self, group, part, configuring, queued):
        stages = [
            ("configuring", configuring),
            ("queued", queued),
            ("running", part.start),
            (part.status, part.end),
        ]
        stages = [(state, time) for state, time in stages if time is not None]
        starts = [max(time for _, time in stages[: count + 1]) for count in range(len(stages))]
        for (state, _), since, until in zip(stages, starts, [*starts[1:], inf], strict=False):
            self._add(group, state, since, until)

    def _add_status(self, status, until, now):
        if status["state"] == "removed":
            return
        since, lost = status["time"], until
        if not status["reachable"]:
            lost = since
        elif status["heartbeat"]:
            overdue = since + 3 * status["heartbeat"]
            if until < inf or overdue <= now:
                lost = min(overdue, until)
        self._add("nodes", status["state"], since, until)
        self._add(
            "cores", "offline" if status["state"] == "offline" else "online", since, lost, status["cores"]
        )
        if lost < until:
            self._add("nodes", "unreachable", lost, until)
            self._add("cores", "unreachable", lost, until, status["cores"])

    def _sum(self, share):
        sums = Counter()
        for series, stretches in self._stretches.items():
            sums[series] = sum(amount * share(since, until) for since, until, amount in stretches)
        return sums

    def _shaped(self, sums):
        def group(name, parts, *others):
            total = sum(sums[name, key] for key in parts)
            return {key: sums[name, key] for key in (*parts, *others)} | {"total": total}

        cores = group("cores", ("online", "offline", "unreachable"), "busy")
        return {name: group(name, states) for name, states in GROUPS.items()} | {
            "nodes": group("nodes", ("online", "draining", "offline"), "unreachable"),
            "cores": cores | {"idle": max(0, cores["online"] - cores["busy"])},
            "pools": {pool: {"allocation": sums["allocation", pool]} for pool in self._pools},
        }


def _successive(facts):
    ordered = sorted(facts, key=time_of)
    return zip(ordered, [*map(time_of, ordered[1:]), inf], strict=True)
