"""Reading a log line by line, with the little that later lines need of earlier ones."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from streamperf.formats.localtime import WallClock
from streamperf.formats.pbs.entry import Entry, JobId, parse_entry, parse_fields, parse_job_id
from streamperf.formats.pbs.events import Line
from streamperf.formats.pbs.stamps import Stamps
from streamperf.formats.ranges import TooManyIndices
from streamperf.formats.reading import FILLER, Problem, ReadOptions, Row
from streamperf.model.events import Event, WorkCheckout, WorkResume, WorkSuspend

MAX_RUNNING = 250_000
# How many lines of a finished file may wait for one that shows the zone.
_MAX_LOOKAHEAD = 100_000
_WITH_FIELDS = frozenset("QSRE")
_ABOUT_JOBS = _WITH_FIELDS | frozenset("DAMzr")
_SKIPPED = {
    **dict.fromkeys(
        "uces", "a change of a running job's nodes is skipped; it is billed as its `E` line says"
    ),
    **dict.fromkeys("CT", "a checkpoint or a restart is skipped; the job is billed as its `E` line says"),
}


@dataclass
class _Memory:
    """What one file hands on to the next."""

    stamps: Stamps = field(default_factory=Stamps)
    # When each running job started.
    running: OrderedDict[JobId, int] = field(default_factory=OrderedDict)
    deleted: set[JobId] = field(default_factory=set)
    told_of_running: bool = False


def recognise(head: Sequence[str]) -> bool:
    return any(_entry(line) for line in head)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    log = _Log(options)
    rest = iter(lines)
    for number, text in enumerate(chain([] if options.following else log.look_for_zone(rest), rest), 1):
        if text.strip(FILLER) and text[0] != "#":
            try:
                if (events := log.events(number, parse_entry(text))) is not None:
                    yield Row(number, events)
            except ValueError as error:
                yield Problem(number, str(error), text, isinstance(error, TooManyIndices))
    for events in log.postponed.values():
        yield Row(0, events)
    log.tell_of_running()


def _entry(text: str) -> Entry | None:
    try:
        return parse_entry(text)
    except ValueError:
        return None


class _Log:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._source = options.source or "pbs"
        self._memory: _Memory = options.memory.setdefault("pbs", _Memory())
        self._clock = WallClock(options)
        self._last_queued, self._turn = ("", 0), 0
        # Deletions of running jobs. Ahead of the `E` line, each would make its attempt look lost.
        self.postponed: dict[JobId, list[Event]] = {}

    def look_for_zone(self, lines: Iterator[str]) -> list[str]:
        """Read until a line shows the server's zone, and return what was read."""
        seen, stamps = [], Stamps()
        for text in lines:
            seen.append(text)
            if (entry := _entry(text)) and entry.type in "QSE":
                moment = parse_fields(entry.message).get(
                    {"Q": "qtime", "S": "start", "E": "end"}[entry.type], ""
                )
                if len(moment) < 19 and moment.isdecimal():
                    stamps.learn(entry.stamp, int(moment))
            if stamps.offset is not None:
                self._memory.stamps = stamps
            if stamps.offset is not None or len(seen) >= _MAX_LOOKAHEAD:
                break
        return seen

    def tell_of_running(self) -> None:
        """Once, since nearly every day's file ends so."""
        running = sum(job.element != "" and job not in self.postponed for job in self._memory.running)
        if running and not (self._options.following or self._memory.told_of_running):
            self._memory.told_of_running = True
            what = "running at the file's end. Such a run is charged up to the present until its `E` line is imported"
            self._options.count(what, noun="job", amount=running)

    def events(self, number: int, entry: Entry) -> list[Event] | None:
        """None for a line that is skipped."""
        kind = entry.type
        if kind not in _ABOUT_JOBS:
            what = _SKIPPED.get(kind, "skipped, as it is about licences, reservations or a job's settings")
            self._options.count(what, number, "line")
            return None
        job = parse_job_id(entry.id)
        line = Line(entry, job, parse_fields(entry.message) if kind in _WITH_FIELDS else {}, self._source)
        if kind == "Q":
            return self._queued(line)
        if kind in "SE" or (kind == "R" and line.start and line.end):
            return self._ran(number, job, line)
        if kind in "DAM":
            return self._removed(job, line)
        return self._interrupted(number, job, line)

    def _queued(self, line: Line) -> list[Event]:
        entry = line.entry
        self._turn = self._turn + 1 if self._last_queued == (entry.id, entry.stamp) else 0
        self._last_queued = (entry.id, entry.stamp)
        if line.entered and not line.index:
            self._memory.stamps.learn(entry.stamp, line.entered)
        return line.queued(line.submitted or self._moment(entry), self._turn)

    def _ran(self, number: int, job: JobId, line: Line) -> list[Event]:
        memory, kind = self._memory, line.entry.type
        if not (line.start if kind == "S" else line.end):
            raise ValueError(f"the line has no `{'start' if kind == 'S' else 'end'}`; it may be cut short")
        events = line.ran(deleted=job in memory.deleted)
        # Torque's `end` is the start plus the wall time, so only the first line of a file learns from it.
        if kind == "S" or memory.stamps.offset is None:
            memory.stamps.learn(line.entry.stamp, line.start if kind == "S" else line.end)
        if kind == "S":
            memory.running[job] = line.start
            if len(memory.running) > MAX_RUNNING:
                memory.deleted.discard(memory.running.popitem(last=False)[0])
            return events
        memory.running.pop(job, None)
        memory.deleted.discard(job)
        if line.start and job.element != "":
            self._count_assumptions(number, line, events)
        return self.postponed.pop(job, []) + events

    def _count_assumptions(self, number: int, line: Line, events: list[Event]) -> None:
        count = self._options.count
        if line.start < line.submitted:
            count("the start is before the submission, so the wait is unknown", number)
        if any(type(event) is WorkCheckout and event.cores is None for event in events):
            count("no field gives the job's cores, so it holds none", number)
        if "resources_used.walltime" not in line.fields and line.entry.type == "E":
            count("there is no `resources_used.walltime`, so the job is billed from `start` to `end`", number)

    def _removed(self, job: JobId, line: Line) -> list[Event]:
        entry = line.entry
        aborted = entry.type == "A" and "delet" not in entry.message.lower()
        events = line.removed(self._moment(entry), "failed" if aborted else "canceled")
        if job not in self._memory.running:
            return events
        if not aborted:
            self._memory.deleted.add(job)
        # Torque repeats the line for as long as a dead node keeps the job.
        self.postponed.setdefault(job, events)
        return []

    def _interrupted(self, number: int, job: JobId, line: Line) -> list[Event] | None:
        """A suspension, a resumption or Torque's rerun, none of which says what run it is about."""
        kind = line.entry.type
        if (start := self._memory.running.get(job)) is None or job.element == "":
            what = "skipped: it suspends, resumes or reruns a job whose `S` line was not read before it"
            self._options.count(what, number, "line")
            return None
        time = self._moment(line.entry)
        if kind == "R":
            del self._memory.running[job]
            self._options.count("Torque logs no usage for a run that is rerun, so it counts as lost", number)
            return [line.requeue(time, start)]
        change = WorkSuspend if kind == "z" else WorkResume
        return [change(time=time, job=line.job, rank=line.rank, attempt=start)]

    def _moment(self, entry: Entry) -> int:
        return self._memory.stamps.moment(entry.stamp, self._clock, self._options)
