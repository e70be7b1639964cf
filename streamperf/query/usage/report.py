"""A usage report as typed values and as CSV."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import polars as pl
from msgspec import Struct

from streamperf.formats.cells import csv_lines
from streamperf.query.sources import Sources
from streamperf.query.usage.periods import time_zone
from streamperf.query.usage.question import UsageQuestion
from streamperf.query.usage.rates import Rates
from streamperf.query.usage.tally import Tally, columns_of, tally
from streamperf.query.usage.unsealed import Unsealed, unsealed_work
from streamperf.sink.reader import BadQuery, FolderReader

Row = dict[str, Any]


class UsageReport(Struct, kw_only=True):
    """A row has the `columns`, which begin with the `keys`. `total` is over all rows, with the `left_out`.

    Running work counts up to `time`. Unless `complete`, work is missing, and `warning` says which.
    """

    keys: list[str]
    columns: list[str]
    rows: list[Row]
    total: Row
    left_out: int = 0
    currency: str = ""
    time: float
    complete: bool = True
    warning: str = ""


async def count_usage(
    sources: Sources, question: UsageQuestion, rates: Rates | None, viewer: str | None, with_total: bool
) -> tuple[Tally, Unsealed]:
    check_range(question.start, question.end)
    # A mistake in the question is told before Kafka is waited for.
    question.order(columns_of(question, rates))
    question.filters()
    time_zone(question.timezone)
    unsealed = (
        Unsealed.nothing()
        if question.sealed_only
        else await unsealed_work(sources, question.start, question.end)
    )

    def count(folder: FolderReader) -> Tally:
        if folder.caveat:
            unsealed.lacks(folder.caveat)
        return tally(folder, unsealed, question, rates, viewer, with_total)

    return await sources.ask_folder(count), unsealed


async def usage_report(
    sources: Sources,
    question: UsageQuestion,
    rates: Rates | None = None,
    *,
    viewer: str | None = None,
    with_total: bool = True,
) -> UsageReport:
    """A viewer gets the attempts that they own."""
    counted, unsealed = await count_usage(sources, question, rates, viewer, with_total)
    return UsageReport(
        keys=question.keys(),
        columns=counted.rows.columns,
        rows=_plain(counted.rows),
        total={} if counted.total is None else next(iter(_plain(counted.total)), {}),
        left_out=counted.left_out,
        currency=rates.currency if rates else "",
        time=unsealed.time,
        complete=unsealed.complete,
        warning=" ".join(unsealed.warnings),
    )


def usage_csv(report: UsageReport) -> Iterator[str]:
    yield from csv_lines([report.columns])
    yield from csv_lines([_cell(name, row[name]) for name in report.columns] for row in report.rows)


def check_range(start: float | None, end: float | None) -> None:
    if start is not None and end is not None and start >= end:
        raise BadQuery("a range must run forward: `to` is its end, and is not included")


def number(value: Any) -> Any:
    """Whole amounts without a point. A double prints any sum of money below 10^13 exactly."""
    if isinstance(value, Decimal):
        return float(value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def _plain(frame: pl.DataFrame) -> list[Row]:
    return [{name: number(value) for name, value in row.items()} for row in frame.iter_rows(named=True)]


def _cell(name: str, value: Any) -> Any:
    return f"{value:.2f}" if name == "cost" else value
