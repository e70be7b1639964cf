"""What the workers have open of one source. A collector keeps no state of its own, and starts from this."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from aiokafka import TopicPartition

from streamperf.core.state import Work
from streamperf.importing.collect.jobs import NOTHING, OpenJob, Ran
from streamperf.importing.collect.missing import Running
from streamperf.importing.collect.scheduler import ONLY_UNIT, Node, Unit
from streamperf.kafka.connection import open_consumer
from streamperf.kafka.records import read_partition
from streamperf.kafka.topics import ensure_topics
from streamperf.model.collectors import node_name
from streamperf.model.events import WorkSuspend
from streamperf.settings import Settings
from streamperf.state.copy import JobChange, NodeChange, StateCopy


@dataclass
class Books:
    jobs: dict[str, OpenJob] = field(default_factory=dict)
    # By host. GPUs are not read.
    nodes: dict[str, Node] = field(default_factory=dict)


async def read_books(settings: Settings, source: str, beat: Callable[[], None]) -> Books:
    """A partition at a time, so that the whole state is never in memory."""
    books, partitions = Books(), await ensure_topics(settings)
    async with open_consumer(settings, auto_offset_reset="earliest", fetch_max_wait_ms=20) as consumer:
        for number in range(partitions):
            copy, place = StateCopy(partitions), TopicPartition(settings.topic("state"), number)
            async for records in read_partition(consumer, place, 3 * settings.connect_timeout):
                copy.add(number, records)
                beat()
            await asyncio.to_thread(add_to_books, books, copy, source)
    return books


def add_to_books(books: Books, copy: StateCopy, source: str) -> None:
    prefix = node_name(source, "")
    for change in copy.take_changes():
        if isinstance(change, JobChange) and change.id.startswith(prefix):
            if job := _open_job(change):
                books.jobs[change.id] = job
        elif isinstance(change, NodeChange) and change.name.startswith(prefix) and (told := change.report):
            books.nodes[change.name.removeprefix(prefix)] = Node(told.state, told.cores, 0, told.reachable)


def _open_job(change: JobChange) -> OpenJob | None:
    waiting, running, ran = [], {}, {}
    for key, work in change.works.items():
        if work is None:
            continue
        unit = ONLY_UNIT if key == ONLY_UNIT else Unit(*key)
        if run := _running(work):
            running[unit] = run
            continue
        if work.life.end is None and work.life.queued is not None:
            waiting.append(unit)
        if work.attempts and (last := work.attempts[-1]).number is not None and last.end is not None:
            ran[unit] = Ran(last.number, last.end, last.requeue is not None)
    if change.head is None or not (waiting or running or ran):
        return None
    job = OpenJob(tuple(waiting), running or NOTHING, ran or NOTHING)
    if submit := change.head.submit:
        job.submitted, job.submit_version = submit.time, submit.version
    return job


def _running(work: Work) -> Running | None:
    last = work.attempts[-1] if work.attempts else None
    if last is None or last.end is not None or last.checkout is None:
        return None
    turn = last.pauses[-1] if last.pauses else None
    return Running(
        last.checkout.attempt, last.checkout.time, isinstance(turn, WorkSuspend), turn.time if turn else 0.0
    )
