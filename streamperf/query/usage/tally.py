"""A usage report's rows, from the folder's attempts and the unsealed ones, a part of the store at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from streamperf.model.attrs import USER_PREFIX
from streamperf.query.usage import figures
from streamperf.query.usage.periods import PERIODS, label, time_zone
from streamperf.query.usage.pieces import Cuts, Cutter
from streamperf.query.usage.question import FIGURES, UsageQuestion
from streamperf.query.usage.rates import Rates
from streamperf.query.usage.unsealed import Unsealed
from streamperf.sink.reader import FolderReader
from streamperf.sink.store.attempts import attempt_rows

# Grouping needs a key, and the whole has none.
_ALL = "all"
_ONE = pl.lit(True).alias(_ALL)


class Tally(NamedTuple):
    rows: pl.DataFrame
    # One row, over all of them, if it was asked for.
    total: pl.DataFrame | None
    # The rows that `top` left out.
    left_out: int


def columns_of(question: UsageQuestion, rates: Rates | None) -> list[str]:
    return [*question.keys(), *(name for name in FIGURES if rates or name != "cost")]


def tally(
    folder: FolderReader,
    unsealed: Unsealed,
    question: UsageQuestion,
    rates: Rates | None,
    viewer: str | None,
    with_total: bool,
) -> Tally:
    keys, filters, zone = question.keys(), question.filters(), time_zone(question.timezone)
    columns, periods = columns_of(question, rates), [key for key in keys if key in PERIODS]
    only = {period: filters.pop(period) for period in PERIODS if period in filters}
    cutter = Cutter(Cuts(question.start, question.end, zone, periods, only), *_extent(folder, unsealed))
    conditions = [_key(key).fill_null("").is_in(values) for key, values in filters.items()]
    if viewer is not None:
        conditions.append(pl.col("owner") == viewer)
    derived = {key: _key(key) for key in keys if key not in PERIODS}
    classes = figures.rate_classes(rates) if rates else {}

    # What lies outside the range is left to the cutter, since filtering costs as much as reading.
    chosen = (
        part.filter(pl.col("attempt").is_not_null(), *conditions)
        for part in _parts(folder, unsealed, question)
    )
    grouped = [*keys, *classes] or [_ALL]
    parts = pl.concat(
        figures.subtotals(pieces.with_columns(_ONE), grouped)
        for part in chosen
        for pieces in cutter.pieces(figures.measured(part, derived | classes))
    ).with_columns(_ONE)
    groups = keys or [_ALL]
    rows = figures.totals(parts, groups, "new_in_row")
    if rates:
        rows = rows.join(figures.costs(parts, groups, rates), groups, nulls_equal=True)
    total = None
    if with_total:
        total = figures.totals(parts, [_ALL], "new") if keys else rows
        # A bill's total is the sum of its rounded lines.
        total = total.with_columns([pl.lit(rows["cost"].sum(), figures.MONEY).alias("cost")] if rates else [])
        total = total.select(columns[len(keys) :])

    if order := question.order(columns):
        rows = rows.sort(list(order), descending=list(order.values()), nulls_last=True)
    shown = rows.head(question.top or len(rows)).select(columns)
    for period in periods:
        labels = {start: label(period, zone, start) for start in shown[period].unique()}
        shown = shown.with_columns(
            pl.col(period).replace_strict(labels, return_dtype=pl.String).cast(pl.String)
        )
    return Tally(shown, total, len(rows) - len(shown))


def _extent(folder: FolderReader, unsealed: Unsealed) -> tuple[int, int]:
    times = [time for segment in folder.attempt_table.segments for time in (segment.low, segment.high)]
    for record in (*unsealed.running, *unsealed.ended):
        times += (
            record.end,
            record.end - (record.wallclock or 0) if record.checkout is None else record.checkout,
        )
    return max(0, min(times, default=0)), max(times, default=0)


def _parts(folder: FolderReader, unsealed: Unsealed, question: UsageQuestion) -> Iterator[pl.LazyFrame]:
    running = attempt_rows(unsealed.running).with_columns(status=pl.lit("running"))
    newer = pl.concat([running, attempt_rows(unsealed.ended)])
    yield newer.lazy()
    replaced = newer["job_key"].unique().implode()
    for part in folder.attempt_parts(question.start, question.end):
        yield part.filter(~pl.col("job_key").is_in(replaced)) if unsealed.whole_jobs and len(newer) else part


def _key(name: str) -> pl.Expr:
    if not name.startswith(USER_PREFIX):
        return pl.col(name)
    fields = pl.col("x_attrs").str.json_decode(pl.Struct({name: pl.String}))
    return fields.struct[0].replace("", None)
