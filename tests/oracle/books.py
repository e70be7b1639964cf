"""Everything that a stream must give, once its input has ended."""

from collections import Counter

from tests.oracle import tables
from tests.oracle.counters import History
from tests.oracle.facts import winners
from tests.oracle.join import join


class Books:
    """`now` is the wall clock at the end of the input, by which a heartbeat may be overdue."""

    def __init__(self, events, now):
        facts = winners(events)
        jobs = join(facts, now)
        tasks = [task for job in jobs for task in job.tasks]
        works = {(job.name, work.task.name, work.rank): work for job in jobs for work in job.works}
        self.history = History(facts, jobs, now)
        self.attempts = {
            (*key, attempt and attempt.number): tables.attempt_record(work, attempt)
            for key, work in works.items()
            for attempt in work.attempts or [None]
            if (attempt or work).status
        }
        self.retracted = {event["job"] for event in events if event["type"] == "job.retract"}
        self.replaced = Counter((key[0], str(key[2])) for key, work in works.items() for _ in work.replaced)
        self.topics = {
            "work-perf": {key: tables.work_perf(work) for key, work in works.items() if work.status},
            "task-perf": {
                (task.job.name, task.name): tables.task_perf(task) for task in tasks if task.status
            },
            "job-perf": {(job.name,): tables.job_perf(job) for job in jobs if job.status},
            "accounting": {key: record for key, record in self.attempts.items() if key[3] is not None},
        }
        times = [fact["time"] for fact in facts] or [0]
        # Whole minutes around the events, with room for the last heartbeats to be missed.
        self.span = int(min(times)) // 60 * 60, int(max(times)) // 60 * 60 + 300

    def windows(self, length):
        start, end = self.span
        return [self.history.window(at, at + length) for at in range(start, end, length)]
