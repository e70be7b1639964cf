"""Stored records in the order of their time, a range at a time, so that memory does not follow their number."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
import polars as pl

from streamperf.model.limits import MAX_INT
from streamperf.model.records import AttemptRecord
from streamperf.sink.store.attempts import standing
from streamperf.sink.store.records import decode_all
from streamperf.sink.store.segments import Table

RANGE_ROWS = 100_000
BATCH_ROWS = 50_000
# Ranges are made of whole steps of so many seconds.
_STEP = 256
_canonical = msgspec.msgpack.Encoder(order="deterministic").encode


class OrderedAttempts:
    """The attempts that were submitted in [since, until), in batches. It outlasts the table's transaction."""

    def __init__(self, table: Table, since: float | None = None, until: float | None = None) -> None:
        low = -MAX_INT if since is None else math.ceil(min(since, MAX_INT))
        high = MAX_INT if until is None else math.ceil(min(until, MAX_INT))
        rows = standing(table.scan(table.between(since, until)))
        self._rows = rows.filter(pl.col("submit") >= low, pl.col("submit") < high)
        self.count, self._ranges = ranges_of(self._rows, "submit")

    def __iter__(self) -> Iterator[list[AttemptRecord]]:
        for within in self._ranges:
            rows = self._rows.filter(within).select("submit", "record").sort("submit").collect()
            records = decode_all(rows["record"].to_list(), AttemptRecord)
            _order_ties(records, rows["submit"])
            del rows
            for start in range(0, len(records), BATCH_ROWS):
                yield records[start : start + BATCH_ROWS]


def ranges_of(rows: pl.LazyFrame, column: str) -> tuple[int, list[pl.Expr]]:
    """How many rows there are, and conditions on a column of times that divide them."""
    time = pl.col(column)
    steps = rows.group_by(time // _STEP).len().sort(column).collect(engine="streaming")
    before = pl.col("len").cast(pl.Int64).cum_sum() - pl.col("len")
    starts = steps.filter((before // RANGE_ROWS).is_first_distinct())[column] * _STEP
    return int(steps["len"].sum()), [
        (time >= low) & (time < high) for low, high in pairwise([*starts, MAX_INT])
    ]


def _order_ties(records: list[AttemptRecord], submits: pl.Series) -> None:
    places = submits.is_duplicated().arg_true().to_list()
    tied = [records[at] for at in places]
    keys = list(map(_order, submits.gather(places).to_list(), tied))
    if len(set(keys)) < len(keys):
        keys = [(*key, _content(record)) for key, record in zip(keys, tied, strict=True)]
    for at, source in zip(places, sorted(range(len(keys)), key=keys.__getitem__), strict=True):
        records[at] = tied[source]


def _order(submit: int, record: AttemptRecord) -> tuple[Any, ...]:
    attrs = record.attrs
    stated = attrs["gwf"].get("SubmitTime", submit) if "gwf" in attrs else submit
    # An imported row has its place in the file as its number, so ties stay in the order that they had.
    number = attrs.get("job_number")
    attempt = -math.inf if record.attempt is None else record.attempt
    return submit, stated, number if type(number) is int else 0, record.job, record.task, record.rank, attempt


def _content(record: AttemptRecord) -> bytes:
    return _canonical(msgspec.structs.replace(record, revision=1))
