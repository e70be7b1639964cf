"""Grid Engine as the collector's frame sees it."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from streamperf.formats.reading import Problem, ReadOptions
from streamperf.formats.sge.events import Run
from streamperf.formats.sge.identity import DEFAULT_SOURCE
from streamperf.formats.sge.places import cluster_name, own_files
from streamperf.formats.sge.reader import Log
from streamperf.formats.sge.record import FINAL_CODES, NONE, Record
from streamperf.formats.versions import earliest
from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.gridengine import qhost
from streamperf.importing.collect.gridengine.accounting import AccountingFile, records_of
from streamperf.importing.collect.gridengine.qconf import Configuration, read_configuration
from streamperf.importing.collect.gridengine.queue import ENVIRONMENT, Queue, number_of
from streamperf.importing.collect.scheduler import RECORDED, Found, Listing, Node, SchedulerError, Unit
from streamperf.model.events import Event, WorkDeliver, WorkDone, WorkQueued

CONFIGURATION_SECONDS = 600.0
# How much of the accounting file a poll searches for earlier runs.
SEARCH_LINES = 200_000
# Debian's commands assume this, and set no variable.
_DEFAULT_ROOT = "/var/lib/gridengine"
# How far the clocks of hosts may differ, and how long after its end a job's record may reach the qmaster.
_SLACK_SECONDS = 30.0


def connect(commands: Commands, source: str | None) -> "GridEngine":
    return GridEngine(commands, source or DEFAULT_SOURCE)


class GridEngine:
    def __init__(self, commands: Commands, source: str) -> None:
        self.source = source
        self._commands = commands
        self._queue = Queue(commands, source)
        self._looked: dict[str, Sequence[Any]] | None = None
        self._files = [
            AccountingFile(path) for path in own_files(os.environ.get("SGE_ROOT") or _DEFAULT_ROOT)
        ]
        self.cluster = cluster_name(self._files[0].path.parent)
        self._options = ReadOptions(source, following=True)
        self._logs = [Log(self._options) for _ in self._files]
        self._read_at = 0.0
        self._search: Iterator[list[Event]] | None = None
        self._bad_lines, self._bad_line = 0, ""
        # Each host's GPUs, and what the last look suggested.
        self._gpus: dict[str, tuple[int, int]] | None = None
        self._configuration, self._configured_at = Configuration(), 0.0
        self._configure()
        self.patience = self._configuration.flush_time + _SLACK_SECONDS

    @property
    def notes(self) -> list[str]:
        notes = [*self._configuration.notes, *(note for file in self._files for note in file.damage)]
        if not any(file.is_in_use for file in self._files):
            notes.append(
                f"there is no {self._files[0].path} yet. If jobs have ended, this host does not share the qmaster's "
                "folder, and each job is charged only for as long as it was seen to run"
            )
        if self._bad_lines:
            notes.append(
                f"accounting lines that cannot be read are not billed: {self._bad_lines}, such as {self._bad_line}"
            )
        return notes

    def now(self) -> float:
        return time.time()

    def nodes(self) -> Mapping[str, Node]:
        hosts = list(qhost.parse_hosts(self._commands.run(qhost.ARGUMENTS, ENVIRONMENT)))
        free = {name: gpus for name, _, gpus in hosts if gpus is not None}
        if free:
            # qhost says only how many are free, so the queue is needed too, and of the same moment.
            self._looked = self._queue.look(self.now())
        held = self._queue.gpus_by_host() if free else {}
        before, self._gpus = self._gpus or {}, {}
        for name, left in free.items():
            seen = max(0, round(left + held.get(name, 0)))
            known, last_seen = before.get(name, (seen, seen))
            # A job that starts or ends between the two commands makes one count wrong.
            self._gpus[name] = (seen if seen == last_seen else known, seen)
        return {
            name: node._replace(gpus=self._gpus[name][0]) if name in free else node for name, node, _ in hosts
        }

    def weights(self) -> Mapping[str, float]:
        if self.now() - self._configured_at >= CONFIGURATION_SECONDS:
            self._configure()
        return self._configuration.weights

    def queue(self) -> Mapping[str, Sequence[Any]]:
        looked, self._looked = self._looked, None
        return self._queue.look(self.now()) if looked is None else looked

    def describe(self, job: str, rows: Sequence[Any]) -> Listing:
        return self._queue.describe(job)

    def records(self, start: float, end: float) -> Iterator[Sequence[Event]]:
        now = self.now()
        since = start - self._configuration.flush_time - _SLACK_SECONDS
        until = end if end < now - _SLACK_SECONDS else None
        folder = self._files[0].path.parent
        try:
            # A file that is absent may be one that is out of reach.
            os.listdir(folder)
            for file, log in zip(self._files, self._logs, strict=True):
                yield from self._events(log, file.lines(since, until))
            if self._search is None and (jobs := self._queue.set_back()) is not None:
                self._search = self._earlier_runs(jobs)
            yield from islice(self._search or (), 1)
        except OSError as error:
            self._search = None
            raise SchedulerError(
                f"cannot read the accounting in {folder} ({error.strerror}). "
                "Set SGE_ROOT and SGE_CELL, on a host that shares the qmaster's folder."
            ) from None
        self._options.tally.drain()
        self._read_at = now

    def look_up(self, missing: Mapping[str, Collection[Unit]]) -> Found:
        whole_until = self._read_at - self._configuration.flush_time - 1
        wanted = {(number_of(job), unit.rank) for job, units in missing.items() for unit in units}
        numbers = {number for number, _ in wanted}
        events: list[Event] = []
        last: dict[tuple[str, int], Record] = {}
        for record in (record for file in self._files for record in file.recent_records(numbers)):
            if (str(record.job_number), record.task_number) not in wanted:
                continue
            if record.pe_taskid == NONE:
                last[str(record.job_number), record.task_number] = record
            if record.last_moment:
                events += _outranking(self._run(record, record.last_moment).events())
        for job, units in missing.items():
            for unit in units:
                latest = last.get((number_of(job), unit.rank))
                events += self._under_another_id(job, unit, latest)
                if latest is not None and not latest.started:
                    events += self._without_usage(job, latest, whole_until)
        return Found(events, whole_until=whole_until)

    def _earlier_runs(self, jobs: Mapping[str, int]) -> Iterator[list[Event]]:
        """The records of jobs that were set back before the first look, a poll's share at a time.

        A backfill or an import may have ended such a job in the books, and only its record names the run to requeue.
        """
        submitted = {number_of(job): time for job, time in jobs.items()}
        since = min(submitted.values(), default=0) - _SLACK_SECONDS
        lines = (line for file in self._files if jobs for line in file.read_again(since))
        while some := list(islice(lines, SEARCH_LINES)):
            records = records_of(submitted, some)
            runs = (self._run(one, one.last_moment or submitted[str(one.job_number)]) for one in records)
            yield [event for run in runs if run.job in jobs for event in _outranking(run.events())]

    def _under_another_id(self, job: str, unit: Unit, record: Record | None) -> Iterator[WorkDeliver]:
        """A new name, or a reschedule in a new month, gives a job another id. Its run is charged there alone."""
        successor = self._queue.running_as(number_of(job), unit.rank)
        if successor is None and record is not None and record.started:
            successor = self._run(record, record.last_moment).job
        if successor not in (None, job):
            now = int(self.now())
            yield WorkDeliver(
                time=now,
                version=earliest(now),
                job=job,
                rank=unit.rank,
                attempt=0,
                exit_status=None,
                status="canceled",
                reason=f"goes on as {successor}",
            )

    def _without_usage(self, job: str, record: Record, whole_until: float) -> Iterator[WorkDeliver]:
        """A run that failed to start, or was rescheduled, has no times. Dated after its dispatch, it replaces that."""
        start, missed = self._queue.stopped.get((job, record.task_number), (0, 0.0))
        if start and missed <= whole_until and (run := self._run(record, start)).job == job:
            yield run.deliver_at(start + 0.5)

    def _run(self, record: Record, end: int) -> Run:
        return Run(record, self.source, end, self._queue.per_slot)

    def _events(self, log: Log, lines: Iterable[str]) -> Iterator[list[Event]]:
        for item in log.read(lines):
            if isinstance(item, Problem):
                self._bad_lines += 1
                self._bad_line = self._bad_line or f"{item.text[:80]!r} ({item.reason})"
            else:
                yield list(_outranking(item.events))

    def _configure(self) -> None:
        try:
            self._configuration = read_configuration(self._commands)
        except SchedulerError as error:
            if self._configured_at and self._configuration.per_slot is not None:
                raise
            # Only a cluster that answers is collected without its configuration.
            self._commands.run(["qhost", "-h", "global"])
            note = f"pools have no weights, and GPU requests count for the whole job, since {error}"
            self._configuration = Configuration(notes=(note,))
        self._configured_at = self.now()
        self._queue.per_slot = self._configuration.per_slot or ()
        for log in self._logs:
            log.per_slot = self._configuration.per_slot


def _outranking(events: Sequence[Event]) -> Iterator[Event]:
    """A record's events, made to prevail over what any collector may have concluded from the queue."""
    for event in events:
        yield replace(event, version=earliest(event.time)) if isinstance(event, WorkQueued) else event
        if not isinstance(event, WorkDeliver) or event.task != "0" or event.wallclock is None:
            continue
        if (event.usage or {}).get("failed", 0) in FINAL_CODES:
            version = 2 * RECORDED + event.attempt
            yield WorkDone(
                time=event.time, version=version, job=event.job, rank=event.rank, status=event.status
            )
