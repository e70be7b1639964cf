"""When each attempt, workunit, task and job was queued, started and ended."""

from collections import defaultdict
from math import inf

from tests.oracle.facts import IDENTITY, LONGEST_ATTEMPT, Fact


def first(*choices):
    return next((choice for choice in choices if choice is not None), None)


def earliest(times):
    return min((time for time in times if time is not None), default=None)


def time_of(fact):
    return None if fact is None else fact["time"]


def attrs_of(fact):
    return (fact and fact["attrs"]) or {}


def combined(parts):
    statuses = {part.status for part in parts}
    return next((status for status in ("failed", "canceled") if status in statuses), "finished")


def grouped(facts, name):
    groups = defaultdict(list)
    for fact in facts:
        if name in IDENTITY[fact["type"]]:
            groups[fact[name]].append(fact)
    return dict(sorted(groups.items()))


def find(facts, kind):
    return next((fact for fact in facts if fact["type"] == kind), None)


def provisional(facts):
    checkout = find(facts, "work.checkout")
    return bool(checkout and checkout["provisional"])


def plausible(facts):
    """An attempt's facts, without a checkout that is too long before its deliver."""
    checkout, deliver = find(facts, "work.checkout"), find(facts, "work.deliver")
    misdated = checkout and deliver and deliver["time"] - checkout["time"] > LONGEST_ATTEMPT
    return [fact for fact in facts if not (misdated and fact is checkout)]


def standing(numbered):
    """The facts of each attempt that no other replaces, and the suspends and resumes that each inherits."""

    def times(facts):
        return time_of(find(facts, "work.checkout")), time_of(find(facts, "work.deliver"))

    kept, inherited = {}, defaultdict(list)
    for number, own in numbered.items():
        began, delivered = times(own)
        heirs = [
            (end, other, start)
            for other, facts in numbered.items()
            for start, end in [times(facts)]
            if provisional(own) and not provisional(facts) and end is not None
            if end > began or (end == began and (delivered is not None or first(start, began) >= began))
        ]
        if heirs:
            end, heir, start = min(heirs)
            inherited[heir] += [fact for fact in own if first(start, inf) <= fact["time"] <= end]
        elif not (provisional(own) and delivered is None and number < max(numbered)):
            kept[number] = own
    return kept, inherited


def measured(deliver, steps):
    """The deliver with what was measured in its steps."""
    merged = Fact(deliver)
    usages = [step["usage"] or {} for step in steps]
    totals = {
        key: (max if key == "ru_maxrss" else sum)(usage.get(key, 0) for usage in usages)
        for key in set().union(*usages)
    }
    stated = deliver["usage"] or {}
    merged["usage"] = {key: max(totals.get(key, 0), stated.get(key, 0)) for key in totals | stated} or None
    if "cpu" in (merged["usage"] or {}):
        whole, *parts = (
            usage.get("cpu", usage.get("ru_utime", 0) + usage.get("ru_stime", 0))
            for usage in (stated, *usages)
        )
        merged["usage"]["cpu"] = max(whole, sum(parts))
    peaks = [fact["max_mem_usage"] for fact in (deliver, *steps)]
    merged["max_mem_usage"] = max((peak for peak in peaks if peak is not None), default=None)
    runtimes = [step["runtime"] for step in steps if step["runtime"] is not None]
    merged["runtime"] = earliest([deliver["runtime"], sum(runtimes) if runtimes else None])
    for name in ("time_data_in", "time_data_out"):
        merged[name] = deliver[name] or sum(step[name] for step in steps)
    for name in ("size_predata", "size_infile", "size_outfile"):
        merged[name] = deliver[name] or [size for step in steps for size in step[name]]
    return merged


class Attempt:
    def __init__(self, work, number, facts, later_facts, now):
        self.number = number
        self.checkout = find(facts, "work.checkout")
        self.deliver = find(facts, "work.deliver")
        self.requeue = find(facts, "work.requeue")
        self.attrs = attrs_of(work.task.job.submit) | attrs_of(self.checkout) | attrs_of(self.deliver)
        self.start = time_of(self.checkout)
        self.silent = False
        if self.deliver:
            self.end = self.deliver["time"]
            self.status = self.deliver["status"] or ("failed" if self.deliver["exit_status"] else "finished")
            return
        causes = [self.requeue, *later_facts, work.done, work.task.stated_end, work.task.job.stated_end]
        self.end = earliest(map(time_of, causes))
        if self.checkout and self.end is not None and self.end - self.start > LONGEST_ATTEMPT:
            self.end = self.start
        elif self.checkout and self.checkout["heartbeat"]:
            last_sign = max(f["time"] for f in facts if f["type"] in ("work.checkout", "work.alive"))
            given_up = last_sign + 3 * self.checkout["heartbeat"]
            self.silent = self.end is None and given_up <= now
            if self.silent or given_up < first(self.end, 0):
                self.end = last_sign
        self.status = None if self.end is None else "lost"

    def find_pauses(self, facts):
        """Set `pauses`: the stretches of its run in which it held nothing."""
        stops, goes = (
            {f["time"] for f in facts if f["type"] == kind} for kind in ("work.suspend", "work.resume")
        )
        stops, goes = stops - goes, goes - stops
        ends = {stop: min((go for go in goes if go > stop), default=inf) for stop in stops}
        spans = sorted((min(stop for stop in stops if ends[stop] == end), end) for end in set(ends.values()))
        self.pauses = []
        if self.checkout:
            end = max(self.start, first(self.end, inf))
            if not spans and self.deliver and self.deliver["suspended"]:
                margin = (end - self.start - self.deliver["suspended"]) / 2
                spans = [(self.start + margin, end - margin)]
            clipped = [(max(since, self.start), min(until, end)) for since, until in spans]
            self.pauses = [(since, until) for since, until in clipped if since < until]


class Work:
    def __init__(self, task, rank, facts, now):
        self.task, self.rank = task, rank
        self.done = find(facts, "work.done")
        numbered, inherited = standing({n: plausible(own) for n, own in grouped(facts, "attempt").items()})
        self.replaced = grouped(facts, "attempt").keys() - numbered
        self.attempts = [
            Attempt(self, number, own, [f for n, later in numbered.items() if n > number for f in later], now)
            for number, own in numbered.items()
        ]
        self.start = earliest(attempt.start for attempt in self.attempts)
        self.stated_queued = time_of(first(find(facts, "work.queued"), task.ready, task.job.submit))
        self.queued = first(self.stated_queued, self.start)
        self.end, self.status = self._ending()
        steps = sorted(
            (f for f in facts if f["type"] == "work.measure"), key=lambda f: (f["time"], f["step"])
        )
        for before, attempt in zip([None, *self.attempts], self.attempts, strict=False):
            attempt.before = before
            attempt.queued = max(before.end, self.stated_queued or 0) if before else self.stated_queued
            attempt.find_pauses(numbered[attempt.number] + inherited[attempt.number])
            if attempt.deliver and (own := [step for step in steps if self._attempt_at(step) is attempt]):
                attempt.deliver = measured(attempt.deliver, own)

    def _attempt_at(self, step):
        started = sorted((a for a in self.attempts if a.checkout), key=lambda attempt: attempt.start)
        return [(started or self.attempts)[0], *(a for a in started if a.start <= step["time"])][-1]

    def _ending(self):
        last = self.attempts[-1] if self.attempts else None
        delivered = last and last.deliver
        if self.done:
            return self.done["time"], self.done["status"] or (last.status if delivered else "finished")
        if delivered and not last.requeue:
            return last.end, last.status
        if above := first(self.task.stated_end, self.task.job.stated_end):
            return above["time"], "canceled" if self.start is None else above["status"] or "finished"
        if last and last.silent:
            return last.end, "failed"
        return None, None


class Task:
    def __init__(self, job, name, facts, now):
        self.job, self.name = job, name
        self.ready = find(facts, "task.ready")
        self.stated_end = find(facts, "task.end")
        self.works = [Work(self, rank, own, now) for rank, own in grouped(facts, "rank").items()]
        self.queued = first(time_of(self.ready), earliest(work.queued for work in self.works))
        self.start = earliest(work.start for work in self.works)
        self.end, self.status = self._ending()

    def _ending(self):
        if self.stated_end:
            return self.stated_end["time"], self.stated_end["status"] or combined(self.works)
        enough = len(self.works) >= max(1, self.ready["totalwork"] if self.ready else 1)
        if enough and not self.job.is_open and all(work.status for work in self.works):
            return max(work.end for work in self.works), combined(self.works)
        if above := self.job.stated_end:
            return above["time"], "canceled" if self.start is None else above["status"] or "finished"
        return None, None


class Job:
    def __init__(self, name, facts, now):
        self.name = name
        self.submit = find(facts, "job.submit")
        self.release = find(facts, "job.release")
        self.stated_end = find(facts, "job.end")
        self.is_open = self.submit and self.submit["open"] and not self.stated_end
        self.listed = self.submit["tasks"] if self.submit else []
        named = {task: [] for task in self.listed} | grouped(facts, "task")
        self.tasks = [Task(self, task, own, now) for task, own in named.items()]
        self.works = [work for task in self.tasks for work in task.works]
        self.queued = first(time_of(self.submit), earliest(task.queued for task in self.tasks))
        self.start = earliest(task.start for task in self.tasks)
        self.end, self.status = self._ending()

    def _ending(self):
        if self.stated_end:
            return self.stated_end["time"], self.stated_end["status"] or combined(self.tasks)
        if self.tasks and not self.is_open and all(task.status for task in self.tasks):
            return max(task.end for task in self.tasks), combined(self.tasks)
        return None, None


def join(facts, now):
    return [Job(name, own, now) for name, own in grouped(facts, "job").items()]
