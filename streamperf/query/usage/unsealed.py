"""The work that a sink's folder lacks because it is running or not sealed yet, or else a warning that it is missing."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from streamperf.core.state import Job
from streamperf.errors import StreamperfError
from streamperf.model.limits import MAX_ATTEMPT_SECONDS
from streamperf.model.records import AttemptRecord
from streamperf.query.job_detail import NEVER, record_until
from streamperf.query.reach import SINK_BEHIND
from streamperf.query.sources import Sources
from streamperf.settings import Settings
from streamperf.sink.reader import FolderReader
from streamperf.sink.running import LeftRunning, read_running, write_running
from streamperf.text import counted
from streamperf.units import moment


class Unsealed(Struct, kw_only=True):
    """`complete` is false if work is known to be missing or out of date."""

    # Running work counts up to this moment.
    time: float
    running: list[AttemptRecord] = []
    ended: list[AttemptRecord] = []
    # Whether these are all the attempts of their jobs, and replace what the folder has of those.
    whole_jobs: bool = False
    complete: bool = True
    warnings: list[str] = []

    @classmethod
    def nothing(cls) -> "Unsealed":
        return cls(time=time.time())

    def lacks(self, warning: str) -> None:
        self.complete = False
        self.warnings.append(warning)

    def count_running(self, records: Iterable[AttemptRecord]) -> None:
        """Up to `time`. One that would be longer than an attempt may be is misdated, and is charged nothing."""
        overlong = []
        for record in records:
            start = record.checkout or 0
            if is_overlong := self.time - start > MAX_ATTEMPT_SECONDS:
                overlong.append(record.job)
            self.running.append(_until(record, start if is_overlong else max(int(self.time), start)))
        if overlong:
            self.warnings.append(
                f"Nothing is charged for {counted(len(overlong), 'running attempt')} that began over five years "
                f"ago, as in job {overlong[0]!r}. Publish the right checkout or its end, or retract the job."
            )


async def unsealed_work(sources: Sources, start: float | None, until: float | None) -> Unsealed:
    """Ask this before reading the folder: whatever is not in the answer is then in the folder."""
    left = await sources.ask_folder(left_running)
    if left is not None:
        work = Unsealed.nothing()
        work.count_running(left)
        if any(until is None or (record.checkout or 0) < until for record in left):
            running = counted(len(left), "attempt")
            work.warnings.append(f"The input ended with {running} still running. Such work counts up to now.")
        return work
    try:
        return await _from_kafka(sources, start, until)
    except StreamperfError as error:
        problem = str(error)
    return await sources.ask_folder(lambda folder: _without_kafka(folder, problem))


def left_running(folder: FolderReader) -> list[AttemptRecord] | None:
    return read_running(folder.path, folder.state.origin)


def keep_running(out: Path, jobs: Iterable[Job]) -> None:
    """For `run`, once the sink has all that is sealed: leave the rest in the folder too."""
    with FolderReader(out) as folder:
        running = [record for record in _records(jobs) if record.end == NEVER]
        write_running(out, LeftRunning(origin=folder.state.origin, attempts=running))


async def started_jobs(settings: Settings) -> list[Job]:
    sources = Sources(settings, None)
    return await sources.answer_once(
        lambda: sources.ask_cluster(lambda cluster: list(cluster.started_jobs()))
    )


async def _from_kafka(sources: Sources, start: float | None, until: float | None) -> Unsealed:
    await sources.read_folders_cluster(open_jobs=True)
    records = await sources.ask_cluster(lambda cluster: list(_records(cluster.started_jobs())))
    # A job leaves the workers' state in the same transaction that puts it into the journal.
    mark = await sources.journal_mark()

    freshness, present = sources.counters.freshness(), sources.counters.record
    is_live = freshness.state == "live"
    work = Unsealed(time=time.time() if is_live or present is None else present.as_of, whole_jobs=True)
    work.count_running(record for record in records if record.end == NEVER)
    work.ended = [record for record in records if record.end != NEVER]
    if not is_live:
        warning = f"The workers have counted nothing after {moment(work.time)}. {freshness.message}"
        matters = work.running and (until is None or until > work.time)
        (work.lacks if matters or (present and present.scheduler.lag) else work.warnings.append)(warning)
    for collector in sources.collectors.rows(now := time.time()):
        if collector.state == "backfilling" or (
            collector.state != "live" and (until is None or until > now - collector.age)
        ):
            work.lacks(collector.message)
    for source, since in sources.collectors.beginnings().items():
        if start is not None and start < since:
            work.warnings.append(
                f"{source} is collected since {moment(since)}. What ended before that counts only if it was "
                "imported, or once the collector has had an earlier --since."
            )
    if not await sources.sink_reaches(mark):
        work.lacks(SINK_BEHIND)
    return work


def _without_kafka(folder: FolderReader, problem: str) -> Unsealed:
    """The counters' history knows of jobs that the books do not."""
    work = Unsealed.nothing()
    last = (folder.extent() or (0, 0))[1]
    value = next(folder.windows(last, last + 60, 60)).value
    ended = sum(value["jobs"][state] for state in ("finished", "failed", "canceled"))
    running, unsealed = value["work"]["running"], max(0, ended - folder.job_count())
    cannot = f"Running and unsealed work is NOT counted, because {problem.rstrip('.')}."
    if running or unsealed:
        missing = f"{counted(running, 'running workunit')} and {counted(unsealed, 'unsealed job')}"
        work.lacks(f"{cannot} The books last showed {missing}.")
    elif folder.state.origin is not None:
        work.warnings.append(f"{cannot} There was none when the books last changed, at {moment(last)}.")
    return work


def _records(jobs: Iterable[Job]) -> Iterator[AttemptRecord]:
    for job in jobs:
        for name, task in job.tasks.items():
            for rank, work in task.works.items():
                for attempt in work.attempts:
                    if attempt.checkout or attempt.end is not None:
                        yield record_until(job, name, rank, attempt, NEVER)


def _until(record: AttemptRecord, end: int) -> AttemptRecord:
    pauses = tuple((start, min(stop, end)) for start, stop in record.suspended if start < end)
    return replace(record, end=end, suspended=pauses)
