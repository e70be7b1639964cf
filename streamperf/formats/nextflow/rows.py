"""The columns of a trace, and the times of one of its rows."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from streamperf.formats import units
from streamperf.formats.columns import Cells, Schema
from streamperf.formats.localtime import WallClock, moment
from streamperf.model.events import Status

OUTCOMES: dict[str, Status] = {"COMPLETED": "finished", "FAILED": "failed", "ABORTED": "canceled"}
# What Nextflow writes for an exit status that it never learned.
NO_EXIT = 2**31 - 1
# A trace does not tell of the run's end, so the user may append this line.
END_LINE = re.compile(r'"?# ?exit (\d{1,3}) at (\d{9,10})[\s",;|]*$', re.ASCII | re.IGNORECASE)

_STATUSES = (*OUTCOMES, "CACHED", "NEW", "SUBMITTED", "RUNNING")


def _status(text: str) -> str:
    if text.upper() not in _STATUSES:
        raise ValueError("a status such as COMPLETED")
    return text.upper()


def _signed_duration(text: str) -> float:
    """`duration` runs from one machine's clock to another's."""
    return -units.spelled_duration(text[1:]) if text[0] == "-" else units.spelled_duration(text)


def _agrees(fields: Mapping[str, str]) -> bool:
    """A tagged task's name is its process and its tag."""
    name, tag = fields.get("name"), fields.get("tag", "-")
    if name is None:
        return True
    return name.startswith(fields.get("process", "")) and (tag == "-" or name.endswith(f" ({tag})"))


SCHEMA = Schema(
    parsers={
        **dict.fromkeys(("taskid", "attempt", "cpus", "volctxt", "invctxt"), units.count),
        **dict.fromkeys(("hash", "nativeid", "process", "name", "hostname", "queue", "erroraction"), str),
        **dict.fromkeys(("submit", "start", "complete"), moment),
        **dict.fromkeys(("realtime", "time"), units.spelled_duration),
        **dict.fromkeys(
            ("memory", "peakrss", "peakvmem", "rchar", "wchar", "readbytes", "writebytes"), units.size
        ),
        "duration": _signed_duration,
        "status": _status,
        "exit": units.whole,
        "%cpu": lambda text: units.decimal(text.removesuffix("%").rstrip()),
    },
    free_text=frozenset({"name", "tag", "script", "env", "workdir", "module", "cpumodel"}),
    keys=frozenset({"taskid", "hash", "nativeid", "realtime", "process"}),
    filled=frozenset({"taskid", "hash", "status", "submit"}),
    separators="\t,;|",
    absent=frozenset({"", "-"}),
    absent_name=frozenset({"", "-"}),
    agrees=_agrees,
    remark=END_LINE,
)


class Execution(NamedTuple):
    """One row."""

    line: int
    cells: Cells
    task: str
    # None while it has not ended.
    status: Status | None
    submit: float | None
    start: float | None
    # None where the row does not say, as for work that was cut short by the run's end.
    end: float | None

    @property
    def queued(self) -> float:
        """0 if the row has no time."""
        return self.submit or self.start or self.end or 0.0

    @property
    def last_seen(self) -> float:
        return self.end or self.start or self.submit or 0.0

    @property
    def label(self) -> str:
        label: str = self.cells.get("hash") or self.cells.get("name") or self.task
        return label


def execution_of(line: int, cells: Cells, clock: WallClock) -> Execution:
    task = cells.get("process") or cells.get("name", "").partition(" (")[0]
    if task in SCHEMA.absent:
        raise ValueError("the row names no process")
    status = OUTCOMES.get(cells.get("status") or ("FAILED" if cells.get("exit") else "COMPLETED"))
    row = Execution(line, cells, task, status, *_times(cells, clock))
    if not row.queued and status == "finished":
        raise ValueError("the row has no time")
    return row


def _times(cells: Cells, clock: WallClock) -> tuple[float | None, float | None, float | None]:
    submits, starts, ends = map(clock.readings, map(cells.get, ("submit", "start", "complete")))
    duration, realtime = cells.get("duration"), cells.get("realtime")
    submit = submits[0] if submits else None
    if len(submits) > 1 and ends and duration is not None:
        submit = min(submits, key=lambda time: min(abs(end - time - duration) for end in ends))
    start = _nearest(starts, submit)
    end = _nearest(ends, submit + duration if submit and duration is not None else start or submit)
    if end is None and submit is not None and duration is not None:
        end = submit + duration
    elif end is None and realtime is not None and (begin := start or submit):
        end = begin + realtime
    if submit is None and ends and end is not None and duration is not None:
        submit = round(end - duration, 3)
    if start is None and end is not None and realtime is not None:
        # Rounded durations must not put the start before the submit. Skewed clocks may.
        start = max(end - realtime, submit if submit and submit <= end else 0)
    elif start is None and (
        cells.get("status", "COMPLETED") == "COMPLETED" or cells.get("exit", NO_EXIT) != NO_EXIT
    ):
        start = submit
    return submit, start and units.rounded(start, 3), end and units.rounded(end, 3)


def _nearest(readings: tuple[float, ...], expected: float | None) -> float | None:
    """In an hour that repeats, the first reading unless it is well before the expected time."""
    if not readings:
        return None
    return readings[0] if readings[0] > (expected or 0) - 1800 else readings[-1]
