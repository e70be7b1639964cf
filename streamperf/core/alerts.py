"""Telling of attempts and nodes that went wrong: each once, only while it is news, and never in a flood."""

from statistics import median

from streamperf.core.attempts import attribute, deliver_status, silence_limit
from streamperf.core.outputs import Outputs
from streamperf.core.state import Attempt, Hold, Job, Task, Watch
from streamperf.core.timers import Clock, Timers
from streamperf.model.records import RECORD_VERSION, Alert, AlertKind

# What happened longer ago than this is history, as is running late since longer ago than that.
RECENT, STILL_RECENT = 3600.0, 86_400.0
# A deliver may be just behind the event that makes its attempt look lost or late.
SETTLING = 1.0
# A job's alerts of one kind are all told up to this many, then at each power of ten, until it is quiet for RECENT.
TOLD_SINGLY = 10
# A straggler has run so many times its task's median, and so many seconds more, once so many have finished.
STRAGGLER_FACTOR, STRAGGLER_MARGIN, STRAGGLER_PEERS = 4, 60.0, 5
# A look at a task reads all its workunits, so a wide one is looked at no faster than this.
_WORKUNITS_A_SECOND = 20_000
_MAX_TEXT = 1000


class Alerts:
    """What was told is kept in the job, and so is committed with the alert."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # By a job's key and a task's name, in arrival time.
        self.timers: Timers[tuple[str, str]] = Timers()

    def restore(self, job: Job) -> None:
        for name, task in job.tasks.items():
            if task.watch is not None and task.watch.due is not None:
                self.timers.set((job.alias or job.id, name), task.watch.due)

    def running(self, job: Job, name: str, task: Task, attempt: Attempt) -> None:
        """Take note of news for an attempt that has not ended."""
        for _, _, due in _deadlines(job, task, attempt):
            if due > self._clock.arrival - STILL_RECENT:
                self._look_by(job, name, task, due)

    def ended(self, job: Job, name: str, task: Task, rank: int, attempt: Attempt, outputs: Outputs) -> None:
        """Take note of news for an attempt that has ended."""
        deliver = attempt.deliver
        if deliver is None:
            if self._is_newly_lost(attempt):
                self._look_by(job, name, task, 0.0)
        elif deliver_status(deliver) == "failed" and self._is_news(attempt, "failed", deliver.time):
            reason = deliver.reason or (
                f"exit status {deliver.exit_status}" if deliver.exit_status else "failed"
            )
            self._tell(job, name, rank, attempt, "failed", deliver.time, reason, outputs)

    def last_look(self, job: Job, name: str, outputs: Outputs) -> list[int]:
        """Take any planned look now, because the job is being sealed."""
        task = job.tasks[name]
        told = self.look(job, name, outputs) if task.watch and task.watch.due is not None else []
        self.timers.cancel((job.alias or job.id, name))
        task.watch = None
        return told

    def look(self, job: Job, name: str, outputs: Outputs) -> list[int]:
        """Tell what is due in a task, and plan the next look. Returns the ranks that it told of."""
        task, now, told = job.tasks[name], self._clock.arrival, []
        self.timers.cancel((job.alias or job.id, name))
        lengths = [
            _held_for(attempt.hold)
            for work in task.works.values()
            if work.life.status == "finished" and work.attempts and (attempt := work.attempts[-1]).hold
        ]
        task.watch = Watch(ended=task.parts_ended)
        if len(lengths) >= STRAGGLER_PEERS:
            usual = median(lengths)
            task.watch.patience = max(STRAGGLER_FACTOR * usual, usual + STRAGGLER_MARGIN)
        for rank, work in task.works.items():
            for attempt in work.attempts:
                if attempt.end is None:
                    for kind, limit, due in _deadlines(job, task, attempt):
                        if due > now:
                            self._look_by(job, name, task, due)
                        elif due > now - STILL_RECENT:
                            usually = (
                                f"the {limit:,.0f} s that it asked for"
                                if kind == "overdue"
                                else f"{limit:,.0f} s, and the median of its task is {usual:,.0f} s"
                            )
                            self._tell(
                                job,
                                name,
                                rank,
                                attempt,
                                kind,
                                due,
                                f"has run for more than {usually}",
                                outputs,
                            )
                            told.append(rank)
                elif attempt.deliver is None and self._is_newly_lost(attempt):
                    self._tell(job, name, rank, attempt, "lost", attempt.end, _why_lost(attempt), outputs)
                    told.append(rank)
        return told

    def sample_peers(self, job: Job, name: str, task: Task, time: float) -> None:
        """Plan a look for a task's median, each time that twice as many of its workunits have ended."""
        if time > self._clock.arrival - STILL_RECENT and STRAGGLER_PEERS <= task.parts_ended < len(
            task.works
        ):
            watch = task.watch
            if watch is None or watch.patience is None or task.parts_ended >= 2 * watch.ended:
                self._look_by(job, name, task, 0.0)

    def _is_newly_lost(self, attempt: Attempt) -> bool:
        known_at = (attempt.end or 0.0) + silence_limit(attempt)
        return attempt.number is not None and self._is_news(attempt, "lost", known_at)

    def _is_news(self, attempt: Attempt, kind: AlertKind, time: float) -> bool:
        return time > self._clock.arrival - RECENT and kind not in attempt.alerted

    def _look_by(self, job: Job, name: str, task: Task, due: float) -> None:
        due = max(due, self._clock.arrival + max(SETTLING, len(task.works) / _WORKUNITS_A_SECOND))
        watch = task.watch = task.watch or Watch()
        if watch.due is None or due < watch.due:
            watch.due = due
            self.timers.set((job.alias or job.id, name), due)

    def _tell(
        self,
        job: Job,
        name: str,
        rank: int,
        attempt: Attempt,
        kind: AlertKind,
        time: float,
        reason: str,
        outputs: Outputs,
    ) -> None:
        attempt.alerted += (kind,)
        now, job.alerts = self._clock.arrival, job.alerts or {}
        count, last = job.alerts.get(kind, (0, now))
        count = count + 1 if last > now - RECENT else 1
        job.alerts[kind] = count, now
        if count <= TOLD_SINGLY or str(count).rstrip("0") == "1":
            alert = Alert(
                v=RECORD_VERSION,
                time=time,
                kind=kind,
                job=job.id,
                task=name,
                rank=rank,
                attempt=attempt.number,
                name=(attribute(job, attempt, "name") or "")[:_MAX_TEXT],
                owner=(attribute(job, attempt, "owner") or "")[:_MAX_TEXT],
                host=attempt.checkout.client_id if attempt.checkout else "",
                reason=reason[:_MAX_TEXT],
                count=count,
            )
            outputs.alert(job.id, alert)


def _deadlines(job: Job, task: Task, attempt: Attempt) -> list[tuple[AlertKind, float, float]]:
    """Each alert that a running attempt may yet raise, after how many seconds of running, and when."""
    hold, checkout = attempt.hold, attempt.checkout
    asked = checkout.attrs.get("req_time") if checkout and checkout.attrs else None
    if asked is None and job.submit and job.submit.attrs:
        asked = job.submit.attrs.get("req_time")
    patience = task.watch.patience if task.watch else None
    if not (asked or patience) or hold is None or (hold.pauses and hold.pauses[-1][1] is None):
        return []
    start = hold.start + _paused_for(hold)
    limits: tuple[tuple[AlertKind, float | None], ...] = (("overdue", asked), ("straggler", patience))
    return [(kind, limit, start + limit) for kind, limit in limits if limit and kind not in attempt.alerted]


def _paused_for(hold: Hold) -> float:
    return sum((until or since) - since for since, until in hold.pauses) if hold.pauses else 0.0


def _held_for(hold: Hold) -> float:
    return (hold.end or hold.start) - hold.start - _paused_for(hold)


def _why_lost(attempt: Attempt) -> str:
    if attempt.silent:
        return "missed three heartbeats"
    return "requeued by the server" if attempt.requeue is not None else "ended without a report"
