"""The Standard Workload Format: a header of comments, then 18 numbers a job."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xxhash import xxh32_hexdigest

from streamperf.formats.reading import Problem, ReadOptions, Row, UnreadableFile
from streamperf.formats.tabular import data_lines, read_table, split_saved
from streamperf.formats.workload import (
    FIELDS,
    NAME_ATTRS,
    PIECES,
    UNKNOWN,
    Screen,
    events_of,
    job_id,
    parse_numbers,
)
from streamperf.model.events import Event, NodeStatus
from streamperf.model.limits import MAX_FUTURE_SECONDS

SWF_FIELDS = (*FIELDS[:16], "PrecedingJob", "ThinkTime")

_WIDTH = len(SWF_FIELDS)
_HEADER_LINE = re.compile(
    r"[\s\"]*;\s*(version|computer|installation|unixstarttime|maxnodes|maxprocs|preemption)\s*:(.*)",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_NUMERIC = re.compile(r"-?[0-9]{1,18}(\.[0-9]*)?")
# No trace starts 16 years after its own beginning, so a first submit time from here on is a date.
_ABSOLUTE_FROM = 500_000_000
_MAX_NODES = 50_000


def recognise(head: Sequence[str]) -> bool:
    return any(map(_HEADER_LINE.match, head)) or any(map(_is_row, data_lines(head)))


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    trace = _Trace(options)
    return read_table(lines, options, trace.read_row, trace.read_comment)


class _Trace:
    """What the header says, which every row needs. Files joined with `cat` each bring their own."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._header: dict[str, str] = {}
        # The header's lines since the last row.
        self._unsettled: dict[str, str] = {}
        self._machine = ""
        self._origin = 0
        self._width = _WIDTH
        self._screen = Screen(options)

    def read_comment(self, line: str) -> None:
        if match := _HEADER_LINE.match(line):
            self._unsettled.setdefault(match[1].lower(), match[2].strip(' \t,;|"'))
            self._screen.start_trace(self._unsettled.get("preemption", "").lower().startswith("double"))

    def read_row(self, line_number: int, line: str) -> list[Row]:
        cells = _split(line)
        numbers = _values(cells)
        if not self._screen.admits(line_number, numbers, cells):
            return []
        machine = self._start(numbers[1], len(cells)) if self._unsettled or not self._machine else []
        # Some traces add columns of their own. In any other, a further number means that fields have shifted.
        if len(cells) not in (_WIDTH, self._width) and _WHOLE.fullmatch(cells[_WIDTH]):
            raise ValueError(f"an SWF row has {_WIDTH} fields, and this one has {len(cells)}")
        numbers[1] += self._origin
        attrs: dict[str, Any] = {"source": self._machine}
        for column, key in NAME_ATTRS.items():
            if numbers[column] != UNKNOWN:
                attrs[key] = str(numbers[column])
        # Only what the pieces of a job have in common may name it.
        content = (self._origin, numbers[7:10], numbers[11:14]) if numbers[10] in PIECES else numbers
        job = job_id(self._machine, numbers[0], content)
        exact: dict[str, Any] = {}
        events = events_of(job, self._machine, numbers[:11], attrs, exact)
        row = self._screen.row(line_number, line, numbers, events, exact)
        return [Row(0, machine), row] if machine else [row]

    def _start(self, first_submit: float, width: int) -> list[Event]:
        """Settle what the header means, and return the events that describe the machine."""
        is_new = self._unsettled.keys() & self._header.keys()
        self._header = self._unsettled if is_new else self._header | self._unsettled
        start, latest = self._whole("unixstarttime"), time.time() + MAX_FUTURE_SECONDS
        if start > latest:
            raise UnreadableFile(f"its `; UnixStartTime:` {start} is in the future; it must be in seconds")
        if first_submit > latest:
            raise ValueError(f"SubmitTime {first_submit} is in the future; it must be in seconds")
        self._unsettled, self._width = {}, width
        if width > _WIDTH:
            self._options.note(f"rows have {width} fields; those after SWF's {_WIDTH} are ignored")
        self._origin = 0 if first_submit >= _ABSOLUTE_FROM else start
        if first_submit < _ABSOLUTE_FROM and "unixstarttime" not in self._header:
            self._options.note("no `; UnixStartTime:` dates this trace, so its times count from 1970-01-01")
        self._machine = self._options.source or self._machine_name()
        if self._options.source and "computer" in self._header:
            first = self._options.memory.setdefault("swf computer", self._machine_name())
            if first != self._machine_name():
                self._options.note(
                    f"{first} and {self._machine_name()} share one --source: their jobs stay apart, "
                    "and their nodes count as one machine's"
                )
        nodes = self._whole("maxnodes")
        cores = self._whole("maxprocs") or nodes
        if not cores:
            self._options.note("no `; MaxProcs:` gives the machine's size, so only busy cores are counted")
            return []
        nodes = nodes if 0 < nodes <= min(cores, _MAX_NODES) else 1
        since = min(start or first_submit, first_submit) if first_submit >= _ABSOLUTE_FROM else start
        return [
            NodeStatus(
                time=since,
                node=f"{self._machine}-{index + 1}",
                state="online",
                cores=cores // nodes + (index < cores % nodes),
            )
            for index in range(nodes)
        ]

    def _machine_name(self) -> str:
        computer, installation = self._header.get("computer", ""), self._header.get("installation", "")
        words = re.findall(r"\w+", computer.lower()[:40]) or ["unknown"]
        if installation:
            words.append(xxh32_hexdigest(" ".join(re.findall(r"\w+", installation.lower())).encode())[:4])
        return "-".join(words)

    def _whole(self, key: str) -> int:
        match = _WHOLE.match(self._header.get(key, ""))
        return max(0, int(match[0])) if match else 0


def _split(line: str) -> list[str]:
    cells = line.split()
    if len(cells) < _WIDTH or not cells[0].isdigit():
        cells = split_saved(line, _WIDTH)
    if len(cells) < _WIDTH:
        raise ValueError(f"an SWF row has {_WIDTH} fields, and this one has {len(cells)}")
    return cells


def _values(cells: list[str]) -> list[Any]:
    """Some sites leave the names of users, groups and queues in, where SWF has numbers."""
    try:
        return parse_numbers(cells[:_WIDTH], SWF_FIELDS)
    except ValueError:
        pairs = enumerate(zip(cells, SWF_FIELDS, strict=False))
        return [
            _number_or_name(cell) if column in NAME_ATTRS else parse_numbers([cell], [name])[0]
            for column, (cell, name) in pairs
        ]


def _number_or_name(cell: str) -> float | str:
    return parse_numbers([cell], [""])[0] if _NUMERIC.fullmatch(cell) else cell


def _is_row(line: str) -> bool:
    try:
        _values(_split(line))
    except ValueError:
        return False
    return True
