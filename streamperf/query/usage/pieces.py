"""Cutting attempts at the edges of a range and of periods, so that each piece has its share of the charge."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple

import polars as pl

from streamperf.query.usage.figures import BILLED_AMOUNT, HELD_AMOUNTS
from streamperf.query.usage.periods import edges, label
from streamperf.sink.reader import BadQuery

# The pieces that cutting may make in one report, and how many of them are in memory at once.
MAX_PIECES = 50_000_000
_PIECES_AT_ONCE = 500_000


class Cuts(NamedTuple):
    start: float | None
    end: float | None
    zone: tzinfo | None
    # The periods that make rows, and the labels to which some periods are narrowed.
    periods: Sequence[str]
    only: Mapping[str, Sequence[str]]


class Cutter:
    """Takes `figures.measured` attempts, and gives pieces of them.

    A piece has the start of each period, its share of the amounts, and the wait if the attempt starts in it.
    `new_in_row` and `new` say whether it is the attempt's first piece in its periods, and in the report.
    """

    def __init__(self, cuts: Cuts, first: float, last: float) -> None:
        """No attempt starts before `first`, or ends after `last`."""
        self._cuts = cuts
        self._low = -math.inf if cuts.start is None else cuts.start
        self._high = math.inf if cuts.end is None else cuts.end
        self._slots = self._slots_between(max(first, self._low), min(last, self._high))
        self._made = 0

    def pieces(self, attempts: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
        """Most attempts lie in one slot. They take one pass, and only the rest are cut."""
        start, end = pl.col("start"), pl.col("end")
        placed = (
            attempts.with_columns(slot=self._slot_of(start, "right"))
            .with_columns(
                whole=(start >= self._low) & (start < self._high) & (end <= self._of_slot("slot_end"))
            )
            .with_columns(map(self._of_slot, self._cuts.periods))
            .collect(engine="streaming")
        )
        yield self._wanted(placed.lazy().filter("whole")).with_columns(new_in_row="whole", new="whole")
        for some in self._in_batches(placed.lazy().filter(~pl.col("whole")).collect(engine="streaming")):
            yield self._cut(some).lazy()

    def _slots_between(self, first: float, last: float) -> pl.DataFrame:
        """The stretches between the edges of all periods, within the range."""
        _, _, zone, periods, only = self._cuts
        span = int(first), int(max(first, last))
        starts = {period: pl.Series(edges(period, zone, *span)) for period in {*periods, *only}}
        inner = sorted(
            {edge for own in starts.values() for edge in own if first < edge <= last} - {self._high}
        )
        bounds = pl.Series([first, *inner, self._high], dtype=pl.Float64, strict=False)
        slots = pl.DataFrame({"slot_start": bounds[:-1], "slot_end": bounds[1:]}).with_columns(wanted=True)
        for period, own in starts.items():
            begun = own.gather(own.search_sorted(slots["slot_start"].cast(pl.Int64), "right") - 1)
            slots = slots.with_columns(begun.alias(period))
            if period in only:
                chosen = [edge for edge in own if label(period, zone, edge) in only[period]]
                slots = slots.with_columns(wanted=pl.col("wanted") & pl.col(period).is_in(chosen))
        return slots

    # Polars does not know that its own `search_sorted` and `gather` work row by row, and would not stream them.
    def _slot_of(self, time: pl.Expr, side: Literal["left", "right"]) -> pl.Expr:
        inner = self._slots["slot_start"][1:].cast(pl.Int64)
        if inner.is_empty():
            return pl.lit(0, pl.UInt32)
        return time.map_batches(
            lambda times: inner.search_sorted(times, side), pl.UInt32, is_elementwise=True
        )

    def _of_slot(self, name: str) -> pl.Expr:
        values = self._slots[name]
        return pl.col("slot").map_batches(values.gather, values.dtype, is_elementwise=True).alias(name)

    def _wanted(self, pieces: pl.LazyFrame) -> pl.LazyFrame:
        return pieces.filter(self._of_slot("wanted")) if self._cuts.only else pieces

    def _in_batches(self, attempts: pl.DataFrame) -> list[pl.DataFrame]:
        start, end = pl.col("start"), pl.col("end")
        attempts = attempts.filter(start < self._high, end > self._low)
        attempts = attempts.with_columns(
            held=_held(attempts, start, end), last=self._slot_of(end, "left").clip(pl.col("slot"))
        )
        counts = (attempts["last"] - attempts["slot"] + 1).cast(pl.Int64)
        self._made += int(counts.sum())
        if self._made > MAX_PIECES:
            raise BadQuery(
                f"these periods cut the attempts into more than {MAX_PIECES:,} pieces. "
                "Give a shorter range, or a longer period."
            )
        return attempts.with_columns(batch=counts.cum_sum() // _PIECES_AT_ONCE).partition_by("batch")

    def _cut(self, attempts: pl.DataFrame) -> pl.DataFrame:
        slots = pl.int_ranges("slot", pl.col("last") + 1, dtype=pl.UInt32)
        pieces = (
            self._wanted(attempts.lazy().with_row_index("row").with_columns(slot=slots).explode("slot"))
            .with_columns(map(self._of_slot, ("slot_start", "slot_end", *self._cuts.periods)))
            .collect()
        )
        since, until = pl.max_horizontal("start", "slot_start"), pl.min_horizontal("end", "slot_end")
        part, held, begins = pl.lit(_held(pieces, since, until)), pl.col("held"), since == pl.col("start")
        # One that was suspended throughout has no shares, and is charged where it starts.
        share = pl.when(held > 0).then(part / held).otherwise(begins.cast(pl.Float64))
        return pieces.with_columns(
            pl.col(*HELD_AMOUNTS) * share,
            pl.col(BILLED_AMOUNT) * (until - since) / (pl.col("end") - pl.col("start")),
            wait=pl.when(begins).then("wait"),
            new_in_row=pl.struct("row", *self._cuts.periods).is_first_distinct(),
            new=pl.col("row").is_first_distinct(),
        )


def _held(attempts: pl.DataFrame, since: pl.Expr, until: pl.Expr) -> pl.Series:
    """For each row, the time between these two that it was not suspended."""
    spans = attempts.select(
        "suspended", since=since.cast(pl.Float64), until=until.cast(pl.Float64)
    ).with_row_index("row")
    pause = pl.col("suspended")
    overlap = pl.min_horizontal("until", pause.list.get(1)) - pl.max_horizontal("since", pause.list.get(0))
    paused = (
        spans.filter(pause.list.len() > 0)
        .explode("suspended")
        .group_by("row")
        .agg(paused=overlap.clip(lower_bound=0).sum())
    )
    held = pl.col("until") - pl.col("since") - pl.col("paused").fill_null(0)
    return spans.join(paused, "row", "left", maintain_order="left").select(held).to_series()
