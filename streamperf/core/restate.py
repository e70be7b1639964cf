"""Saying again, from what is stored, all that the journal has said, or the events that it came from."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import msgspec

from streamperf.core import perf
from streamperf.core.attempts import every_attempt
from streamperf.core.fleet import decode_timeline, read_timelines
from streamperf.core.jobstore import decode_job, read_jobs
from streamperf.core.keys import holds_job, is_job_key, job_id_of
from streamperf.core.state import Job, Task, Work
from streamperf.core.steps import CounterSteps
from streamperf.model.codec import Encoder
from streamperf.model.events import Event, WorkAlive
from streamperf.model.journal import JournalEntry

__all__ = ["is_job_key", "restate", "stored_events"]

RECORDS_PER_ENTRY = 10_000


def restate(
    archived: Iterable[tuple[str, bytes]], entries: Mapping[bytes, bytes], encode: Encoder
) -> Iterator[JournalEntry]:
    """The sealed records at their present revisions, and all counter deltas. It may be called piece by piece.

    `archived` has the last value of keys, without those of the jobs that the changelog holds.
    """
    entry, steps = JournalEntry(), CounterSteps()

    def archived_jobs() -> Iterator[Job]:
        for key, value in archived:
            if holds_job(key):
                yield decode_job(value)
            else:
                decode_timeline(value).count(1, steps)

    for job in chain((job for job, _ in read_jobs(entries)), archived_jobs()):
        steps.count_job(job, 1)
        for name, task in job.tasks.items():
            for rank, work in task.works.items():
                for attempt in every_attempt(work):
                    if attempt.digest:
                        record = perf.attempt_record(job, name, rank, work, attempt)
                        record.revision = attempt.revision
                        entry.attempts.append(encode(record))
                if len(entry.attempts) >= RECORDS_PER_ENTRY:
                    entry.deltas = steps.drain()
                    yield entry
                    entry = JournalEntry()
        if job.line is not None and job.life.end is not None:
            line = perf.job_record(job)
            line.revision = job.line.revision
            entry.jobs.append(encode(line))
    for _, timeline in read_timelines(entries):
        timeline.count(1, steps)
    entry.deltas = steps.drain()
    yield entry


def stored_events(key: bytes | str, value: bytes) -> Iterable[Event]:
    """The standing events in one entry of the changelog (a key of bytes) or one value of the archive."""
    if isinstance(key, str):
        return _of_job(decode_job(value)) if holds_job(key) else decode_timeline(value).events()
    match msgspec.msgpack.decode(key):
        case ["job", _]:
            return _of_job(decode_job(value))
        case ["job", _, _]:
            return _of_task(msgspec.msgpack.decode(value, type=Task))
        case ["job", job_key, name, rank]:
            return _of_work(msgspec.msgpack.decode(value, type=Work), job_id_of(job_key), name, rank)
        case ["node" | "pool", _]:
            return decode_timeline(value).events()
    return ()


def _of_job(job: Job) -> Iterator[Event]:
    yield from filter(None, (job.submit, job.release))
    for name, task in job.tasks.items():
        yield from _of_task(task)
        for rank, work in task.works.items():
            yield from _of_work(work, job.id, name, rank)
    yield from filter(None, (job.end,))


def _of_task(task: Task) -> Iterator[Event]:
    yield from filter(None, (task.ready, task.end))


def _of_work(work: Work, job_id: str, name: str, rank: int) -> Iterator[Event]:
    yield from filter(None, (work.queued, work.done, *(work.measures or ())))
    for attempt in every_attempt(work):
        yield from filter(None, (attempt.checkout, attempt.deliver, attempt.requeue, *(attempt.pauses or ())))
        if attempt.beats and attempt.number is not None:
            for time in sorted({attempt.beats.first, *attempt.beats.recent}):
                yield WorkAlive(time=time, job=job_id, task=name, rank=rank, attempt=attempt.number)
