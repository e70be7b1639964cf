"""Saying again, from what is stored, all that the journal has said."""

from collections.abc import Iterable, Iterator, Mapping

from streamperf.core import perf
from streamperf.core.fleet import read_timelines
from streamperf.core.jobstore import decode_job, read_jobs
from streamperf.core.state import UNBORN, Job
from streamperf.core.steps import CounterSteps
from streamperf.model.codec import Encoder
from streamperf.model.journal import JournalEntry


def is_job_key(key: str) -> bool:
    """Whether this key of the archive is a job's id."""
    return True


def restate(
    archived: Iterable[tuple[str, bytes]], entries: Mapping[bytes, bytes], encode: Encoder
) -> Iterator[JournalEntry]:
    """`archived` has the last value of keys that the changelog's `entries` do not hold."""
    entry, steps = JournalEntry(), CounterSteps()
    for job in (*(job for job, _ in read_jobs(entries)), *(decode_job(value) for _, value in archived)):
        _restate_job(job, entry, steps, encode)
    for _, timeline in read_timelines(entries):
        for index in range(len(timeline.runs)):
            timeline._count(index, 1, steps)
    entry.deltas = steps.drain()
    yield entry


def _restate_job(job: Job, entry: JournalEntry, steps: CounterSteps, encode: Encoder) -> None:
    steps.change_life("jobs", UNBORN, job.life)
    for name, task in job.tasks.items():
        steps.change_life("tasks", UNBORN, task.life)
        for rank, work in task.works.items():
            steps.change_life("work", UNBORN, work.life)
            for attempt in filter(None, (*work.attempts, work.unattempted)):
                if attempt.hold is not None:
                    steps.change_hold(None, attempt.hold)
                if attempt.digest:
                    record = perf.attempt_record(job, name, rank, work, attempt)
                    record.revision = attempt.revision
                    entry.attempts.append(encode(record))
    if job.line is not None and job.life.end is not None:
        line = perf.job_record(job)
        line.revision = job.line.revision
        entry.jobs.append(encode(line))
