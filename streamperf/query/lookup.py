"""Finding jobs in Kafka and in the sink's folder."""

import asyncio
import time
from collections.abc import Callable, Mapping

from streamperf.core.archive import ArchiveIndex
from streamperf.core.jobstore import decode_job
from streamperf.core.state import Job
from streamperf.errors import StreamperfError
from streamperf.kafka.connection import explaining_silence
from streamperf.kafka.placement import partition_of
from streamperf.model.codec import decode_record
from streamperf.model.records import JobPerf
from streamperf.query.feed import Feed, open_feed
from streamperf.query.job_runs import JobRuns, runs_of_job, runs_of_sealed
from streamperf.query.listing import JobFilter, position, unsealed_jobs
from streamperf.query.present import LatestCounters
from streamperf.query.rows import JobRow, row_of_record
from streamperf.query.view import ClusterView
from streamperf.settings import Settings
from streamperf.sink.reader import FolderReader, SealedJob
from streamperf.state.archive_reader import open_archive


class NoSuchJob(StreamperfError):
    """No job has this id or number."""


async def load_view(feed: Feed) -> ClusterView:
    view = ClusterView(feed.partitions)
    async for partition, records in feed.backlog():
        view.mirrors[partition].add(records)
    await asyncio.to_thread(view.settle)
    return view


async def staleness(settings: Settings) -> str:
    """What a reader of the workers' state must be told, if anything."""
    latest = LatestCounters()
    async with open_feed(settings, "counters") as feed:
        await latest.read_last(feed)
    freshness = latest.freshness()
    return "" if freshness.state == "live" else str(freshness)


async def list_jobs(settings: Settings, wanted: JobFilter) -> list[JobRow]:
    async with open_feed(settings, "state") as feed:
        view = await load_view(feed)
    rows = unsealed_jobs(view, wanted, time.time())
    if states := wanted.ended_states():
        ended = await _ended_jobs(settings, lambda row: row.state in states and wanted.admits(row))
        rows += [row for row in ended if row.job not in view.jobs]
    return sorted(rows, key=position)


async def find_job(settings: Settings, name: str) -> tuple[JobRuns, list[str]]:
    """The job with this id, else the latest with this scheduler's number, and the ids of the others with it."""
    async with open_feed(settings, "state") as feed:
        view = await load_view(feed)
    if course := await _job_by_id(settings, view, name):
        return course, []
    ended = await _ended_jobs(settings, lambda row: name in (row.job, row.job_number))
    rows = {row.job: row for row in ended} | {row.job: row for row in numbered(view, name)}
    if not rows:
        raise NoSuchJob(
            f"cluster {settings.cluster} has no job {name}. `streamperf jobs --search` finds jobs."
        )
    job_id, *others = sorted(rows, key=lambda job: (job != name, position(rows[job])))
    if course := await _job_by_id(settings, view, job_id):
        return course, others
    raise NoSuchJob(
        f"job {job_id} ended so long ago that Kafka no longer has its attempts. Give the sink's folder as --out."
    )


def find_sealed_job(books: FolderReader, name: str) -> tuple[JobRuns, list[str]]:
    """As `find_job`, in the sink's folder."""
    others: list[str] = []
    sealed: SealedJob | None = books.job(name)
    if sealed is None and name and (found := books.jobs(job_number=name).jobs):
        sealed, others = books.job(found[0].job, found[0].serial), [other.job for other in found[1:]]
    if sealed is None:
        raise NoSuchJob(f"{books.path} has no sealed job {name}. Without --out, open jobs are found too.")
    return runs_of_sealed(sealed), others


def numbered(view: ClusterView, number: str) -> list[JobRow]:
    rows = (job.row for job in view.jobs.values())
    return sorted((row for row in rows if row and number and row.job_number == number), key=position)


def open_job_runs(view: ClusterView, job_id: str, now: float) -> JobRuns | None:
    job = view.job(job_id)
    if job is None:
        return None
    known = view.jobs[job_id]
    return runs_of_job(job, view.listed(known, now) if known.row else None)


async def archived_job(
    settings: Settings, partition: int, index_entries: Mapping[bytes, bytes], job_id: str
) -> Job | None:
    index = await asyncio.to_thread(ArchiveIndex, index_entries)
    if not index.offsets(job_id):
        return None
    with explaining_silence(settings):
        async with open_archive(settings) as archive:
            found = await archive.fetch(partition, index, [job_id])
    return decode_job(found[job_id]) if found else None


async def _job_by_id(settings: Settings, view: ClusterView, job_id: str) -> JobRuns | None:
    if course := open_job_runs(view, job_id, time.time()):
        return course
    partition = partition_of(job_id, len(view.mirrors))
    job = await archived_job(settings, partition, view.archive_index(partition), job_id)
    return None if job is None else runs_of_job(job)


async def _ended_jobs(settings: Settings, keep: Callable[[JobRow], bool]) -> list[JobRow]:
    """The rows that stand in the table `job-perf`."""
    rows: dict[bytes, JobRow] = {}
    async with open_feed(settings, "job-perf") as feed:
        async for _, records in feed.backlog():
            for record in records:
                if record.value and keep(row := row_of_record(decode_record(record.value, JobPerf))):
                    rows[record.key] = row
                else:
                    rows.pop(record.key, None)
    return list(rows.values())
