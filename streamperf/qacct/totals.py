"""Running totals by group, added in file order so that they round as qacct's do."""

import time
from typing import Any

import polars as pl

from streamperf.formats.sge.record import NONE
from streamperf.qacct.frames import fields_of, select
from streamperf.qacct.query import KEYS, Query
from streamperf.qacct.summary import SUMS, Summary, summary_name

FOLD_ROWS = 300_000

_MAXIMA = ("ru_maxrss", "maxvmem")
_JOB_NAMES = ("job_number", "owner", "job_name")
_JOB_TIMES = ("submission_time", "start_time", "end_time")
_EXTRA_FIELDS = (*_MAXIMA, *_JOB_NAMES, *_JOB_TIMES, "ru_inblock", "slots", "pe_taskid")
_PERIOD_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
# Every zone's days begin on a quarter of an hour.
_QUARTER_HOUR = 900
# Distinct jobs are counted in this many parts, to bound the memory that it takes.
_PARTS = 16


class Totals:
    """With `extras`, it also works out what qacct's table does not show, which takes longer."""

    def __init__(self, query: Query, extras: bool) -> None:
        self._query, self._extras = query, extras
        self._keys = ["period"] * bool(query.period) + [key for key in KEYS if key in query.group_by]
        self._sums = [*SUMS, *("ru_inblock", "records", "core_seconds") * extras]
        self._maxima = _MAXIMA * extras
        # The totals so far, then the rows that are not yet in them.
        self._frames: list[pl.DataFrame] = []
        self._waiting = 0
        self._jobs: list[pl.DataFrame] = []
        self._last_time: int | None = None

    @property
    def fields(self) -> set[str]:
        """The fields that `add` needs."""
        needed = {*SUMS, *self._query.group_by, *fields_of(self._query), *_EXTRA_FIELDS * self._extras}
        return needed | {"submission_time"} if self._query.period else needed

    def add(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Count the rows that the query selects, and return them."""
        if self._extras:
            frame = frame.with_columns(
                job=self._job(frame), records=pl.lit(1, pl.Int64), core_seconds=_core_seconds()
            )
        selected = select(frame, self._query)
        frame = selected.with_columns(period=self._period(selected)) if self._query.period else selected
        if self._extras:
            self._jobs.append(frame.select(key=self._key_hash(), job="job").unique())
        self._frames.append(frame.select(*self._keys, *self._sums, *self._maxima))
        self._waiting += frame.height
        # Folding costs something for every group, so many groups wait for more rows.
        if self._waiting >= max(FOLD_ROWS, self._frames[0].height):
            self._fold()
        return selected

    def summaries(self) -> list[Summary]:
        if not self._frames:
            return []
        totals = self._fold()
        if self._extras and totals.height:
            totals = self._with_extras(totals)
        # The account is no sort key, and of two equal rows the later comes first.
        order = [key for key in self._keys if key != "account"]
        totals = totals.reverse().sort(order, maintain_order=True) if order else totals.reverse()
        fixed: dict[str, Any] = {key: value for key, value in self._query.equal.items() if key in KEYS}
        return [
            Summary(**{summary_name(name): value for name, value in (row | fixed).items()})
            for row in totals.iter_rows(named=True)
        ]

    def _fold(self) -> pl.DataFrame:
        """Each group's total so far comes first, and its sum carries on from there."""
        totals = (
            pl.concat(self._frames)
            .lazy()
            .group_by(self._grouping().alias("key"), maintain_order=True)
            .agg(
                pl.col(self._keys).first(),
                # A plain sum() adds in another order, and compensates.
                pl.col(self._sums).cum_sum().last(),
                pl.col(self._maxima).max(),
            )
            .drop("key")
            .collect(engine="in-memory")
        )
        self._frames, self._waiting = [totals], 0
        return totals

    def _grouping(self) -> pl.Expr:
        keys = [pl.col(key).str.to_lowercase() if key == "hostname" else pl.col(key) for key in self._keys]
        return pl.struct(keys) if len(keys) > 1 else keys[0] if keys else pl.repeat(0, pl.len())

    def _key_hash(self) -> pl.Expr:
        return self._grouping().hash()

    def _period(self, frame: pl.DataFrame) -> pl.Series:
        """The local day or month. A job that never started counts when it was submitted."""
        clock = pl.col(self._query.clock)
        seconds = pl.when(clock > 0).then(clock).otherwise("submission_time")
        quarters = frame.select(seconds // _QUARTER_HOUR).to_series()
        pattern = _PERIOD_FORMATS[self._query.period or "day"]
        names = {
            quarter: time.strftime(pattern, time.localtime(quarter * _QUARTER_HOUR)) if quarter > 0 else NONE
            for quarter in quarters.unique()
        }
        return quarters.replace_strict(names, return_dtype=pl.String) if names else quarters.cast(pl.String)

    def _job(self, frame: pl.DataFrame) -> pl.Expr:
        """Tells jobs apart as the importer does: by number, owner, name and the month of submission."""
        submitted, started, ended = (pl.when(pl.col(name) > 0).then(name) for name in _JOB_TIMES)
        nearby = frame.select(pl.coalesce(ended, started, submitted)).to_series().forward_fill()
        nearby = nearby.backward_fill() if self._last_time is None else nearby.fill_null(self._last_time)
        if not nearby.is_empty():
            self._last_time = nearby[-1]
        month = pl.from_epoch(pl.coalesce(submitted, started, nearby)).dt.truncate("1mo")
        return pl.struct(*_JOB_NAMES, month=month).hash()

    def _with_extras(self, totals: pl.DataFrame) -> pl.DataFrame:
        counts = pl.concat(
            pl.concat(jobs.filter(pl.col("job") % _PARTS == part) for jobs in self._jobs)
            .unique()
            .group_by("key")
            .len("jobs")
            for part in range(_PARTS)
        )
        held = pl.col("core_seconds")
        return (
            totals.with_columns(key=self._key_hash())
            .join(counts.group_by("key").sum(), "key", maintain_order="left")
            .with_columns(core_hours=held / 3600, cpu_efficiency=pl.when(held > 0).then(pl.col("cpu") / held))
            .drop("key", "core_seconds")
        )


def _core_seconds() -> pl.Expr:
    """A parallel task's record repeats the slots that the job's own record holds."""
    return pl.when(pl.col("pe_taskid") == NONE).then(pl.col("ru_wallclock") * pl.col("slots")).otherwise(0.0)
