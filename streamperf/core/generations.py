"""One id over the years: a later job that takes it, events for the earlier ones, and the retraction of them all."""

from bisect import bisect_left
from collections.abc import Iterable

from streamperf.core import bounds
from streamperf.core.derive import delete_rows
from streamperf.core.facts import file_event, incumbent_of
from streamperf.core.jobs import Jobs
from streamperf.core.jobstore import everything
from streamperf.core.keys import earlier_job_key
from streamperf.core.outputs import Outputs
from streamperf.core.state import RULES, Job
from streamperf.core.steps import CounterSteps
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import JobEvent, JobRetract
from streamperf.model.intake import Refusal
from streamperf.model.limits import MAX_ATTEMPT_SECONDS, MAX_REPEATED


def forgotten_job(job_id: str, horizon: float) -> Job:
    """What stands for a job whose facts are gone: an empty successor, which takes only events after `horizon`."""
    return Job(id=job_id, rules=RULES, sealed=True, earlier=(horizon,), generation=1, forgot_first=True)


class Generations:
    def __init__(self, remember: float, jobs: Jobs, steps: CounterSteps, outputs: Outputs) -> None:
        self._remember = remember
        self._jobs = jobs
        self._steps = steps
        self._outputs = outputs

    def missing(self, events: Iterable[JobEvent]) -> list[str]:
        """The keys of the earlier jobs that these events are for, and that are not held."""
        keys = set()
        for event in events:
            earlier = self._jobs.store.get(event.job).earlier
            at = bisect_left(earlier, event.time)
            for generation in range(len(earlier))[
                slice(None) if type(event) is JobRetract else slice(at, at + 1)
            ]:
                keys.add(earlier_job_key(event.job, generation))
        return [key for key in keys if key not in self._jobs.store]

    def file(self, latest: Job, event: JobEvent) -> Refusal | None:
        if type(event) is JobRetract:
            return self._retract(latest, event)
        if latest.forgot_first and event.time <= latest.earlier[0]:
            reason = "the job was billed before the upgrade and its events are gone; to change it, retract it"
            return Refusal("conflict", reason, encode_msgpack(event))
        return file_event(self._job_for(latest, event), event, self._jobs.news)

    def _job_for(self, latest: Job, event: JobEvent) -> Job:
        """The job that an event is for, given the latest with its id. What is `missing` must have been revived."""
        if latest.earlier and event.time <= latest.earlier[-1]:
            return self._jobs.store.get(earlier_job_key(latest.id, bisect_left(latest.earlier, event.time)))
        if event.time <= latest.horizon:
            return latest
        if latest.events and len(latest.earlier) < MAX_REPEATED and _may_be_over(latest, event):
            self._jobs.catch_up(latest)
            if (life := latest.life).end is not None:
                # An end that is dated before the job's beginning must not make a new job of its correction.
                latest.horizon = max(life.end, life.start or 0.0, life.queued or 0.0) + self._remember
                return latest if event.time <= latest.horizon else self._succeed(latest, event)
        latest.horizon = event.time + self._remember
        return latest

    def _retract(self, latest: Job, event: JobRetract) -> Refusal | None:
        if event.time in latest.retractions:
            return None
        if refusal := bounds.too_repeated(len(latest.retractions), "a job", "retractions", event):
            return refusal
        kept = range(latest.forgot_first, len(latest.earlier))
        earlier = [self._jobs.store.get(earlier_job_key(latest.id, n)) for n in kept]
        self._outputs.retract([*earlier, latest])
        for job in (*earlier, latest):
            self._steps.count_job(job, -1)
            delete_rows(job, self._outputs)
            self._jobs.release(job)
            retractions = () if job.alias else (*job.retractions, event.time)
            self._jobs.adopt(Job(id=job.id, rules=RULES, alias=job.alias, retractions=retractions), {})
        return None

    def _succeed(self, job: Job, event: JobEvent) -> Job:
        """Move a job out of the way of the next with its id. It stays in the books, but leaves the tables."""
        jobs, alias = self._jobs, earlier_job_key(job.id, job.generation)
        delete_rows(job, self._outputs)
        jobs.release(job)
        if alias in jobs.store:  # what a retraction left there
            jobs.release(jobs.store.get(alias))
        successor = Job(
            id=job.id,
            rules=RULES,
            horizon=event.time + self._remember,
            earlier=(*job.earlier, job.horizon),
            generation=job.generation + 1,
            retractions=job.retractions,
            forgot_first=job.forgot_first,
        )
        job.alias, job.earlier, job.retractions, job.forgot_first = alias, (), (), False
        jobs.adopt(job, everything(job))
        jobs.adopt(successor, {})
        return successor


def _may_be_over(job: Job, event: JobEvent) -> bool:
    """In a backfill the next job's events come before this one is sealed, but must mean the same."""
    if job.line is not None or job.end is not None:
        return True
    rival = incumbent_of(job, event)
    return (
        rival is not None
        and rival.version >= event.version
        and event.time - rival.time <= MAX_ATTEMPT_SECONDS
    )
