"""A sink's folder, and the read model beside it, made from events without Kafka."""

import asyncio
import time
from contextlib import closing

from streamperf.local.in_process import InProcessCluster
from streamperf.model.intake import parse_event
from streamperf.query.sources import Sources
from streamperf.query.usage.unsealed import keep_running
from streamperf.settings import Settings
from streamperf.sink.folder import Folder


def write_books(out, *stages):
    """As `run` does. All that has ended is sealed after each stage of events."""
    now = time.time()
    with Folder(out) as folder, closing(InProcessCluster(Settings(partitions=2), now)) as cluster:
        for events in stages:
            cluster.apply(parse_event(event, now) for event in events)
            folder.commit([checkpoint.journal for checkpoint in cluster.end_input(now)], {})
        keep_running(out, cluster.open_jobs())
    return out


def ask(out, question, *arguments, **options):
    """`question(sources, ...)`, of the folder alone."""
    return asyncio.run(question(Sources(Settings(), out), *arguments, **options))
