"""The rows of a table that names its columns in a header, or with `--columns`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from streamperf.formats.columns import Cells, Columns, Misfit, Schema, column_name
from streamperf.formats.reading import FILLER, Problem, ReadOptions, UnreadableFile

MAX_TITLE_LINES = 20
MAX_ROW_LINES = 1000
# How many of the latest unread lines are tried as the start of a row that spans lines.
_STARTS_TRIED = 3
_MAX_COLUMNS = 500
_YEAR = re.compile(r"\d{4}")
# What stands between the first two titles, as with `sacct --delimiter`.
_OWN_SEPARATOR = re.compile(r"[A-Za-z_]+(?:%-?\d+)?([^\w\s\"']{1,10})[A-Za-z]")
# A command's complaint, caught in the same file as its output.
_COMPLAINT = re.compile(r"\w+: (error|fatal): ")
_SAMPLED_ROWS = 20


class Record(NamedTuple):
    line: int
    text: str
    cells: Cells


def header_columns(line: str, schema: Schema) -> Columns | None:
    """The columns that a line names, if it is a header."""
    # Every row has a time, and no title has that many digits.
    if _YEAR.search(line):
        return None
    line = line.lstrip("# ")
    own = _OWN_SEPARATOR.match(line)
    for separator in chain(own.groups() if own else (), schema.separators):
        titles = line.split(separator)
        known = schema.parsers.keys() & map(column_name, titles[:_MAX_COLUMNS])
        if len(known) >= (2 if known & schema.keys else 3):
            return Columns(titles, separator, schema)
    return None


def read_records(
    lines: Iterable[str],
    options: ReadOptions,
    schema: Schema,
    accept: Callable[[set[str]], None],
    no_header: str,
) -> Iterator[Record | Problem]:
    """`accept` is shown the names of each header, and may refuse the file. `no_header` says what to do without one."""
    numbered = enumerate(lines, 1)
    above: list[tuple[int, str]] = []
    for number, line in numbered:
        if not line.strip(FILLER):
            continue
        if schema.remark and schema.remark.match(line):
            yield Record(number, line, {})
            continue
        if columns := header_columns(line, schema):
            yield from _title(above, columns, options)
            above = []
            break
        if line.startswith("#"):
            continue
        above.append((number, line))
        if options.columns and (columns := _given_columns(options.columns, line, schema)):
            above += islice(numbered, 0 if options.following else _SAMPLED_ROWS)
            if _end_with_separator([line for place, line in above if place >= number], columns):
                columns = Columns([*options.columns, ""], columns.separator, schema)
            break
        if len(above) > MAX_TITLE_LINES:
            break
    else:
        columns = None
    if columns is None:
        if not above:
            return
        if not options.columns:
            raise UnreadableFile(no_header)
        columns = Columns(options.columns, schema.separators[0], schema)
    accept(set(columns.names))
    yield from _rows(chain(above, numbered), columns, schema, accept, options)


def _given_columns(titles: Sequence[str], line: str, schema: Schema) -> Columns | None:
    """The columns of a file without a header, once a line shows what separates them."""
    for separator in schema.separators:
        if line.count(separator) >= max(1, len(titles) // 2):
            quote = '"' if line.startswith('"') and f'"{separator}"' in line else ""
            return Columns([quote + title for title in titles], separator, schema)
    return None


def _end_with_separator(lines: Sequence[str], columns: Columns) -> bool:
    """Whether rows without a header have a separator after their last column, as from `sacct --parsable`."""
    rows = [line for line in lines if line.count(columns.separator) >= len(columns.names) - 1]
    padded = (row.endswith("|") and row.count("|") >= len(columns.names) for row in rows)
    if columns.separator != "|" or not rows or not all(padded):
        return False
    # The alternative is that each row has a separator in its free text, and an empty last column.
    names = set()
    for row in rows:
        try:
            stray, plain = columns.parse(row), columns.parse(row[:-1])
        except Misfit:
            return True
        if columns.last_free_text or stray == plain:
            return True
        names.add(columns.free_text_of(plain))
    if len(names) > 1:
        return True
    raise UnreadableFile(
        "without a header it cannot be told whether its rows end with a `|`, or have one in a name and an "
        "empty last column. Put the header in."
    )


def _title(above: list[tuple[int, str]], columns: Columns, options: ReadOptions) -> Iterator[Problem]:
    for number, line in above:
        if line.strip(FILLER).count(columns.separator) >= max(2, len(columns.names) // 2):
            yield Problem(number, "this row stands above the header", line)
        else:
            options.count("skipped as a title above the header", number, "line")


def _rows(
    numbered: Iterable[tuple[int, str]],
    columns: Columns,
    schema: Schema,
    accept: Callable[[set[str]], None],
    options: ReadOptions,
) -> Iterator[Record | Problem]:
    # Lines that are no row alone, and may yet become one with those that follow.
    unread: list[Problem] = []
    # Whether they come right after a row, whose last column they may be the rest of.
    after_row = columns.realigned = False
    for number, line in numbered:
        blank = not line.strip(FILLER)
        if schema.remark and schema.remark.match(line):
            yield Record(number, line, {})
            continue
        if not unread and (blank or (line[0] == "#" and columns.separator not in line)):
            continue
        try:
            if blank:
                raise Misfit
            record = Record(number, line, columns.parse(line))
        except Misfit as misfit:
            header = header_columns(line, schema)
            if header or len(unread) >= MAX_ROW_LINES or columns.opens_row(line):
                problems = _reported(unread, columns if after_row else None, options)
                after_row = after_row and not (header or problems)
                yield from problems
            if header:
                columns = header
                accept(set(columns.names))
                continue
            unread.append(Problem(number, str(misfit), line))
            if not (columns.separator in line and (spanning := _take_spanning_row(unread, columns))):
                continue
            record = spanning
        if unread:
            yield from _reported(unread, columns if after_row else None, options)
        if columns.realigned:
            columns.realigned = False
            options.count(f"a name or other free text holds the separator {columns.separator!r}", record.line)
        after_row = True
        yield record
    yield from _reported(unread, columns if after_row else None, options)


def _take_spanning_row(unread: list[Problem], columns: Columns) -> Record | None:
    last = len(unread) - 1
    for start in sorted({0, *range(max(0, last - _STARTS_TRIED), last)} - {last}):
        text = "\n".join(problem.text for problem in unread[start:])
        try:
            record = Record(unread[start].line, text, columns.parse(text))
        except Misfit:
            continue
        del unread[start:]
        return record
    return None


def _reported(unread: list[Problem], above: Columns | None, options: ReadOptions) -> list[Problem]:
    """Empty `unread`. `above` has the columns of the row that stands right above it, if one does."""
    problems = [problem for problem in unread if problem.text.strip(FILLER)]
    unread.clear()
    if above is None or not (title := above.last_free_text):
        return problems
    for index, problem in enumerate(problems):
        if above.resembles_row(problem.text) or _COMPLAINT.match(problem.text):
            return problems[index:]
        options.count(f"taken as more of the last column, {title}, and left out", problem.line, "line")
    return []
