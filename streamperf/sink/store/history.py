"""The counters' history: a table of what changed in each minute, and its sums over longer spans in `sink.db`."""

import sqlite3
from collections.abc import Sequence
from itertools import chain

import msgspec
import polars as pl

from streamperf.model.counters import MICRO, DeltaRow
from streamperf.sink.store.segments import Layout, Table

# Each divides the next.
SPANS = (60, 86_400, 32 * 86_400)

# By series: the net change, the area up to the span's end in microseconds, and the entries.
# Stored as JSON, whose integers cannot overflow.
Changes = dict[str, tuple[int, int, int]]
NO_CHANGE = (0, 0, 0)
decode_changes = msgspec.json.Decoder(Changes).decode
_encode = msgspec.json.Encoder().encode

_AMOUNTS = ("net", "area", "entered")
_SCHEMA = pl.Schema({"minute": pl.Int64(), "series": pl.String(), **dict.fromkeys(_AMOUNTS, pl.Int128())})


def summed(rows: pl.LazyFrame, start: pl.Expr, end: pl.Expr) -> pl.LazyFrame:
    """The changes in each span, which then stands in `minute`. Steps that were taken back leave no row."""
    area = pl.col("area") + pl.col("net") * (end - pl.col("minute") - 60) * MICRO
    sums = rows.group_by(start.alias("minute"), "series").agg(pl.sum("net"), area.sum(), pl.sum("entered"))
    return sums.filter(pl.any_horizontal(pl.col(*_AMOUNTS) != 0))


def by_minute(rows: pl.LazyFrame) -> pl.LazyFrame:
    sums = rows.group_by("minute", "series").sum()
    return sums.filter(pl.any_horizontal(pl.col(*_AMOUNTS) != 0))


MINUTES = Layout(
    "minutes",
    _SCHEMA,
    low=pl.col("minute"),
    high=pl.col("minute"),
    arrange=lambda rows: by_minute(rows.lazy()).sort("minute").collect(),
)


def minute_rows(deltas: Sequence[DeltaRow]) -> pl.DataFrame:
    # Several times as quick as `zip(*deltas)`, and as making 128-bit columns from Python's numbers.
    flat = list(chain.from_iterable(deltas))
    minutes, net, seconds, micros, entered = (_numbers(flat[at::6]) for at in (0, 2, 3, 4, 5))
    area = pl.select(pl.lit(seconds).cast(pl.Int128) * MICRO + micros).to_series()
    columns = (minutes, pl.Series(flat[1::6], dtype=pl.String), net, area, entered)
    return pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True))).cast(_SCHEMA)


def _numbers(values: list[object]) -> pl.Series:
    numbers = pl.Series(values, dtype=pl.Int64, strict=False)
    return pl.Series(values, dtype=pl.Int128) if numbers.has_nulls() else numbers


def add_minutes(db: sqlite3.Connection, minutes: Table, rows: pl.DataFrame) -> None:
    minutes.add(rows)
    for span in SPANS[1:]:
        start = pl.col("minute") // span * span
        sums: dict[int, Changes] = {}
        for at, series, net, area, entered in summed(rows.lazy(), start, start + span).collect().iter_rows():
            sums.setdefault(at, {})[series] = (net, area, entered)
        for at, changes in sums.items():
            _add_to_span(db, span, at, changes)


def add_changes(total: Changes, changes: Changes) -> None:
    for series, (net, area, entered) in changes.items():
        known_net, known_area, known_entered = total.get(series, NO_CHANGE)
        total[series] = (known_net + net, known_area + area, known_entered + entered)


def _add_to_span(db: sqlite3.Connection, span: int, start: int, changes: Changes) -> None:
    query = "DELETE FROM history WHERE span = ? AND start = ? RETURNING changes"
    stored = db.execute(query, (span, start)).fetchall()
    total = decode_changes(stored[0][0]) if stored else {}
    add_changes(total, changes)
    if kept := {series: change for series, change in total.items() if change != NO_CHANGE}:
        db.execute("INSERT INTO history VALUES (?, ?, ?)", (span, start, _encode(kept)))
