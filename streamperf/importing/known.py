"""What the books already hold, for an import to compare its rows with and for a retraction to count.

Events that the workers have not read yet count too, so the answer does not depend on how far they lag.
"""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import NamedTuple

from streamperf.core.fleet import read_timelines
from streamperf.core.jobstore import decode_job, read_jobs
from streamperf.core.restate import is_job_key
from streamperf.core.state import Job
from streamperf.importing.runs import named_source
from streamperf.kafka.placement import partition_of
from streamperf.model.events import Event, JobEvent, JobRetract, NodeRetract, NodeStatus
from streamperf.model.intake import decode_events
from streamperf.state.archive_reader import open_archive
from streamperf.state.books import Books, Snapshot

# Past this many jobs, reading the whole archive is quicker than looking each up.
_MAX_LOOKUPS = 2000


class KnownJob(NamedTuple):
    id: str
    # Its submit, checkouts and delivers at least, in any order and perhaps with repeats.
    events: list[JobEvent]

    @property
    def source(self) -> str | None:
        """The first release named it only at the start of the id."""
        prefix, colon, _ = self.id.partition(":")
        return named_source(self.events) or (prefix if colon else None)


async def known_jobs(books: Books, where: Callable[[str], bool]) -> AsyncIterator[KnownJob]:
    """Every job whose id passes `where`."""
    for partition in range(books.partitions):
        snapshot = await books.snapshot(partition)
        async for job in _with_backlog(books, snapshot, where, _scanned(snapshot, where)):
            yield job


async def find_jobs(books: Books, ids: Collection[str], unread: bool = True) -> AsyncIterator[KnownJob]:
    """Without `unread`, events that the workers have not read may be left out."""
    if len(ids) > _MAX_LOOKUPS:
        async for job in known_jobs(books, ids.__contains__):
            yield job
        return
    placed = defaultdict(set)
    for job_id in ids if books.partitions else ():
        placed[partition_of(job_id, books.partitions)].add(job_id)
    for partition, wanted in placed.items():
        snapshot = await books.snapshot(partition)
        stored = _looked_up(books, snapshot, wanted)
        async for job in _with_backlog(books, snapshot, wanted.__contains__ if unread else None, stored):
            yield job


async def known_nodes(books: Books) -> set[str]:
    nodes: set[str] = set()
    for partition in range(books.partitions):
        snapshot = await books.snapshot(partition)
        nodes.update(name for (kind, name), _ in read_timelines(snapshot.entries) if kind == "node")
        async for event in _backlog(books, snapshot, "nodes"):
            if isinstance(event, NodeStatus):
                nodes.add(event.node)
            elif isinstance(event, NodeRetract):
                nodes.discard(event.node)
    return nodes


async def _scanned(snapshot: Snapshot, where: Callable[[str], bool]) -> AsyncIterator[Job]:
    for job, _ in read_jobs(snapshot.entries):
        if where(job.id):
            yield job
    async for pack in snapshot.sealed():
        for key in filter(where, filter(is_job_key, pack)):
            yield decode_job(pack[key])


async def _looked_up(books: Books, snapshot: Snapshot, wanted: set[str]) -> AsyncIterator[Job]:
    opened = {job.id: job for job, _ in read_jobs(snapshot.entries) if job.id in wanted}
    for job in opened.values():
        yield job
    packs = {job_id: snapshot.index.offsets(job_id) for job_id in wanted - opened.keys()}
    if any(packs.values()):
        async with open_archive(books.settings) as archive:
            for archived in (await archive.read(snapshot.partition, packs)).values():
                yield decode_job(archived.job)


async def _with_backlog(
    books: Books, snapshot: Snapshot, where: Callable[[str], bool] | None, stored: AsyncIterator[Job]
) -> AsyncIterator[KnownJob]:
    unread: defaultdict[str, list[JobEvent]] = defaultdict(list)
    retracted = set()
    if where is not None:
        async for event in _backlog(books, snapshot, "events"):
            if isinstance(event, JobRetract):
                retracted.add(event.job)
                unread.pop(event.job, None)
            elif isinstance(event, JobEvent) and where(event.job):
                unread[event.job].append(event)
    async for job in stored:
        # One without events was retracted earlier.
        if job.events and job.id not in retracted:
            yield KnownJob(job.id, [*_facts(job), *unread.pop(job.id, ())])
    for job_id, events in unread.items():
        yield KnownJob(job_id, events)


async def _backlog(books: Books, snapshot: Snapshot, topic: str) -> AsyncIterator[Event]:
    start = snapshot.progress.offsets.get(topic, 0)
    async for records in books.read(topic, snapshot.partition, start):
        for record in records:
            for event in decode_events(record.value or b"", time.time())[0]:
                yield event


def _facts(job: Job) -> Iterator[JobEvent]:
    if job.submit is not None:
        yield job.submit
    for task in job.tasks.values():
        for work in task.works.values():
            for attempt in work.attempts:
                yield from (event for event in (attempt.checkout, attempt.deliver) if event is not None)
