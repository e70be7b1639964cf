"""Finding one job: among the open ones, in Kafka's archive, and in the sink's folder."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from streamperf.core.state import Job
from streamperf.errors import StreamperfError
from streamperf.query.cluster import LiveCluster
from streamperf.query.job_detail import JobDetail, Workunit, detail_of_job, detail_of_sealed
from streamperf.query.listing import JobFilter, ended_in_kafka
from streamperf.query.sources import Sources, Unavailable
from streamperf.query.summaries import JobRow, may_see, row_of_record
from streamperf.sink.reader import NoSinkFolder
from streamperf.state.archive_reader import ArchivePlace, archived_job

# The folder has the same job, to the second, so with one a slow broker is not waited for.
ARCHIVE_PATIENCE = 3.0
# Slurm's `14_3` and `25+1`, and Grid Engine's `14.3`, each with or without `SOURCE:` in front.
_NUMBERED = re.compile(
    r"(?:(?P<source>.+):)?(?P<number>[0-9]+)(?:[_.](?P<rank>[0-9]{1,18})|\+(?P<part>[0-9]+))?"
)
_CANDIDATES = 10


class NoSuchJob(StreamperfError):
    """No job has this id or number."""


async def find_job(
    sources: Sources, name: str, serial: int | None = None, *, viewer: str | None = None
) -> JobDetail:
    """The job with this id, else the latest that a scheduler calls so. A serial picks among jobs that shared the id.

    To a viewer, another's job does not exist.
    """
    if serial is not None and await _is_superseded(sources, name, serial):
        detail = await _sealed(sources, name, serial)
    else:
        detail = await job_by_id(sources, name)
    if detail is not None and may_see(viewer, detail.row.owner):
        if name.isdigit() and sources.folder is not None:
            rows = await _by_number(sources, name, viewer)
            return detail._replace(others=[row for row in rows if row.job != name])
        return detail
    for candidates, is_meant in _readings(sources, name, viewer):
        rows = await candidates()
        for row in rows[:_CANDIDATES]:
            if (detail := await _of_row(sources, row)) is None:
                raise NoSuchJob(
                    f"job {row.job} ended so long ago that Kafka no longer has its attempts. "
                    "Give the sink's folder as --out."
                )
            element = next(filter(is_meant, detail.workunits), None) if is_meant else None
            if (element or not is_meant) and may_see(viewer, detail.row.owner):
                return detail._replace(others=[other for other in rows if other is not row], element=element)
    unknown = f", among sealed jobs; {sources.kafka_problem}" if sources.kafka_problem else ""
    raise NoSuchJob(f"cluster {sources.settings.cluster} has no job {name}{unknown}")


def _readings(
    sources: Sources, name: str, viewer: str | None
) -> Iterator[tuple[Callable[[], Awaitable[list[JobRow]]], Callable[[Workunit], bool] | None]]:
    """What a scheduler's name for a job may mean: the jobs to try, and which of their workunits it is."""
    if (found := _NUMBERED.fullmatch(name)) is None:
        yield partial(_by_number, sources, name, viewer), None
        return
    source, number, rank, part = found.group("source", "number", "rank", "part")
    if name != number:
        yield partial(_by_number, sources, name, viewer), None
    numbered = partial(_by_number, sources, number, viewer, source)
    if rank is not None:
        yield numbered, lambda work: work.rank == int(rank)
    elif part is not None:
        yield numbered, lambda work: work.task == part
    else:
        yield numbered, None
        yield partial(numbered, raw=True), lambda work: number == work.raw_id


async def _of_row(sources: Sources, row: JobRow) -> JobDetail | None:
    if row.serial is not None and await _is_superseded(sources, row.job, row.serial):
        return await _sealed(sources, row.job, row.serial)
    return await job_by_id(sources, row.job)


async def _is_superseded(sources: Sources, job_id: str, serial: int) -> bool:
    jobs = await sources.ask_folder(lambda folder: folder.jobs(job=job_id).jobs)
    return serial != max((job.serial for job in jobs), default=serial)


async def job_by_id(sources: Sources, job_id: str) -> JobDetail | None:
    def look(cluster: LiveCluster) -> JobDetail | ArchivePlace | None:
        if (job := cluster.state.job(job_id)) is None or _only_in_folder(job):
            return cluster.state.archive_place(job_id)
        if not job.events:
            return None
        known = cluster.jobs[job_id]
        return detail_of_job(job, cluster.listed(known, time.time()) if known.row else None)

    with suppress(*((StreamperfError, TimeoutError) if sources.folder else ())):
        # A job without events was retracted, whatever the folder still has.
        if not isinstance(found := await sources.ask_cluster(look), ArchivePlace):
            return found
        fetching = archived_job(sources.settings, found)
        job = await asyncio.wait_for(fetching, ARCHIVE_PATIENCE if sources.folder else None)
        if job and not _only_in_folder(job):
            return await asyncio.to_thread(detail_of_job, job) if job.events else None
    return await _sealed(sources, job_id, None)


def _only_in_folder(job: Job) -> bool:
    return job.forgot_first and not job.events


async def _sealed(sources: Sources, job_id: str, serial: int | None) -> JobDetail | None:
    with suppress(NoSinkFolder):
        if sealed := await sources.ask_folder(lambda folder: folder.job(job_id, serial)):
            return await asyncio.to_thread(detail_of_sealed, sealed)
    return None


async def _by_number(
    sources: Sources, number: str, viewer: str | None, source: str | None = None, raw: bool = False
) -> list[JobRow]:
    """The latest first. A `raw` number is that of one element or part."""

    def open_rows(cluster: LiveCluster) -> list[JobRow]:
        jobs = cluster.jobs.values()
        named = (
            job
            for job in jobs
            if job.row and (job.has_raw_id(number) if raw else job.row.job_number == number)
        )
        return [cluster.listed(job, time.time()) for job in named]

    rows: list[JobRow] = []
    if sources.folder is None:
        rows = await ended_in_kafka(
            sources.settings,
            lambda row: not raw and number in (row.job, row.job_number),
            raw_id=number if raw else None,
        )
    with suppress(NoSinkFolder):
        key: dict[str, Any] = {"raw_id" if raw else "job_number": number}
        rows += map(
            row_of_record, await sources.ask_folder(lambda folder: folder.jobs(**key, owner=viewer).jobs)
        )
    with suppress(Unavailable):
        rows += await sources.ask_cluster(open_rows)
    latest = {(row.job, row.generation): row for row in rows if number}.values()
    seen = (row for row in latest if may_see(viewer, row.owner) and source in (None, row.source))
    return sorted(seen, key=lambda row: (row.job != number, JobFilter().position(row)))
