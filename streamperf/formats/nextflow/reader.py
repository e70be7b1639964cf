"""A trace's lines as runs. Each header starts one."""

from collections.abc import Iterable, Iterator, Sequence

from streamperf.formats.headed import Record, header_columns, read_records
from streamperf.formats.localtime import WallClock
from streamperf.formats.nextflow.rows import END_LINE, SCHEMA, Execution, execution_of
from streamperf.formats.nextflow.run import Run
from streamperf.formats.reading import Problem, ReadOptions, Row, UnreadableFile

_NO_HEADER = "no header names the columns. Give them with --columns, as in the setting `trace.fields`."


def recognise(head: Sequence[str]) -> bool:
    headers = (columns for line in head if (columns := header_columns(line, SCHEMA)))
    return any(SCHEMA.keys.union({"duration", "complete"}).intersection(columns.names) for columns in headers)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    """A whole trace is read to its end first, so that the order of its rows does not matter."""
    clock = WallClock(options)
    headers: list[set[str]] = []
    run = Run(options, first=True)
    waiting: list[Execution] = []
    for record in read_records(
        lines, options, SCHEMA, lambda names: headers.append(_checked(names)), _NO_HEADER
    ):
        if len(headers) > 1:
            del headers[:-1]
            yield from run.finish(waiting)
            run, waiting = Run(options, first=False), []
        if isinstance(record, Problem):
            yield record
        elif end := END_LINE.match(record.text):
            run.ended(float(end[2]), "failed" if int(end[1]) else "finished")
        elif record.cells.get("status") == "CACHED":
            options.count("CACHED, so left out: the earlier run's trace has that work", record.line)
        else:
            yield from _take(record, clock, waiting)
        if options.following and (run.job or any(row.queued for row in waiting[-1:])):
            yield from run.rows(waiting)
            waiting = []
    yield from run.finish(waiting)


def _take(record: Record, clock: WallClock, waiting: list[Execution]) -> Iterator[Problem]:
    try:
        waiting.append(execution_of(record.line, record.cells, clock))
    except ValueError as error:
        yield Problem(record.line, str(error), record.text)


def _checked(names: set[str]) -> set[str]:
    if not names & {"name", "process"}:
        raise UnreadableFile("the trace has no column `name` or `process`. Add one to `trace.fields`.")
    if not names & {"submit", "start", "complete"}:
        raise UnreadableFile(
            "the trace has no column `submit`, `start` or `complete`. Add them to `trace.fields`."
        )
    if not names & {"duration", "realtime"} and not ("complete" in names and names & {"submit", "start"}):
        raise UnreadableFile("the trace has no column `realtime` or `duration`. Add them to `trace.fields`.")
    return names
