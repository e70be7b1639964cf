"""The counters, as sums over the stretches of time in which something was in some state."""

from collections import Counter, defaultdict
from fractions import Fraction
from itertools import chain
from math import floor, inf

from tests.oracle.join import attrs_of, earliest, first, grouped, time_of

STATES = ("configuring", "queued", "running", "finished", "failed", "canceled")
GROUPS = {"jobs": STATES, "tasks": STATES, "work": STATES[1:]}


class History:
    def __init__(self, facts, jobs, now):
        # (group, key) -> [(from, until, amount)]
        self._stretches = defaultdict(list)
        self._pools, self._queues = set(), set()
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
                    state: sum(
                        count for since, _, count in self._stretches[group, state] if start <= since < end
                    )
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
            if task.ready and (unnamed := task.ready["totalwork"] - len(task.works)) > 0:
                stages = [
                    ("queued", task.queued, attrs_of(job.submit).get("queue")),
                    ("gone", task.end, None),
                ]
                self._add_stages("work", stages, unnamed)
        for work in job.works:
            self._add_work(work)
            for attempt in work.attempts:
                if attempt.checkout:
                    self._add_hold(attempt)

    def _add_work(self, work):
        ran = [attempt for attempt in work.attempts if attempt.checkout]
        last = work.attempts[-1] if work.attempts else None
        queue = (ran[0].attrs if ran else last.attrs if last else attrs_of(work.task.job.submit)).get("queue")
        stages = [("queued", work.queued, queue), ("running", work.start, queue)]
        for retry in ran[1:]:
            queue = retry.attrs.get("queue")
            stages += [("queued", min(retry.before.end, retry.start), queue), ("running", retry.start, queue)]
        if ran and last.requeue and last.end < first(work.end, inf):
            stages.append(("queued", last.end, last.attrs.get("queue")))
        self._add_stages("work", [*stages, (work.status, work.end, None)])

    def _add_hold(self, attempt):
        cores, gpus = attempt.checkout["cores"] or 0, (attempt.checkout["resources"] or {}).get("gpu", 0)
        pool, queue = attempt.attrs.get("pool"), attempt.attrs.get("queue")
        if pool:
            self._pools.add(pool)
        edges = [attempt.start, *chain(*attempt.pauses), max(attempt.start, first(attempt.end, inf))]
        for held in zip(edges[::2], edges[1::2], strict=True):
            self._add("cores", "busy", *held, cores)
            self._add("gpus", "busy", *held, gpus)
            self._add("allocation", pool, *held, cores)
            self._add("queue cores", queue, *held, cores)
            self._add("queue gpus", queue, *held, gpus)

    def _add_life(self, group, part, configuring, queued):
        stages = [
            ("configuring", configuring),
            ("queued", queued),
            ("running", part.start),
            (part.status, part.end),
        ]
        self._add_stages(group, [(*stage, None) for stage in stages])

    def _add_stages(self, group, stages, amount=1):
        stages = [stage for stage in stages if stage[1] is not None]
        starts = [max(time for _, time, _ in stages[: count + 1]) for count in range(len(stages))]
        for (state, _, queue), since, until in zip(stages, starts, [*starts[1:], inf], strict=False):
            self._add(group, state, since, until, amount)
            if queue:
                self._queues.add(queue)
                self._add(f"queue {state}", queue, since, until, amount)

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
        self._add("nodes", "unreachable", lost, until)
        for group, amount in (
            ("cores", status["cores"]),
            ("gpus", (status["resources"] or {}).get("gpu", 0)),
        ):
            self._add(group, "offline" if status["state"] == "offline" else "online", since, lost, amount)
            self._add(group, "unreachable", lost, until, amount)

    def _sum(self, share):
        sums = Counter()
        for series, stretches in self._stretches.items():
            sums[series] = sum(amount * share(since, until) for since, until, amount in stretches)
        return sums

    def _shaped(self, sums):
        def group(name, parts, *others):
            total = sum(sums[name, key] for key in parts)
            return {key: sums[name, key] for key in (*parts, *others)} | {"total": total}

        def capacity(name):
            counts = group(name, ("online", "offline", "unreachable"), "busy")
            return counts | {"idle": max(0, counts["online"] - counts["busy"])}

        return {name: group(name, states) for name, states in GROUPS.items()} | {
            "nodes": group("nodes", ("online", "draining", "offline"), "unreachable"),
            "cores": capacity("cores"),
            "gpus": capacity("gpus"),
            "queues": {
                queue: {key: sums[f"queue {key}", queue] for key in ("queued", "running", "cores", "gpus")}
                for queue in self._queues
            },
            "pools": {pool: {"allocation": sums["allocation", pool]} for pool in self._pools},
        }


def _successive(facts):
    ordered = sorted(facts, key=time_of)
    return zip(ordered, [*map(time_of, ordered[1:]), inf], strict=True)
