"""Reading accounting lines, with the little that a record needs of those around it."""

import re
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from streamperf.formats.reading import FILLER, CheckedRow, Problem, ReadOptions, Row, UnreadableFile
from streamperf.formats.sge.events import Run
from streamperf.formats.sge.identity import DEFAULT_SOURCE
from streamperf.formats.sge.record import BadLine, Doubtful, Record, is_skipped, parse_line
from streamperf.model.events import Event
from streamperf.model.limits import MAX_NAME_BYTES

MAX_REMEMBERED = 250_000
_SHORT_SOURCE = 200
_MAX_QUEUES = 10_000
# The `reporting` file holds these beside its `acct` lines.
_KINDS = (
    "new_job|job_log|job_done|host|host_consumable|queue|queue_consumable|sharelog|online_usage"
    "|new_ar|ar_attr|ar_log|ar_acct"
)
_OTHER_REPORT = re.compile(rf'\d{{9,16}}:(?:{_KINDS}):|\{{\s*"time":\s*\d+,\s*"type":\s*"(?:{_KINDS})"')
_LISTING = re.compile(r"={62}\s+qname\s")
# An intermediate record has these for its own stretch of time only.
_INCREMENTS = ("cpu", "mem", "io", "iow")

_Unit = tuple[str, str, int]
_Kept = TypeVar("_Kept")


class _Stretches(NamedTuple):
    """The intermediate records of an attempt so far."""

    start: int
    end: int
    increments: tuple[float, ...]


def recognise(head: Sequence[str]) -> bool:
    lines = [line.strip() for line in head]
    if any(_is_record(line) or _OTHER_REPORT.match(line) for line in lines) or _is_listing(lines):
        return True
    # A cluster that has run nothing yet has only the header.
    return all(map(is_skipped, lines)) and any(line.startswith("# Version: ") for line in lines)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    log = Log(options)
    yield from log.read(lines)
    for number, line, _ in log.undated:
        yield Problem(number, "the record has no time, and the file has no other to date it by", line)


def _is_record(line: str) -> bool:
    try:
        return not is_skipped(line) and bool(parse_line(line))
    except BadLine as error:
        return isinstance(error, Doubtful)


def _is_listing(lines: Sequence[str]) -> bool:
    return bool(_LISTING.search("\n".join(lines)))


class Log:
    """One file, which may be read a few lines at a time."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._source = options.source or DEFAULT_SOURCE
        self._short_line = (
            MAX_NAME_BYTES if len(self._source) <= _SHORT_SOURCE and self._source.isascii() else 0
        )
        self._now = time.time()
        # The resources that the cluster counts for each slot, where that is known.
        self.per_slot: Container[str] | None = None
        # Some records have no time at all. The file is written as jobs end, so a neighbour's time is close.
        self._nearby = 0
        self.undated: list[tuple[int, str, Record]] = []
        self._queues: set[str] = set()
        self._dated_by_neighbour: dict[_Unit, Run] = options.memory.setdefault("sge undated", {})
        self._stretches: dict[_Unit, _Stretches] = options.memory.setdefault("sge stretches", {})

    def read(self, lines: Iterable[str]) -> Iterator[Row | Problem]:
        previous = ""
        for number, line in enumerate(lines, 1):
            if is_skipped(line):
                continue
            if _OTHER_REPORT.match(line):
                self._options.count(
                    "skipped, as only the `acct` lines of a reporting file are read", number, "line"
                )
                continue
            try:
                record = parse_line(line, self._queues)
            except BadLine as error:
                if not self._nearby and _is_listing((previous, line)):
                    raise UnreadableFile(
                        "it is what `qacct -j` prints, which leaves out fields and the zone of its times. "
                        "Give the accounting file itself: $SGE_ROOT/$SGE_CELL/common/accounting."
                    ) from None
                previous = line
                if line.strip(FILLER + ":="):
                    yield Problem(number, str(error), line)
                continue
            if len(self._queues) < _MAX_QUEUES:
                self._queues.add(record.qname)
            if not (moment := record.last_moment or self._nearby):
                self.undated.append((number, line, record))
                continue
            self._nearby = moment
            if self.undated:
                waiting, self.undated = self.undated, []
                yield from (self._row(*item, moment) for item in waiting)
            yield self._row(number, line, record, moment)

    def _row(self, number: int, line: str, record: Record, end: int) -> Row:
        """Checking a row costs half as much as reading it, and a short line can break only a few limits."""
        run = Run(record, self._source, end, self.per_slot or ())
        is_plain = len(line) <= self._short_line and line.isascii() and run.is_within_limits(self._now)
        unit = (run.job, run.task, record.task_number)
        is_plain = is_plain and unit not in self._stretches and unit not in self._dated_by_neighbour
        return (CheckedRow if is_plain else Row)(number, self._events(number, unit, run))

    def _events(self, number: int, unit: _Unit, run: Run) -> list[Event]:
        record = run.record
        if record.intermediate:
            self._options.count(
                "an intermediate record adds its usage to its job's last one. "
                "Do not import the accounting file too, or that job counts twice",
                number,
            )
            self._add_stretch(unit, record)
            return run.events_so_far()
        if self._stretches:
            self._join_stretches(unit, run)
        self._count_assumptions(number, run)
        events = run.events()
        if not record.last_moment:
            _remember(self._dated_by_neighbour, unit, run)
        elif record.submission_time > 0 and (earlier := self._dated_by_neighbour.pop(unit, None)):
            # The reschedule that left no times set the submission time of the next run.
            events.insert(0, earlier.deliver_at(record.submission_time))
        return events

    def _add_stretch(self, unit: _Unit, record: Record) -> None:
        start, increments = record.start_time, tuple(getattr(record, name) for name in _INCREMENTS)
        if before := self._stretches.get(unit):
            if before.start <= start < before.end:
                return
            if before.end == start:
                start, increments = before.start, tuple(map(float.__add__, before.increments, increments))
        _remember(self._stretches, unit, _Stretches(start, record.end_time, increments))

    def _join_stretches(self, unit: _Unit, run: Run) -> None:
        record = run.record
        if (before := self._stretches.pop(unit, None)) and before.end == record.start_time:
            sums = {
                name: round(getattr(record, name) + earlier, 6)
                for name, earlier in zip(_INCREMENTS, before.increments, strict=True)
            }
            run.record = replace(record, start_time=before.start, **sums)
            # Of two readings of the attempt, the one that saw more of it wins.
            run.version += 2 * max(0, before.end - before.start)

    def _count_assumptions(self, number: int, run: Run) -> None:
        record, requests, count = run.record, run.requests, self._options.count
        if not record.last_moment:
            count(
                "the record has no time, so it is dated by the job's next run or by the record before it",
                number,
            )
        if not run.started or run.in_parallel_job:
            return
        if record.start_time < record.submission_time:
            count("the start is before the submission, so the wait is unknown", number)
        if record.slots <= 0:
            count("the record has no slots, so the job holds no cores", number)
        if record.end_time and record.ru_wallclock > record.end_time - record.start_time + 60:
            count(
                "the wall time is longer than from start to end, as when a reporting file lacks "
                "the job's intermediate records. The CPU time of those is missing",
                number,
            )
        if requests.gpu_amount is None:
            count(f"the request for `{requests.gpu_name}` is no number, so the job holds no GPUs", number)
        elif requests.gpu_amount >= 1 and record.slots > 1 and self.per_slot is None:
            count("a parallel job's GPUs are taken to be for the whole job, not for each slot", number)


def _remember(kept: dict[_Unit, _Kept], unit: _Unit, value: _Kept) -> None:
    if len(kept) >= MAX_REMEMBERED:
        for oldest in list(kept)[: MAX_REMEMBERED // 2]:
            del kept[oldest]
    kept[unit] = value
