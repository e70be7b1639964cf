"""Finding what a retraction would take out of the books, and publishing it."""

import asyncio
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice

from aiokafka.errors import KafkaError

from streamperf.errors import StreamperfError
from streamperf.importing.batches import BATCH_EVENTS, Batch
from streamperf.importing.bookmarks import Bookmark, bookmark_key
from streamperf.importing.comparing import Comparison
from streamperf.importing.importer import Importer
from streamperf.importing.known import KnownJob, find_jobs, known_jobs, known_nodes
from streamperf.importing.publishing import batch_records
from streamperf.importing.totals import Totals
from streamperf.kafka.connection import open_producer
from streamperf.kafka.records import Record, read_table, send_records
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import decode_record
from streamperf.model.collectors import node_name
from streamperf.model.events import Event, JobEvent, JobRetract, NodeRetract, NodeStatus
from streamperf.settings import Settings
from streamperf.state.books import open_books
from streamperf.text import counted

# The id of a job from SWF or GWF, which does not show its source.
_TRACE_JOB = re.compile(r"-?[\d.]+-[0-9a-f]{12}")
_LISTED = 5


@dataclass
class Retraction:
    totals: Totals = field(default_factory=Totals)
    # Of followed files. One that stayed would keep its file from being read again.
    bookmarks: list[bytes] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, job: KnownJob) -> None:
        self.totals.jobs.add(job.id)
        self.totals.add(job.events)


async def of_files(settings: Settings, importer: Importer) -> Retraction:
    """The jobs and nodes that the files give, with all that the books hold of them from anywhere."""
    jobs: set[str] = set()
    nodes: set[str] = set()
    batches = importer.batches(recall=Comparison(settings, importer.warn).recall)
    with closing(importer):
        while batch := await asyncio.to_thread(next, batches, None):
            jobs.update(event.job for event in batch.events if isinstance(event, JobEvent))
            nodes.update(event.node for event in batch.events if isinstance(event, NodeStatus))
    retraction = Retraction()
    async with open_books(settings) as books:
        async for job in find_jobs(books, jobs):
            retraction.add(job)
        retraction.totals.nodes = nodes and nodes & await known_nodes(books)
    if unknown := len(jobs - retraction.totals.jobs):
        retraction.notes.append(
            f"The books lack {counted(unknown, 'job')} that the files give. "
            "A job is found only under the --source and --timezone that it was imported with."
        )
    followed = chain(importer.paths, map(os.path.dirname, map(os.path.abspath, importer.paths)))
    keys = {bookmark_key(path, importer.options.source) for path in followed}
    if retraction.totals.jobs:
        retraction.bookmarks = [key for key in await read_table(settings, "imports") if key in keys]
    return retraction


async def of_jobs(settings: Settings, names: Iterable[str], source: str | None) -> Retraction:
    """Each name is a job's id, or a scheduler's number that only one job has."""
    retraction = Retraction()
    async with open_books(settings) as books:
        for name in names:
            found = [job async for job in find_jobs(books, {name})]
            if not found and name.isdecimal():
                found = [job async for job in known_jobs(books, partial(_has_number, name))]
            found = [job for job in found if source in (None, job.source)]
            if not found:
                raise StreamperfError(f"the books hold no job {name}{f' from {source}' if source else ''}")
            if len(ids := sorted({job.id for job in found})) > 1:
                raise StreamperfError(
                    f"{len(ids)} jobs have the number {name}. Give one's id: {', '.join(ids[:_LISTED])}"
                )
            for job in found:
                retraction.add(job)
    return retraction


async def of_source(settings: Settings, source: str) -> Retraction:
    retraction = Retraction()
    others: set[str] = set()
    unnamed = 0
    async with open_books(settings) as books:
        async for job in known_jobs(books, bool):
            if (its := job.source) == source:
                retraction.add(job)
            elif its is not None:
                others.add(its)
            elif _TRACE_JOB.fullmatch(job.id):
                unnamed += 1
        # A collector's nodes are named after the source, and an SWF header's are numbered after it.
        names = re.escape(node_name(source, "")) + "[^:]+"
        if any(map(_TRACE_JOB.fullmatch, retraction.totals.jobs)):
            names += rf"|{re.escape(source)}-\d+"
        retraction.totals.nodes = {node for node in await known_nodes(books) if re.fullmatch(names, node)}
    if unnamed:
        retraction.notes.append(
            f"Left alone: {counted(unnamed, 'job')} from SWF or GWF that the first release imported with no "
            "source's name. Give their files to retract those."
        )
    if not retraction.totals.jobs:
        if others:
            retraction.notes.append(f"Sources in the books: {', '.join(sorted(others)[: 4 * _LISTED])}")
        return retraction
    for key, value in (await read_table(settings, "imports")).items():
        # A file that was followed without --source has its format's default, or names its own.
        unsourced = key.startswith(b":/") and decode_record(value, Bookmark).source in ("", source)
        if unsourced or key.startswith(bookmark_key("/", source)):
            retraction.bookmarks.append(key)
    return retraction


async def publish_retraction(settings: Settings, retraction: Retraction) -> None:
    partitions = await ensure_topics(settings)
    events = _events(retraction.totals)
    try:
        async with open_producer(settings) as producer:
            # First, because once the jobs are gone a second try would find nothing to do.
            async with asyncio.timeout(settings.stall_timeout):
                tombstones = (Record("imports", 0, None, key) for key in retraction.bookmarks)
                await send_records(producer, settings, tombstones)
            while some := list(islice(events, BATCH_EVENTS)):
                async with asyncio.timeout(settings.stall_timeout):
                    await send_records(producer, settings, batch_records(Batch(some), settings, partitions))
    except (KafkaError, TimeoutError) as error:
        reason = str(error) or f"no answer for {settings.stall_timeout:g} s"
        raise StreamperfError(
            f"Kafka at {settings.broker} stopped taking events ({reason}). "
            "Run the same retraction again once it is back, before any import."
        ) from None


def _has_number(number: str, job_id: str) -> bool:
    return number in job_id and bool(re.fullmatch(rf"(.*:)?{number}[:-]\w+", job_id))


def _events(totals: Totals) -> Iterator[Event]:
    now = time.time()
    yield from (NodeRetract(time=now, node=node) for node in totals.nodes)
    yield from (JobRetract(time=now, job=job) for job in totals.jobs)
