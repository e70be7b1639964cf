"""Cutting attempts at the edges of a range and of periods, so that each piece has its share of the charge."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple

import polars as pl

from streamperf.query.usage.periods import edges, label
from streamperf.sink.reader import BadQuery

# The pieces that cutting may make in one report, and how many of them are in memory at once.
MAX_PIECES = 50_000_000
_PIECES_AT_ONCE = 500_000
_WAS_SUSPENDED = pl.col("suspended").is_not_null()


class Cuts(NamedTuple):
    start: float | None
    end: float | None
    zone: tzinfo | None
    # The periods that make rows, and the labels to which some periods are narrowed.
    periods: Sequence[str]
    only: Mapping[str, Sequence[str]]


class Cutter:
    """Takes attempts with `start`, `end`, `wallclock` and `suspended`, and gives pieces.

    A piece has its attempt's other columns, the start of each period, and:
    `seconds`, its part of the wall time; `share`, the same as a fraction; `billed`, the same with its
    suspensions, during which Slurm goes on billing; `begins`, whether the attempt starts in it;
    `new_in_row` and `new`, whether it is the attempt's first piece in its periods, and in the report.
    """

    def __init__(self, cuts: Cuts) -> None:
        self._cuts = cuts
        self._low = -math.inf if cuts.start is None else cuts.start
        self._high = math.inf if cuts.end is None else cuts.end
        self._made = 0

    def pieces(self, attempts: pl.DataFrame) -> Iterator[pl.DataFrame]:
        start, end = pl.col("start"), pl.col("end")
        first, last = attempts.select(start.min(), end.max()).row(0) if len(attempts) else (0, 0)
        slots = self._slots(max(first, self._low), min(last, self._high))
        attempts = attempts.with_columns(slot=self._slot_of(slots, start, "right"))
        slot_end = pl.lit(slots["slot_end"]).gather("slot")
        plain = (start >= self._low) & (start < self._high) & (end <= slot_end)
        attempts = attempts.with_columns(plain=plain & pl.col("wallclock").is_not_null() & ~_WAS_SUSPENDED)

        whole, wall = attempts.drop("suspended").filter("plain"), pl.col("wallclock").cast(pl.Float64)
        yield self._in_periods(whole, slots).with_columns(
            seconds=wall, billed=wall, share=1.0, begins=True, new_in_row=True, new=True
        )
        for some in self._in_batches(attempts.filter(~pl.col("plain")), slots):
            yield self._cut(some, slots)

    def _slots(self, first: float, last: float) -> pl.DataFrame:
        """The stretches between the edges of all periods, within the range."""
        _, _, zone, periods, only = self._cuts
        span = int(first), int(max(first, last))
        starts = {period: pl.Series(edges(period, zone, *span)) for period in {*periods, *only}}
        inner = sorted({edge for own in starts.values() for edge in own if first < edge <= last})
        bounds = pl.Series([first, *inner, self._high], dtype=pl.Float64, strict=False)
        slots = pl.DataFrame({"slot_start": bounds[:-1], "slot_end": bounds[1:]}).with_columns(wanted=True)
        for period, own in starts.items():
            begun = own.gather(own.search_sorted(slots["slot_start"].cast(pl.Int64), "right") - 1)
            slots = slots.with_columns(begun.alias(period))
            if period in only:
                chosen = [edge for edge in own if label(period, zone, edge) in only[period]]
                slots = slots.with_columns(wanted=pl.col("wanted") & pl.col(period).is_in(chosen))
        return slots

    @staticmethod
    def _slot_of(slots: pl.DataFrame, time: pl.Expr, side: str) -> pl.Expr:
        inner = slots["slot_start"][1:]
        if inner.is_empty():
            return pl.lit(0, pl.UInt32)
        return pl.lit(inner).search_sorted(time.cast(pl.Float64), side)  # type: ignore[arg-type]

    def _in_periods(self, pieces: pl.DataFrame, slots: pl.DataFrame) -> pl.DataFrame:
        if self._cuts.only:
            pieces = pieces.filter(slots["wanted"].gather(pieces["slot"]))
        return pieces.with_columns(slots[period].gather(pieces["slot"]) for period in self._cuts.periods)

    def _in_batches(self, attempts: pl.DataFrame, slots: pl.DataFrame) -> list[pl.DataFrame]:
        start, end = pl.col("start"), pl.col("end")
        attempts = (
            attempts.with_columns(held=_held(attempts, start, end))
            .filter(start < self._high, (end > self._low) | (start >= self._low))
            .with_columns(last=self._slot_of(slots, end, "left").clip(lower_bound=pl.col("slot")))
        )
        counts = (attempts["last"] - attempts["slot"] + 1).cast(pl.Int64)
        self._made += int(counts.sum())
        if self._made > MAX_PIECES:
            raise BadQuery(
                f"these periods cut the attempts into more than {MAX_PIECES:,} pieces. "
                "Give a shorter range, or a longer period."
            )
        return attempts.with_columns(batch=counts.cum_sum() // _PIECES_AT_ONCE).partition_by("batch")

    def _cut(self, attempts: pl.DataFrame, slots: pl.DataFrame) -> pl.DataFrame:
        pieces = (
            attempts.with_row_index("row")
            .with_columns(slot=pl.int_ranges("slot", pl.col("last") + 1, dtype=pl.UInt32))
            .explode("slot")
        )
        pieces = self._in_periods(pieces, slots)
        since = pl.max_horizontal("start", pl.lit(slots["slot_start"]).gather("slot"))
        until = pl.min_horizontal("end", pl.lit(slots["slot_end"]).gather("slot"))
        part, held = pl.lit(_held(pieces, since, until)), pl.col("held")
        # A running or lost attempt has no wall time but the time that it held its cores.
        wall = pl.coalesce("wallclock", held)
        # One that held them for no time has no shares, and is charged where it starts.
        begins = since == pl.col("start")
        seconds = pl.when(held > 0).then(wall * part / held).otherwise(wall * begins)
        return pieces.with_columns(
            seconds=seconds,
            billed=pl.when(_WAS_SUSPENDED).then(until - since).otherwise(seconds),
            share=pl.when(held > 0).then(part / held).otherwise(begins.cast(pl.Float64)),
            begins=begins,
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
