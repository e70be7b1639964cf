"""Giving up a source: forgetting its collectors, and closing what it left open."""

import asyncio
import time
from collections.abc import Iterator
from itertools import islice

from streamperf.errors import StreamperfError
from streamperf.importing.batches import BATCH_EVENTS, Batch
from streamperf.importing.collect import conclusions
from streamperf.importing.collect.books import Books, read_books
from streamperf.importing.publishing import batch_records
from streamperf.kafka.connection import explaining_silence, open_producer
from streamperf.kafka.records import Record, send_records
from streamperf.kafka.topics import ensure_topics
from streamperf.model.collectors import node_name
from streamperf.model.events import Event, NodeStatus
from streamperf.query.collectors import read_collectors
from streamperf.settings import Settings
from streamperf.text import counted
from streamperf.units import moment


async def forget_source(settings: Settings, source: str, retire: bool) -> str:
    """Stop expecting a collector for it. Returns what to tell the operator."""
    collectors = await read_collectors(settings)
    reports = {key: report for key, report in collectors.reports.items() if report.source == source}
    if not reports:
        known = ", ".join(sorted({report.source for report in collectors.reports.values()})) or "none"
        raise StreamperfError(f"no collector has reported for {source}. The sources are: {known}.")
    if retire and any(row.source == source and row.state != "stale" for row in collectors.rows(time.time())):
        raise StreamperfError(
            f"{source} is still collected. Stop that, and wait until `status` calls it stale."
        )
    last_seen = max(report.polled or report.through for report in reports.values())
    books = await read_books(settings, source, lambda: None)
    events = _closing(books, source, last_seen) if retire else iter(())
    partitions = await ensure_topics(settings)
    with explaining_silence(settings):
        async with open_producer(settings) as producer, asyncio.timeout(settings.stall_timeout):
            while some := list(islice(events, BATCH_EVENTS)):
                await send_records(producer, settings, batch_records(Batch(some), settings, partitions))
            # Last, so that it can be tried again.
            await send_records(producer, settings, [Record("collectors", 0, None, key) for key in reports])
    jobs = sum(bool(job.waiting or job.running) for job in books.jobs.values())
    nodes = sum(node.state != "removed" for node in books.nodes.values())
    left = f"{counted(jobs, 'open job')} and {counted(nodes, 'node')}"
    if retire:
        return f"Retired {source}, and closed its {left} as of {moment(last_seen)}."
    return f"Forgot {source}." + f" Its {left} go on counting until it is collected again." * bool(
        jobs or nodes
    )


def _closing(books: Books, source: str, last_seen: float) -> Iterator[Event]:
    for name, job in books.jobs.items():
        for unit in job.waiting:
            yield conclusions.canceled(name, unit, last_seen)
        for unit, run in job.running.items():
            yield conclusions.vanished(name, unit, run.attempt, max(last_seen, run.start))
    for host, node in books.nodes.items():
        if node.state != "removed":
            # A poll in which another command failed may have told of it later.
            for when in last_seen + 1, time.time():
                yield NodeStatus(time=when, node=node_name(source, host), state="removed", cores=0)
