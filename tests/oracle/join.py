"""When each attempt, workunit, task and job was queued, started and ended."""

from collections import defaultdict

from tests.oracle.facts import IDENTITY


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
        if self.end is None and self.checkout and self.checkout["heartbeat"]:
            last_sign = max(fact["time"] for fact in facts)
            if last_sign + 3 * self.checkout["heartbeat"] <= now:
                self.end, self.silent = last_sign, True
        self.status = None if self.end is None else "lost"


class Work:
    def __init__(self, task, rank, facts, now):
        self.task, self.rank = task, rank
        self.done = find(facts, "work.done")
        numbered = grouped(facts, "attempt")
        self.attempts = [
            Attempt(self, number, own, [f for n, later in numbered.items() if n > number for f in later], now)
            for number, own in numbered.items()
        ]
        self.start = earliest(attempt.start for attempt in self.attempts)
        self.stated_queued = time_of(first(find(facts, "work.queued"), task.ready, task.job.submit))
        self.queued = first(self.stated_queued, self.start)
        self.end, self.status = self._ending()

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
        if enough and all(work.status for work in self.works):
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
        if self.tasks and all(task.status for task in self.tasks):
            return max(task.end for task in self.tasks), combined(self.tasks)
        return None, None


def join(facts, now):
    return [Job(name, own, now) for name, own in grouped(facts, "job").items()]
