"""Finding one job: among the open ones, in Kafka's archive, and in the sink's folder."""

import asyncio
import time
from contextlib import suppress

from streamperf.errors import StreamperfError
from streamperf.query.cluster import LiveCluster
from streamperf.query.job_detail import JobDetail, detail_of_job, detail_of_sealed
from streamperf.query.listing import ended_in_kafka, position
from streamperf.query.sources import Sources, Unavailable
from streamperf.query.summaries import JobRow, row_of_record
from streamperf.sink.reader import NoSinkFolder
from streamperf.state.archive_reader import ArchivePlace, archived_job

# The folder has the same job, to the second, so with one a slow broker is not waited for.
ARCHIVE_PATIENCE = 3.0


class NoSuchJob(StreamperfError):
    """No job has this id or number."""


async def find_job(sources: Sources, name: str, serial: int | None = None) -> JobDetail:
    """The job with this id, else the latest with this number. A serial picks among jobs that shared the id."""
    if serial is not None and await _is_superseded(sources, name, serial):
        detail = await _sealed(sources, name, serial)
    elif (detail := await _by_id(sources, name)) is None and (rows := await _by_number(sources, name)):
        if detail := await _by_id(sources, rows[0].job):
            return detail._replace(others=rows[1:])
        raise NoSuchJob(
            f"job {rows[0].job} ended so long ago that Kafka no longer has its attempts. "
            "Give the sink's folder as --out."
        )
    if detail is None:
        unknown = f", among sealed jobs; {sources.kafka_problem}" if sources.kafka_problem else ""
        raise NoSuchJob(f"cluster {sources.settings.cluster} has no job {name}{unknown}")
    return detail


async def _is_superseded(sources: Sources, job_id: str, serial: int) -> bool:
    jobs = await sources.ask_folder(lambda folder: folder.jobs(job=job_id).jobs)
    return serial != max((job.serial for job in jobs), default=serial)


async def _by_id(sources: Sources, job_id: str) -> JobDetail | None:
    def look(cluster: LiveCluster) -> JobDetail | ArchivePlace:
        if (job := cluster.state.job(job_id)) is None:
            return cluster.state.archive_place(job_id)
        known = cluster.jobs[job_id]
        return detail_of_job(job, cluster.listed(known, time.time()) if known.row else None)

    with suppress(*((StreamperfError, TimeoutError) if sources.folder else ())):
        if isinstance(found := await sources.ask_cluster(look), JobDetail):
            return found
        fetching = archived_job(sources.settings, found)
        if job := await asyncio.wait_for(fetching, ARCHIVE_PATIENCE if sources.folder else None):
            return await asyncio.to_thread(detail_of_job, job)
    return await _sealed(sources, job_id, None)


async def _sealed(sources: Sources, job_id: str, serial: int | None) -> JobDetail | None:
    with suppress(NoSinkFolder):
        if sealed := await sources.ask_folder(lambda folder: folder.job(job_id, serial)):
            return await asyncio.to_thread(detail_of_sealed, sealed)
    return None


async def _by_number(sources: Sources, number: str) -> list[JobRow]:
    """The latest first."""
    rows: list[JobRow] = []
    if sources.folder is None:
        rows = await ended_in_kafka(sources.settings, lambda row: number in (row.job, row.job_number))
    with suppress(NoSinkFolder):
        rows += map(
            row_of_record, await sources.ask_folder(lambda folder: folder.jobs(job_number=number).jobs)
        )
    rows.sort(key=position, reverse=True)
    with suppress(Unavailable):
        rows += await sources.ask_cluster(
            lambda cluster: [
                job.row for job in cluster.jobs.values() if job.row and job.row.job_number == number
            ]
        )
    latest = {row.job: row for row in rows if number}
    return sorted(latest.values(), key=lambda row: (row.job != number, position(row)))
