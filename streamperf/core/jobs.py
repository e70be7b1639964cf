"""The jobs of one partition, from their first event until they are sealed."""

from collections.abc import Mapping
from typing import NamedTuple

from streamperf.core import perf
from streamperf.core.derive import derive_job
from streamperf.core.jobstore import Changes, JobStore, decode_job, is_wide, read_jobs
from streamperf.core.join import last_sign_of_life
from streamperf.core.outputs import Outputs
from streamperf.core.state import Attempt, Job, Row, Touched, Work
from streamperf.core.steps import CounterSteps
from streamperf.core.timers import Clock, Timers
from streamperf.model.codec import encode_msgpack
from streamperf.model.journal import AttemptKey
from streamperf.model.limits import SILENT_HEARTBEATS
from streamperf.model.records import JobPerf

# A sign of life that is this much older on arrival is history. Anything less may be a slow clock.
MAX_CLOCK_SKEW = 900.0
# Timers beyond this many workunits' worth wait for the next checkpoint, which keeps each one small.
MAX_FIRED = 10_000


class Waits(NamedTuple):
    grace: float
    job_idle: float
    remember: float


class Jobs:
    def __init__(self, waits: Waits, clock: Clock, steps: CounterSteps) -> None:
        self.store = JobStore()
        # What has to be derived again, by job.
        self.news: dict[str, Touched] = {}
        self._waits = waits
        self._clock = clock
        self._steps = steps
        self._job_timers: Timers[str] = Timers()
        self._attempt_timers: Timers[AttemptKey] = Timers()
        self._unsaved: dict[str, Touched] = {}

    def restore(self, entries: Mapping[bytes, bytes]) -> None:
        for job, in_parts in read_jobs(entries):
            self._schedule_job(job)
            for name, task in job.tasks.items():
                for rank, work in task.works.items():
                    for attempt in _attempts(work):
                        self._schedule_attempt((job.id, name, rank, attempt.number), attempt)
            self.store.restore(job, in_parts)

    def revive(self, archived: bytes) -> None:
        """Hold a sealed job again, because an event names it."""
        job = decode_job(archived)
        job.heard_at = self._clock.reading
        self.store.decoded[job.id] = job
        # A wide job is dear to fetch, so it stays for the repeats that may follow.
        self._job_timers.set(job.id, job.heard_at + (self._waits.grace if is_wide(job) else 0))

    def expedite(self) -> None:
        self._job_timers.expedite()
        self._attempt_timers.expedite()

    def is_due(self) -> bool:
        now = self._clock.reading
        return bool(self.news) or self._job_timers.is_due(now) or self._attempt_timers.is_due(now)

    def checkpoint(self, outputs: Outputs, changes: Changes, archive: dict[str, bytes]) -> None:
        self._derive_news(outputs, changes, archive)
        budget = MAX_FIRED
        while budget > 0 and (job_id := self._job_timers.pop_due(self._clock.reading)) is not None:
            job = self.store.get(job_id)
            budget -= job.workunits + 1
            self._seal(job, None, outputs, changes, archive)
        while budget > 0 and (key := self._attempt_timers.pop_due(self._clock.reading)) is not None:
            budget -= 1
            self._attempt_is_due(key, outputs)
        self._derive_news(outputs, changes, archive)
        for job_id, touched in self._unsaved.items():
            self.store.save(self.store.get(job_id), touched, changes)
        self._unsaved.clear()
        self.store.rest()  # a mere repeat decodes its job too

    def _derive_news(self, outputs: Outputs, changes: Changes, archive: dict[str, bytes]) -> None:
        for job_id in list(self.news):
            # Letting go of each job at once frees it while it is still in the processor's cache.
            job, touched = self.store.get(job_id), self.news.pop(job_id)
            job.heard_at, job.sealed = self._clock.reading, False
            record = derive_job(job, touched, self._steps, outputs)
            self._mark_unsaved(job_id, touched)
            complete = _is_complete(job)
            for name, works in touched.items():
                for rank, work in works.items():
                    self._track_work(job_id, name, rank, work, outputs, schedule=not complete)
            if complete:
                self._seal(job, record, outputs, changes, archive)
            else:
                self._schedule_job(job)

    def _mark_unsaved(self, job_id: str, touched: Touched) -> None:
        unsaved = self._unsaved.setdefault(job_id, touched)
        if unsaved is not touched:
            for name, works in touched.items():
                unsaved.setdefault(name, {}).update(works)

    def _track_work(
        self, job_id: str, name: str, rank: int, work: Work, outputs: Outputs, schedule: bool
    ) -> None:
        """Start the wait of each attempt that has ended, and take back the records of those that have not."""
        if not work.attempts and work.life.end is not None:
            work.unattempted = work.unattempted or Attempt()
            work.unattempted.end = work.life.end
        elif work.unattempted is not None:
            work.unattempted.end = None
        for attempt in _attempts(work):
            if attempt.end is not None:
                if attempt.unsealed_since is not None:
                    continue
                attempt.unsealed_since = self._clock.reading
            elif attempt.digest or attempt.unsealed_since is not None:
                if attempt.digest:
                    outputs.journal.withdrawn.append((job_id, name, rank, attempt.number))
                attempt.digest, attempt.unsealed_since = 0, None
            elif attempt.checkout is None or attempt.checkout.heartbeat is None:
                continue
            if schedule:
                self._schedule_attempt((job_id, name, rank, attempt.number), attempt)

    def _schedule_attempt(self, key: AttemptKey, attempt: Attempt) -> None:
        clock = self._clock
        if attempt.unsealed_since is not None:
            self._attempt_timers.set(key, 0.0 if clock.ending else attempt.unsealed_since + self._waits.grace)
        elif attempt.end is None and (limit := _silence_limit(attempt)):
            if attempt.silent_at is None:
                attempt.live |= last_sign_of_life(attempt) + limit + MAX_CLOCK_SKEW >= clock.arrival
                attempt.silent_at = clock.reading + (limit if attempt.live else 0)
            self._attempt_timers.set(key, 0.0 if self._silent_at_end(attempt) else attempt.silent_at)
        else:
            self._attempt_timers.cancel(key)

    def _silent_at_end(self, attempt: Attempt) -> bool:
        return (
            self._clock.ending and last_sign_of_life(attempt) + _silence_limit(attempt) < self._clock.arrival
        )

    def _schedule_job(self, job: Job) -> None:
        if job.life.end is None:
            self._job_timers.cancel(job.id)
        else:
            wait = self._waits.job_idle if job.end is None else self._waits.grace
            self._job_timers.set(job.id, 0.0 if self._clock.ending else job.heard_at + wait)

    def _attempt_is_due(self, key: AttemptKey, outputs: Outputs) -> None:
        job_id, name, rank, number = key
        job = self.store.get(job_id)
        work = job.tasks[name].works[rank]
        attempt = next(attempt for attempt in _attempts(work) if attempt.number == number)
        self._mark_unsaved(job_id, {name: {rank: work}})
        if attempt.end is not None:
            attempt.unsealed_since = None
            outputs.seal_attempt(attempt, perf.attempt_record(job, name, rank, work, attempt))
        elif _silence_limit(attempt) and (
            (attempt.silent_at or 0) <= self._clock.reading or self._silent_at_end(attempt)
        ):
            attempt.silent = True
            self.news.setdefault(job_id, {}).setdefault(name, {})[rank] = work
        else:
            self._schedule_attempt(key, attempt)

    def _seal(
        self, job: Job, record: JobPerf | None, outputs: Outputs, changes: Changes, archive: dict[str, bytes]
    ) -> None:
        self._job_timers.cancel(job.id)
        if not job.sealed:
            for name, task in job.tasks.items():
                for rank, work in task.works.items():
                    for attempt in _attempts(work):
                        self._attempt_timers.cancel((job.id, name, rank, attempt.number))
                        # A lone workunit may have been sealed as the first of a bag.
                        if attempt.end is not None and (
                            attempt.unsealed_since is not None or job.workunits == 1
                        ):
                            attempt.unsealed_since = None
                            outputs.seal_attempt(attempt, perf.attempt_record(job, name, rank, work, attempt))
            job.line, job.sealed = job.line or Row(), True
            outputs.seal_job(job.line, perf.job_record(job) if record is None or record.truncated else record)
            archive[job.id] = encode_msgpack(job)
        self.store.remove(job, self._unsaved.pop(job.id, ()), changes)


def _attempts(work: Work) -> list[Attempt]:
    return work.attempts if work.unattempted is None else [*work.attempts, work.unattempted]


def _silence_limit(attempt: Attempt) -> float:
    """For how long the attempt may be silent, or 0 for no limit."""
    return SILENT_HEARTBEATS * (attempt.checkout.heartbeat or 0) if attempt.checkout is not None else 0


def _is_complete(job: Job) -> bool:
    """Whether the job has all the events that its end counts. A wide one is not sealed anew for each straggler."""
    if job.end is None or job.end.events is None or job.events < job.end.events:
        return False
    return job.line is None or not is_wide(job)
