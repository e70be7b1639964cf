"""A query over some files, as lines of output."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from streamperf.errors import StreamperfError
from streamperf.formats.sge.record import FIELDS, Record
from streamperf.qacct.arguments import BadArguments
from streamperf.qacct.listing import listing
from streamperf.qacct.lookup import find_job
from streamperf.qacct.query import Query
from streamperf.qacct.structured import csv_lines, json_lines
from streamperf.qacct.summary import Summary
from streamperf.qacct.table import table, usage_table

Style = Literal["table", "extended", "json", "csv"]
Warn = Callable[[str], None]

_STRUCTURED = {"json": json_lines, "csv": csv_lines}


def usage_report(path: Path, by: str = "owner") -> str:
    """A table of wall time, CPU time, jobs, core-hours and CPU efficiency, by one of `query.KEYS`."""
    query = Query(group_by={by})
    scan = _Scan([path], query, True, lambda message: None)
    return "".join(line + "\n" for line in usage_table(scan.summaries(), query))


def report(paths: Sequence[Path], query: Query, style: Style, warn: Warn) -> Iterator[str]:
    """What qacct prints, without the line endings."""
    structured = _STRUCTURED.get(style)
    if query.names_job:
        records = _named_job(paths, query, warn)
        yield from structured(records, FIELDS) if structured else map(listing, records)
        return
    if query.tasks is not None and not query.list_all:
        raise _tasks_without_job()
    scan = _Scan(paths, query, style != "table", warn)
    if query.list_all:
        yield from structured(scan.records(), FIELDS) if structured else map(listing, scan.records())
        if query.tasks is not None:
            raise _tasks_without_job()
    if not structured:
        yield from table(scan.summaries(), query, style == "extended")
    elif not query.list_all:
        yield from structured(scan.summaries(), Summary.__struct_fields__)


class _Scan:
    """One pass over the files, which adds up the selected records and can hand them out on the way."""

    def __init__(self, paths: Sequence[Path], query: Query, extras: bool, warn: Warn) -> None:
        # Polars takes longer to import than a job takes to find by its number.
        from streamperf.qacct.frames import read_blocks
        from streamperf.qacct.totals import Totals

        self._totals = Totals(query, extras)
        self._blocks = read_blocks(paths, self._totals.fields, warn)

    def records(self) -> Iterator[Record]:
        for block in self._blocks:
            yield from block.records(self._totals.add(block.frame))

    def summaries(self) -> list[Summary]:
        for block in self._blocks:
            self._totals.add(block.frame)
        return self._totals.summaries()


def _named_job(paths: Sequence[Path], query: Query, warn: Warn) -> Iterator[Record]:
    records: Iterable[Record]
    if query.job_name is None and not query.list_all:
        records = filter(query.matches, find_job(paths, query.job_number, warn))
    else:
        records = _Scan(paths, query, False, warn).records()
    record = None
    for record in records:
        yield record
    if record is None:
        raise StreamperfError(_not_found(query))


def _not_found(query: Query) -> str:
    if (tasks := query.tasks) is not None:
        job = query.job_number or f'"{query.job_name}"'
        return f"Job-array tasks {job}.{tasks.start}-{tasks.stop - 1}:{tasks.step} not found"
    return (
        f"job id {query.job_number} not found" if query.job_number else f"job name {query.job_name} not found"
    )


def _tasks_without_job() -> BadArguments:
    return BadArguments("-t option requires -j option with an argument")
