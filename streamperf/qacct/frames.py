"""Accounting files as Polars frames, a block at a time.

Polars reads the lines whose fields are plainly in place. Every other line goes to the importer's parser.
"""

import io
from bisect import bisect
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import polars as pl

from streamperf.formats.sge.record import (
    MAX_FIELDS,
    MAX_NUMBER,
    MIN_MILLISECONDS,
    NONE,
    TIMES,
    TYPES,
    BadLine,
    Doubtful,
    Record,
    is_skipped,
    parse_line,
)
from streamperf.qacct.files import blocks, decode
from streamperf.qacct.query import Query

BLOCK_BYTES = 2**24
_AHEAD = 2
# The line's place in its block.
ROW = "row"

_SURPLUS = [f"field {number}" for number in range(len(TYPES) + 1, MAX_FIELDS + 2)]
_SCHEMA = pl.Schema(TYPES | dict.fromkeys(_SURPLUS, str))
# A colon too many anywhere in a line shows in one of these.
_WITNESSES = {"start_time", "slots", "pe_taskid"}
_PARALLEL_TASK = r"^\d+\.[A-Za-z]{2}"


class Block:
    """Some lines of a file, and the wanted fields of those that are records."""

    def __init__(self, data: bytes, fields: Collection[str]) -> None:
        self._data = data
        self.skipped: list[int] = []
        self.invalid: list[int] = []
        names = [name for name in TYPES if name in fields]
        frame = _read(data, {*names, *_WITNESSES})
        self.height = frame.height
        if frame["plain"].all():
            self.frame = frame.select(ROW, *names)
        else:
            plain = frame.filter("plain").select(ROW, *names)
            parsed = [
                (row, *(getattr(record, name) for name in names))
                for row, record in self._parse(frame.filter(~pl.col("plain"))[ROW])
            ]
            self.frame = plain.merge_sorted(pl.DataFrame(parsed, plain.schema, orient="row"), ROW)

    def records(self, selected: pl.DataFrame) -> Iterator[Record]:
        """All the fields of the selected rows."""
        return (record for _, record in self._parse(selected[ROW]))

    def _parse(self, rows: pl.Series) -> Iterator[tuple[int, Record]]:
        for row in rows:
            line = decode(self._lines[row])
            if is_skipped(line):
                self.skipped.append(row)
                continue
            try:
                yield row, self._record(line)
            except BadLine:
                self.invalid.append(row)

    def _record(self, line: str) -> Record:
        try:
            return parse_line(line)
        except Doubtful:
            return parse_line(line, self._queues)

    @cached_property
    def _queues(self) -> set[str]:
        return set(_read(self._data, {"qname", *_WITNESSES}).filter("plain")["qname"].unique())

    @cached_property
    def _lines(self) -> list[bytes]:
        return io.BytesIO(self._data).readlines()


def read_blocks(
    paths: Sequence[Path], fields: Collection[str], warn: Callable[[str], None]
) -> Iterator[Block]:
    for path in paths:
        where = f" of {path}" if len(paths) > 1 else ""
        entries = 0
        for block in _parsed_ahead(path, fields):
            yield block
            for row in sorted(block.invalid):
                # qacct does not count blank lines and comments.
                warn(
                    f"ignoring invalid entry in line {entries + row + 1 - bisect(block.skipped, row)}{where}"
                )
            entries += block.height - len(block.skipped)


def _parsed_ahead(path: Path, fields: Collection[str]) -> Iterator[Block]:
    """Polars parses in the background, while this thread reads the next block and adds up the last."""
    with ThreadPoolExecutor(_AHEAD) as pool:
        parsing: deque[Future[Block]] = deque()
        for data in blocks(path, BLOCK_BYTES):
            parsing.append(pool.submit(Block, data, fields))
            if len(parsing) > _AHEAD:
                yield parsing.popleft().result()
        while parsing:
            yield parsing.popleft().result()


def fields_of(query: Query) -> set[str]:
    """The fields that `select` needs."""
    return {query.clock, *query.exact(), *(name for test in query.tests() for name in test.fields)}


def select(frame: pl.DataFrame, query: Query) -> pl.DataFrame:
    frame = frame.filter(
        pl.col(query.clock).is_between(query.begin, query.end),
        *(pl.col(name) == value for name, value in query.exact().items()),
    )
    for test in query.tests():
        distinct = frame.select(test.fields).unique()
        passing = distinct.filter(
            pl.Series([test.passes(*row) for row in distinct.iter_rows()], dtype=pl.Boolean)
        )
        frame = frame.join(passing, on=test.fields, how="semi", maintain_order="left")
    return frame


def _read(data: bytes, names: set[str]) -> pl.DataFrame:
    """A row for every line, with `plain` true where the parser would give the same values."""
    task = pl.col("pe_taskid")
    checks = [
        (task == NONE) | task.str.contains(_PARALLEL_TASK),
        pl.col(_SURPLUS[0]).is_null() | (pl.col("start_time") >= MIN_MILLISECONDS),
        pl.col(_SURPLUS[-1]).is_null(),
        *(pl.col(name).abs() <= MAX_NUMBER for name in names if TYPES[name] is float),
        *(pl.col(name).is_not_null() for name in names if TYPES[name] is int),
        *(pl.col(name) < MIN_MILLISECONDS * 1000 for name in names if name in TIMES),
    ]
    if b"#" in data or b"{" in data:
        checks.append(~pl.col("qname").str.contains(r"^\s*[#{]"))
    return (
        pl.scan_csv(
            data,
            has_header=False,
            separator=":",
            quote_char=None,
            schema=_SCHEMA,
            encoding="utf8-lossy",
            ignore_errors=True,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
        .select(*map(_normalised, names), plain=pl.all_horizontal(checks).fill_null(False))
        .collect()
        .with_row_index(ROW)
    )


def _normalised(name: str) -> pl.Expr:
    column = pl.col(name)
    if name in TIMES:
        return pl.when(column < MIN_MILLISECONDS).then(column).otherwise(column // 1000)
    if name == "ru_wallclock":
        return column.abs().floor() * column.sign()
    return column.fill_null("") if TYPES[name] is str else column
