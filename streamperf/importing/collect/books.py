"""What the workers have open of one source. A collector keeps no state of its own, and starts from this."""

from dataclasses import dataclass, field

from streamperf.core.state import Work
from streamperf.importing.collect.jobs import NOTHING, OpenJob, Ran
from streamperf.importing.collect.missing import Running
from streamperf.importing.collect.scheduler import Node, Unit
from streamperf.model.collectors import node_name
from streamperf.model.events import WorkSuspend
from streamperf.query.feed import open_feed
from streamperf.settings import Settings
from streamperf.state.copy import JobChange, NodeChange, StateCopy


@dataclass
class Books:
    jobs: dict[str, OpenJob] = field(default_factory=dict)
    # By host. GPUs are not read.
    nodes: dict[str, Node] = field(default_factory=dict)


async def read_books(settings: Settings, source: str) -> Books:
    async with open_feed(settings, "state") as feed:
        copy = StateCopy(feed.partitions)
        async for partition, records in feed.backlog():
            copy.add(partition, records)
    return books_of(copy, source)


def books_of(copy: StateCopy, source: str) -> Books:
    books, prefix = Books(), node_name(source, "")
    for change in copy.take_changes():
        if isinstance(change, JobChange) and change.id.startswith(prefix):
            if job := _open_job(change):
                books.jobs[change.id] = job
        elif isinstance(change, NodeChange) and change.name.startswith(prefix) and (told := change.report):
            books.nodes[change.name.removeprefix(prefix)] = Node(told.state, told.cores, 0, told.reachable)
    return books


def _open_job(change: JobChange) -> OpenJob | None:
    waiting, running, ran = [], {}, {}
    for key, work in change.works.items():
        if work is None:
            continue
        if run := _running(work):
            running[Unit(*key)] = run
            continue
        if work.life.end is None and work.life.queued is not None:
            waiting.append(Unit(*key))
        if work.attempts and (last := work.attempts[-1]).number is not None and last.end is not None:
            ran[Unit(*key)] = Ran(last.number, last.end, last.requeue is not None)
    if change.head is None or not (waiting or running or ran):
        return None
    job = OpenJob(waiting, running or NOTHING, ran or NOTHING)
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
