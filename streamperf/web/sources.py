"""What the server knows: Kafka's topics, which it follows, and the sink's folder, which it asks."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from streamperf.errors import StreamperfError
from streamperf.kafka.connection import BrokerUnreachable
from streamperf.kafka.placement import partition_of
from streamperf.model.codec import decode_record
from streamperf.query import lookup
from streamperf.query.feed import Feed, NoSuchCluster, keep_reading
from streamperf.query.job_runs import JobRuns, runs_of_job, runs_of_sealed
from streamperf.query.lookup import NoSuchJob
from streamperf.query.present import LatestCounters
from streamperf.query.view import ClusterView
from streamperf.settings import Settings
from streamperf.sink.progress import PROGRESS_VERSION, SinkProgress
from streamperf.sink.reader import FolderReader, NoSinkFolder

log = logging.getLogger(__name__)

T = TypeVar("T")

# Changes wait undecoded until somebody asks, but no more than this many of one partition.
MAX_UNSETTLED = 50_000
# The folder has the same job, to the second, so a slow broker is not waited for.
ARCHIVE_PATIENCE = 3.0
_SINK_RECORDS = 32


class Unavailable(StreamperfError):
    """The answer needs Kafka, which has not been read yet or cannot be."""


class Sources:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings = settings
        self.counters = LatestCounters()
        self.sinks: dict[str, SinkProgress] = {}
        # Whether the first try to read the workers' state is over, for better or worse.
        self.ready = False
        # Why open jobs, nodes and pools are not known, if they are not.
        self.view_problem = "the open jobs are still being read from Kafka"
        self._folder = folder
        self._view: ClusterView | None = None
        self._lock = asyncio.Lock()

    async def follow(self) -> None:
        await asyncio.gather(
            keep_reading(self.settings, "counters", self.counters.read, self.counters.fail),
            keep_reading(self.settings, "state", self._read_state, self._lose_state),
            keep_reading(self.settings, "sinks", self._read_sinks, self._lose_sinks),
        )

    async def ask_view(self, question: Callable[[ClusterView], T]) -> T:
        """Answered in a thread, so that the live values flow meanwhile. The view stands still for it."""
        async with self._lock:
            if (view := self._view) is None:
                raise Unavailable(self.view_problem)
            await asyncio.to_thread(view.settle)
            return await asyncio.to_thread(question, view)

    async def ask_books(self, question: Callable[[FolderReader], T]) -> T:
        def answer() -> T:
            with FolderReader(self._folder) as books:
                return question(books)

        return await asyncio.to_thread(answer)

    async def course(self, name: str, serial: int | None = None) -> JobRuns:
        """The job with this id, else the latest with this number. A serial picks among jobs that shared the id."""
        if serial is None or not await self._is_superseded(name, serial):
            if course := await self._course_by_id(name):
                return course
            if (job_id := await self._id_of(name)) and (course := await self._course_by_id(job_id)):
                return course
        elif course := await self._sealed_course(name, serial):
            return course
        unknown = f", among sealed jobs; {self.view_problem}" if self.view_problem else ""
        raise NoSuchJob(f"there is no job {name}{unknown}")

    async def _is_superseded(self, job_id: str, serial: int) -> bool:
        jobs = await self.ask_books(lambda books: books.jobs(job=job_id).jobs)
        return serial != max((job.serial for job in jobs), default=serial)

    async def _course_by_id(self, job_id: str) -> JobRuns | None:
        def look(view: ClusterView) -> tuple[JobRuns | None, int, dict[bytes, bytes]]:
            partition = partition_of(job_id, len(view.mirrors))
            return lookup.open_job_runs(view, job_id, time.time()), partition, view.archive_index(partition)

        with suppress(StreamperfError, TimeoutError):
            course, partition, index = await self.ask_view(look)
            if course is not None:
                return course
            fetching = lookup.archived_job(self.settings, partition, index, job_id)
            if job := await asyncio.wait_for(fetching, ARCHIVE_PATIENCE):
                return await asyncio.to_thread(runs_of_job, job)
        return await self._sealed_course(job_id, None)

    async def _sealed_course(self, job_id: str, serial: int | None) -> JobRuns | None:
        with suppress(NoSinkFolder):
            if sealed := await self.ask_books(lambda books: books.job(job_id, serial)):
                return await asyncio.to_thread(runs_of_sealed, sealed)
        return None

    async def _id_of(self, number: str) -> str | None:
        with suppress(Unavailable):
            if rows := await self.ask_view(lambda view: lookup.numbered(view, number)):
                return rows[0].job
        with suppress(NoSinkFolder):
            if jobs := await self.ask_books(lambda books: books.jobs(job_number=number, limit=1).jobs):
                return jobs[0].job
        return None

    async def _read_state(self, feed: Feed) -> None:
        view = await lookup.load_view(feed)
        log.info("following cluster %s at %s", self.settings.cluster, self.settings.broker)
        self._view, self.view_problem, self.ready = view, "", True
        async for partition, records in feed.news():
            async with self._lock:
                view.mirrors[partition].add(records)
                if len(view.mirrors[partition].changed) > MAX_UNSETTLED:
                    await asyncio.to_thread(view.settle)

    def _lose_state(self, error: StreamperfError) -> None:
        if str(error) != self.view_problem:
            log.warning("%s", error)
        self._view, self.view_problem, self.ready = None, str(error), True

    def _lose_sinks(self, error: StreamperfError) -> None:
        self.sinks.clear()
        if not isinstance(error, BrokerUnreachable | NoSuchCluster):
            log.warning("the sinks' health is not known: %s", error)

    async def _read_sinks(self, feed: Feed) -> None:
        for fetches in (feed.backlog(last=_SINK_RECORDS), feed.news()):
            async for _, records in fetches:
                for value in filter(None, (record.value for record in records)):
                    progress = decode_record(value, SinkProgress, PROGRESS_VERSION)
                    self.sinks[progress.id] = progress
