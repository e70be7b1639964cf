"""The figures of a usage report: what a piece of an attempt adds to each, and how they add up."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import polars as pl

from streamperf.query.usage.rates import OVERRIDES, PRICES, Rates

# Sums are kept to the microsecond, which hides the order in which floats were added.
PLACES = 6
MONEY = pl.Decimal(38, 2)

_seconds, _share = pl.col("seconds"), pl.col("share")
_cores, _gpus = pl.col("cores").fill_null(0), pl.col("gpus").fill_null(0)
_cpu, _memory, _asked = pl.col("cpu") * _share, pl.col("memory"), pl.col("req_memory")
# A lost attempt has no wall time, and so no charge, as in the accounting file.
_charged = pl.when(~pl.col("is_lost")).then(_seconds).otherwise(0.0)
_has_cpu = (
    _cpu.is_not_null()
    & ~pl.col("shared_cpu").fill_null(False)
    & (pl.col("is_step") | (_cores * _charged > 0))
)
_idle = _cores * _charged - _cpu
_has_memory = (_memory > 0) & (_asked > 0) & ~pl.col("shared_memory").fill_null(False)

_SUMS = {
    "core_seconds": _cores * _charged,
    "gpu_seconds": _gpus * _charged,
    "billing_seconds": pl.when(~pl.col("is_lost")).then(pl.col("billing") * pl.col("billed")),
    "cpu_seconds": _cpu,
    "wasted_core_seconds": pl.when(_has_cpu).then(pl.when("is_step").then(_idle).otherwise(_idle.clip(0))),
    "running_core_seconds": pl.when("is_running").then(_cores * _seconds),
    "running_gpu_seconds": pl.when("is_running").then(_gpus * _seconds),
    "lost_core_seconds": pl.when("is_lost").then(_cores * _seconds),
    "failed_core_seconds": pl.when("is_failed").then(_cores * _seconds),
    "failed_gpu_seconds": pl.when("is_failed").then(_gpus * _seconds),
    "wasted_memory_byte_seconds": pl.when(_has_memory).then(
        (_asked - _memory).clip(lower_bound=0) * _charged
    ),
    "cpu_used": pl.when(_has_cpu).then(_cpu),
    "cpu_held": pl.when(_has_cpu).then(_cores * _charged),
    "memory_used": pl.when(_has_memory).then(_memory * _charged),
    "memory_held": pl.when(_has_memory).then(_asked * _charged),
}


def subtotals(pieces: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Sums by key. Jobs and waits cannot be summed, so each row keeps a list of them."""
    waits = pl.when("begins").then("wait")
    return (
        pieces.lazy()
        .select(*keys, "job_key", "new_in_row", "new", waits=waits, **_SUMS)
        .group_by(keys)
        .agg(
            pl.col(*_SUMS).sum(),
            pl.col("new_in_row", "new").sum().cast(pl.Int64),
            pl.col("waits").drop_nulls(),
            "job_key",
        )
        .collect()
    )


def totals(subtotals: pl.DataFrame, keys: Sequence[str], attempts: str) -> pl.DataFrame:
    """A row for each value of the keys. `attempts` names the flag that counts an attempt once in such a row."""
    waits = pl.col("waits")

    def percentile(point: int) -> pl.Expr:
        return waits.list.get((waits.list.len().cast(pl.Int64) * point - 1) // 100, null_on_oob=True)

    def ratio(name: str) -> pl.Expr:
        return pl.when(pl.col(f"{name}_held") > 0).then(pl.col(f"{name}_used") / pl.col(f"{name}_held"))

    def joined(name: str) -> pl.Expr:
        return pl.col(name).list.explode(empty_as_null=False, keep_nulls=False)

    return (
        subtotals.group_by(keys)
        .agg(
            pl.col(*_SUMS).sum(),
            attempts=pl.col(attempts).sum(),
            jobs=joined("job_key").n_unique().cast(pl.Int64),
            waits=joined("waits"),
        )
        .with_columns(waits.list.sort())
        .with_columns(
            pl.col(*_SUMS).round(PLACES).clip(lower_bound=0),
            cpu_efficiency=ratio("cpu").round(PLACES),
            memory_efficiency=ratio("memory").round(PLACES),
            wait_p50=percentile(50).cast(pl.Int64),
            wait_p95=percentile(95).cast(pl.Int64),
        )
        .drop("waits")
    )


def rate_classes(rates: Rates) -> dict[str, pl.Expr]:
    """Columns that tell apart the attempts whose prices may differ."""
    return {
        f"rate_{key}": pl.when(pl.col(key).is_in(list(named))).then(key)
        for key in OVERRIDES
        if (named := rates.overrides.get(key))
    }


def costs(subtotals: pl.DataFrame, keys: Sequence[str], rates: Rates) -> pl.DataFrame:
    """The keys, and `cost`: exact, and rounded half up once for each row."""
    classes = list(rate_classes(rates))
    amounts = subtotals.group_by(*keys, *classes).agg(pl.col(*PRICES.values()).sum().round(PLACES))
    exact: defaultdict[tuple[object, ...], Fraction] = defaultdict(Fraction)
    for row in amounts.iter_rows(named=True):
        prices = dict(rates.prices)
        for key, named in rates.overrides.items():
            prices |= named.get(row.get(f"rate_{key}"), {})  # type: ignore[arg-type]
        exact[tuple(row[key] for key in keys)] += sum(
            Fraction(price) * Fraction(repr(row[PRICES[name]])) for name, price in prices.items()
        )
    rows = [(*own, Decimal(f"{(cost / 36 + Fraction(1, 2)) // 1}e-2")) for own, cost in exact.items()]
    return pl.DataFrame(rows, {key: subtotals.schema[key] for key in keys} | {"cost": MONEY}, orient="row")
