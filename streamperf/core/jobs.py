"""The jobs of one partition, from their first event until they are sealed."""

from collections.abc import Mapping
from typing import NamedTuple

from streamperf.core import perf
from streamperf.core.alerts import Alerts
from streamperf.core.attempts import every_attempt, last_sign_of_life, numbered, silence_limit
from streamperf.core.derive import derive_job
from streamperf.core.jobstore import JobStore, decode_job, is_wide, read_jobs
from streamperf.core.outputs import Outputs
from streamperf.core.state import RULES, UNBORN, Attempt, Job, Row, Touched, Work
from streamperf.core.steps import CounterSteps
from streamperf.core.timers import Clock, Timers
from streamperf.model.codec import encode_msgpack
from streamperf.model.records import JobPerf

# A sign of life that is this much older on arrival is history. Anything less may be a slow clock.
MAX_CLOCK_SKEW = 900.0
# Timers beyond this many workunits' worth, or bytes of records, wait for the next checkpoint. That keeps it small.
MAX_FIRED = 10_000
MAX_SEALED_BYTES = 32_000_000

# A job's key, the task, the rank and the attempt's number.
_AttemptKey = tuple[str, str, int, int | None]


class Waits(NamedTuple):
    grace: float
    job_idle: float
    remember: float


class Jobs:
    """A job is named by its key: its alias if it has one, and else its id."""

    def __init__(self, waits: Waits, clock: Clock, steps: CounterSteps, outputs: Outputs) -> None:
        self.store = JobStore()
        # What has to be derived again, by job.
        self.news: dict[str, Touched] = {}
        self._waits = waits
        self._clock = clock
        self._steps = steps
        self._outputs = outputs
        self._alerts = Alerts(clock)
        self._job_timers: Timers[str] = Timers()
        self._attempt_timers: Timers[_AttemptKey] = Timers()
        self._unsaved: dict[str, Touched] = {}

    def restore(self, entries: Mapping[bytes, bytes]) -> None:
        for job, in_parts in read_jobs(entries):
            key = job.alias or job.id
            self._alerts.restore(job)
            if job.rules < RULES:
                job.billed = True
                self._derive(key, job, {}, schedule=True)
            self._schedule_job(key, job)
            for name, task in job.tasks.items():
                for rank, work in task.works.items():
                    for attempt in every_attempt(work):
                        self._schedule_attempt((key, name, rank, attempt.number), attempt)
            self.store.restore(job, in_parts)

    def revive(self, archived: bytes) -> None:
        """Hold a sealed job again, because an event names it."""
        job = decode_job(archived)
        job.heard_at, job.horizon, job.billed = self._clock.reading, 0.0, True
        self.store.decoded[key := job.alias or job.id] = job
        # A wide job is dear to fetch, so it stays for the repeats that may follow.
        self._job_timers.set(key, job.heard_at + (self._waits.grace if is_wide(job) else 0))

    def catch_up(self, job: Job) -> None:
        """Derive a job's news ahead of the checkpoint. Nothing is sealed."""
        key = job.alias or job.id
        if key in self.news:
            self._derive(key, job, self.news[key], schedule=True)
            self.news[key] = {}

    def release(self, job: Job) -> None:
        """Let go of a job, with its news and its timers."""
        key = job.alias or job.id
        self._job_timers.cancel(key)
        for name, task in job.tasks.items():
            self._alerts.timers.cancel((key, name))
            task.watch = None
            for rank, work in task.works.items():
                for attempt in every_attempt(work):
                    self._attempt_timers.cancel((key, name, rank, attempt.number))
                    attempt.unsealed_since = None
        self.news.pop(key, None)
        self.store.remove(job, self._unsaved.pop(key, ()), self._outputs.changes)

    def adopt(self, job: Job, touched: Touched) -> None:
        """Hold a job whose key is free, as news."""
        key = job.alias or job.id
        self.store.decoded[key], self.news[key] = job, touched

    def expedite(self) -> None:
        self._job_timers.expedite()
        self._attempt_timers.expedite()

    def is_due(self) -> bool:
        now = self._clock.reading
        return (
            bool(self.news or self._unsaved)
            or self._job_timers.is_due(now)
            or self._attempt_timers.is_due(now)
            or self._alerts.timers.is_due(self._clock.arrival)
        )

    def checkpoint(self) -> None:
        self._derive_news()
        outputs, now, budget = self._outputs, self._clock.reading, MAX_FIRED
        while budget > 0 and outputs.sealed_bytes < MAX_SEALED_BYTES:
            if (key := self._job_timers.pop_due(now)) is not None:
                job = self.store.get(key)
                budget -= job.workunits + 1
                self._seal(key, job, None)
            elif (attempt_key := self._attempt_timers.pop_due(now)) is not None:
                budget -= 1
                self._attempt_is_due(attempt_key)
            else:
                break
        self._derive_news()
        while (watched := self._alerts.timers.pop_due(self._clock.arrival)) is not None:
            self._look(*watched)
        for key, touched in self._unsaved.items():
            self.store.save(self.store.get(key), touched, outputs.changes)
        self._unsaved.clear()
        self.store.rest()  # a mere repeat decodes its job too

    def _derive_news(self) -> None:
        news, store, now = self.news, self.store, self._clock.reading
        for key in list(news):
            # Letting go of each job at once frees it while it is still in the processor's cache.
            job, touched = store.get(key), news.pop(key)
            job.heard_at, job.sealed = now, False
            if not _is_complete(job):
                self._derive(key, job, touched, schedule=True)
                self._schedule_job(key, job)
            elif (
                job.life is UNBORN
                and job.end is not None
                and not (job.billed or is_wide(job) or self._is_known(key))
            ):
                self._seal_new(key, job, touched)
            else:
                self._seal(key, job, self._derive(key, job, touched, schedule=False))

    def _derive(self, key: str, job: Job, touched: Touched, schedule: bool) -> JobPerf | None:
        record = derive_job(job, touched, self._steps, self._outputs)
        self._mark_unsaved(key, touched)
        for name, works in touched.items():
            if works:
                self._track(key, job, name, works, schedule)
        return record

    def _is_known(self, key: str) -> bool:
        return key in self._unsaved or self.store.is_stored(key)

    def _seal_new(self, key: str, job: Job, touched: Touched) -> None:
        """A job that came whole has no timers, no entries, and no records to take back."""
        outputs = self._outputs
        record = derive_job(job, touched, self._steps, outputs)
        for name, task in job.tasks.items():
            for rank, work in task.works.items():
                for attempt in work.attempts:
                    deliver = attempt.deliver
                    if deliver is None or deliver.exit_status or deliver.status == "failed":
                        self._alerts.ended(job, name, task, rank, attempt, outputs)
                if not work.attempts:
                    work.unattempted = Attempt(end=work.life.end)
                for attempt in work.attempts or every_attempt(work):
                    outputs.seal_attempt(attempt, perf.attempt_record(job, name, rank, work, attempt))
            if task.watch is not None:
                self._alerts.last_look(job, name, outputs)
        self._archive(key, job, record)
        del self.store.decoded[key]

    def _mark_unsaved(self, key: str, touched: Touched) -> None:
        unsaved = self._unsaved.setdefault(key, touched)
        if unsaved is not touched:
            for name, works in touched.items():
                unsaved.setdefault(name, {}).update(works)

    def _track(self, key: str, job: Job, name: str, works: dict[int, Work], schedule: bool) -> None:
        """Start the wait of each attempt that has ended, and take back the records of those that have not."""
        task, alerts, now = job.tasks[name], self._alerts, self._clock.reading
        watched = task.watch is not None or (
            job.submit is not None and "req_time" in (job.submit.attrs or ())
        )
        latest = 0.0
        for rank, work in works.items():
            attempts = work.attempts
            if not attempts or work.unattempted is not None or work.replaced is not None:
                if not attempts and work.life.end is not None:
                    work.unattempted = work.unattempted or Attempt()
                if work.unattempted is not None:
                    work.unattempted.end = None if attempts else work.life.end
                attempts = every_attempt(work)
            for attempt in attempts:
                checkout, deliver, end = attempt.checkout, attempt.deliver, attempt.end
                if end is not None:
                    latest = end if end > latest else latest
                    if deliver is None or deliver.exit_status or deliver.status == "failed":
                        alerts.ended(job, name, task, rank, attempt, self._outputs)
                    if attempt.unsealed_since is not None:
                        continue
                    attempt.unsealed_since = now
                else:
                    if checkout is not None:
                        latest = checkout.time if checkout.time > latest else latest
                        if watched or checkout.attrs is not None:
                            alerts.running(job, name, task, attempt)
                    if attempt.digest or attempt.unsealed_since is not None:
                        if attempt.digest:
                            self._outputs.withdraw(job, name, rank, attempt)
                        attempt.unsealed_since = None
                    elif checkout is None or checkout.heartbeat is None:
                        continue
                if schedule:
                    self._schedule_attempt((key, name, rank, attempt.number), attempt)
        if task.parts_ended < len(task.works):
            alerts.sample_peers(job, name, task, latest)

    def _schedule_attempt(self, key: _AttemptKey, attempt: Attempt) -> None:
        clock = self._clock
        if attempt.unsealed_since is not None:
            self._attempt_timers.set(key, 0.0 if clock.ending else attempt.unsealed_since + self._waits.grace)
        elif attempt.end is None and attempt.hold is not None and (limit := silence_limit(attempt)):
            if attempt.silent_at is None:
                attempt.live |= last_sign_of_life(attempt) + limit + MAX_CLOCK_SKEW >= clock.arrival
                attempt.silent_at = clock.reading + (limit if attempt.live else 0)
            self._attempt_timers.set(key, 0.0 if self._silent_at_end(attempt) else attempt.silent_at)
        else:
            self._attempt_timers.cancel(key)

    def _silent_at_end(self, attempt: Attempt) -> bool:
        return (
            self._clock.ending and last_sign_of_life(attempt) + silence_limit(attempt) < self._clock.arrival
        )

    def _schedule_job(self, key: str, job: Job) -> None:
        """An orphan, which is in no state, waits in the archive for the rest of its job."""
        if job.life.end is None and job.life != UNBORN:
            self._job_timers.cancel(key)
        else:
            wait = self._waits.job_idle if job.end is None else self._waits.grace
            self._job_timers.set(key, 0.0 if self._clock.ending else job.heard_at + wait)

    def _attempt_is_due(self, attempt_key: _AttemptKey) -> None:
        key, name, rank, number = attempt_key
        job = self.store.get(key)
        work = job.tasks[name].works[rank]
        attempt = numbered(work, number)
        assert attempt is not None
        self._mark_unsaved(key, {name: {rank: work}})
        if attempt.end is not None:
            attempt.unsealed_since, job.billed = None, True
            self._outputs.seal_attempt(attempt, perf.attempt_record(job, name, rank, work, attempt))
        elif (attempt.hold is not None and silence_limit(attempt)) and (
            (attempt.silent_at or 0) <= self._clock.reading or self._silent_at_end(attempt)
        ):
            attempt.silent = True
            self.news.setdefault(key, {}).setdefault(name, {})[rank] = work
        else:
            self._schedule_attempt(attempt_key, attempt)

    def _look(self, key: str, name: str) -> None:
        job = self.store.get(key)
        told = self._alerts.look(job, name, self._outputs)
        self._mark_unsaved(key, {name: {rank: job.tasks[name].works[rank] for rank in told}})

    def _seal(self, key: str, job: Job, record: JobPerf | None) -> None:
        outputs = self._outputs
        self._job_timers.cancel(key)
        if not job.sealed:
            if not self._seal_attempts(key, job):
                self._job_timers.set(key, 0.0)
                return
            self._archive(key, job, record)
        self.store.remove(job, self._unsaved.pop(key, ()), outputs.changes)

    def _archive(self, key: str, job: Job, record: JobPerf | None) -> None:
        if job.life.end is not None:
            job.line = job.line or Row()
            self._outputs.seal_job(
                job.line, perf.job_record(job) if record is None or record.truncated else record
            )
        job.sealed = True
        self._outputs.archive[key] = encode_msgpack(job)

    def _seal_attempts(self, key: str, job: Job) -> bool:
        """False if the checkpoint is full, so that the rest must wait for the next."""
        outputs, wide = self._outputs, is_wide(job)
        for name, task in job.tasks.items():
            if task.watch is not None:
                told = self._alerts.last_look(job, name, outputs)
                self._mark_unsaved(key, {name: {rank: task.works[rank] for rank in told}})
            for rank, work in task.works.items():
                for attempt in every_attempt(work):
                    self._attempt_timers.cancel((key, name, rank, attempt.number))
                    # A lone workunit may have been sealed as the first of a bag.
                    if attempt.end is not None and (attempt.unsealed_since is not None or job.workunits == 1):
                        if wide and job.workunits > 1:
                            if outputs.sealed_bytes >= MAX_SEALED_BYTES:
                                return False
                            self._mark_unsaved(key, {name: {rank: work}})
                        attempt.unsealed_since, job.billed = None, True
                        outputs.seal_attempt(attempt, perf.attempt_record(job, name, rank, work, attempt))
        return True


def _is_complete(job: Job) -> bool:
    """Whether the job has all the events that its end counts, or was erased.

    A wide one is not sealed anew for each straggler.
    """
    if job.end is None or job.end.events is None or job.events < job.end.events:
        return not job.events
    return job.line is None or not is_wide(job)
