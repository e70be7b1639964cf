"""The Grid Workloads Format: 29 tab-separated fields a job."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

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

_ABSENT = str(UNKNOWN)
_ATTRS = NAME_ATTRS | {16: "site", 27: "vo", 28: "project"}
_LATE_NUMBERS = (20, 21, 24, 25)


def recognise(head: Sequence[str]) -> bool:
    if any(line.startswith("#") and "grid workloads format" in line.lower() for line in head):
        return True
    rows = data_lines(head)
    return any(map(_is_row, rows)) or (bool(rows) and _is_workflow_dialect(rows[0]))


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    lines = iter(lines)
    first = next(lines, "")
    if _is_workflow_dialect(first):
        raise UnreadableFile(
            f"it has {first.count(',') + 1} comma-separated columns ({' '.join(first.split())[:120]}), "
            f"but GWF has {len(FIELDS)} tab-separated fields. This is a workflow trace that only shares "
            "the extension, and it has no wait times, statuses or users."
        )
    read_row = partial(_read_row, options.source or "", Screen(options))
    yield from read_table(itertools.chain([first], lines), options, read_row)


def _read_row(source: str, screen: Screen, line_number: int, line: str) -> list[Row]:
    cells = _split(line)
    numbers = parse_numbers(cells[:11], FIELDS)
    if not screen.admits(line_number, numbers, cells):
        return []
    attrs: dict[str, Any] = {key: cells[at] for at, key in _ATTRS.items() if cells[at] != _ABSENT}
    attrs["source"] = source or "gwf"
    exact: dict[str, Any] = {}
    if cells[17] != cells[16]:
        exact["LastRunSiteID"] = cells[17]
    if cells[18] != "UNITARY":
        exact["JobStructure"] = cells[18]
    for at in range(19, 27):
        if cells[at] != _ABSENT:
            name = FIELDS[at]
            exact[name] = parse_numbers([cells[at]], [name])[0] if at in _LATE_NUMBERS else cells[at]
    # Only what the pieces of a job have in common may name it.
    content = (numbers[7:10] if numbers[10] in PIECES else numbers, cells[11:17])
    client = cells[17] if cells[17] != _ABSENT else source or "unknown"
    job = job_id(source, numbers[0], content)
    return [screen.row(line_number, line, numbers, events_of(job, client, numbers, attrs, exact), exact)]


def _split(line: str) -> list[str]:
    cells = line.split("\t")
    if len(cells) == len(FIELDS) and all(cells) and " " not in line and '"' not in line:
        return cells
    cells = split_saved(line, len(FIELDS))
    # Runs of tabs may only align the columns.
    if len(cells) > len(FIELDS) and len(line.split()) == len(FIELDS):
        return line.split()
    if len(cells) != len(FIELDS):
        raise ValueError(f"a GWF row has {len(FIELDS)} fields, and this one has {len(cells)}")
    return cells


def _is_row(line: str) -> bool:
    try:
        parse_numbers(_split(line)[:11], FIELDS)
    except ValueError:
        return False
    return True


def _is_workflow_dialect(line: str) -> bool:
    titles = {title.strip().lower() for title in line.split(",")}
    return {"jobid", "submittime"} <= titles and "waittime" not in titles
