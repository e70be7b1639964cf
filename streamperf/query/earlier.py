"""The attempts of a job's earlier runs, for advice."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, islice

from streamperf.model.codec import decode_record
from streamperf.model.records import AttemptRecord
from streamperf.query.advice import EARLIER_DAYS, EARLIER_RUNS, TaskAttempt, attempts_of
from streamperf.query.job_detail import recorded_run
from streamperf.query.listing import JobFilter, ended_in_kafka, sealed_jobs
from streamperf.query.lookup import job_by_id
from streamperf.query.sources import Sources
from streamperf.query.summaries import JobRow
from streamperf.sink.reader import FolderReader, NoSinkFolder
from streamperf.sink.reader.jobs import has_id
from streamperf.sink.store.attempts import standing

# No more runs are read once they have so many workunits.
_ENOUGH = 10_000
# Without a folder, they are looked for in so many offsets of each partition of `job-perf`.
_RECENT_OFFSETS = 5000


async def earlier_attempts(sources: Sources, job: JobRow) -> list[TaskAttempt]:
    """Of the latest jobs with this one's name and owner that had ended when it did."""
    if not job.name or job.start is None:
        return []
    since, until = max(0, job.start - EARLIER_DAYS * 86_400), None if job.end is None else int(job.end) + 1
    wanted = JobFilter(name=job.name, owner=job.owner, since=since, until=until)

    def from_folder(folder: FolderReader) -> list[TaskAttempt]:
        latest = islice(sealed_jobs(folder, wanted, None, EARLIER_RUNS + 1), EARLIER_RUNS + 1)
        return _sealed_attempts(folder, _chosen(list(latest), job))

    if sources.folder is None:
        ended = await ended_in_kafka(sources.settings, wanted.admits, _RECENT_OFFSETS)
        rows = _chosen(sorted(ended, key=wanted.position), job)
        details = await asyncio.gather(*(job_by_id(sources, row.job) for row in rows))
        return [attempt for detail in details if detail for attempt in attempts_of(detail)]
    with suppress(NoSinkFolder):
        return await sources.ask_folder(from_folder)
    return []


def _chosen(rows: Sequence[JobRow], job: JobRow) -> list[JobRow]:
    others = [row for row in rows if (row.job, row.generation) != (job.job, job.generation)][:EARLIER_RUNS]
    before = accumulate((row.workunits for row in others), initial=0)
    return [row for row, count in zip(others, before, strict=False) if count < _ENOUGH]


def _sealed_attempts(folder: FolderReader, rows: Sequence[JobRow]) -> list[TaskAttempt]:
    """In one scan of the time in which they ran, since a page that shows a job asks again and again."""
    if not rows:
        return []
    table, keys = folder.attempt_table, {(row.job, row.generation) for row in rows}
    segments = table.between(min(row.start or 0 for row in rows), max(row.end or 0 for row in rows) + 1)
    found = standing(table.find(has_id([row.job for row in rows]), segments).lazy()).collect()
    records = (decode_record(data, AttemptRecord) for data in found["record"])
    return [
        (record.task, recorded_run(record, 0))
        for record in records
        if record.attempt is not None and (record.job, record.generation) in keys
    ]
