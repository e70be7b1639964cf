"""The figures of a usage report: what a piece of an attempt adds to each, and how they add up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from operator import mul

import polars as pl

from streamperf.query.usage.rates import MAX_PLACES, OVERRIDES, PRICES, Rates

# Sums are kept to the microsecond, which hides the order in which floats were added.
PLACES = 6
MONEY = pl.Decimal(38, 2)

# An attempt's amounts that are split by the time that it held its cores.
HELD_AMOUNTS = (
    *("core_seconds", "gpu_seconds", "cpu_seconds", "wasted_core_seconds", "wasted_memory_byte_seconds"),
    *("cpu_used", "cpu_held", "memory_used", "memory_held"),
)
# Slurm goes on billing during a suspension.
BILLED_AMOUNT = "billing_seconds"

_AS_THEY_ARE = {name: pl.col(name) for name in (*HELD_AMOUNTS, BILLED_AMOUNT)}
_SUMS = _AS_THEY_ARE | {
    # A lost attempt has no wall time, and so no charge, as in the accounting file.
    **{name: pl.when(~pl.col("lost")).then(name) for name in ("core_seconds", "gpu_seconds", BILLED_AMOUNT)},
    "lost_core_seconds": pl.when("lost").then("core_seconds"),
    **{
        f"{status}_{name}": pl.when(status).then(name)
        for status in ("running", "failed")
        for name in ("core_seconds", "gpu_seconds")
    },
}


def measured(attempts: pl.LazyFrame, keys: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    """From the store's columns, each attempt's keys, `start`, `end`, wait and whole amounts."""
    checkout, paused, wall = pl.col("checkout"), pl.col("suspended_seconds").fill_null(0), pl.col("wall")
    span, held = pl.col("end") - pl.col("start"), pl.col("core_seconds")
    cpu, peak, asked = pl.col("cpu"), pl.col("peak_memory"), pl.col("req_memory")
    # Grid Engine reports a parallel job's CPU time in records of its tasks, which hold nothing themselves.
    is_step = pl.col("pe_taskid").is_not_null()
    has_cpu = cpu.is_not_null() & ~pl.col("shared_cpu").fill_null(False) & (is_step | (held > 0))
    has_memory = (peak > 0) & (asked > 0) & ~pl.col("shared_memory").fill_null(False) & ~is_step
    wait = checkout - pl.max_horizontal("queued", pl.col("eligible").cast(pl.Int64))
    return (
        attempts.with_columns(
            start=pl.coalesce(checkout, (pl.col("end") - pl.col("wallclock")).clip(0), "end")
        )
        # An attempt that would end before its checkout ends with it.
        .with_columns(end=pl.max_horizontal("start", "end"))
        # A running or lost attempt goes by the time that it held its cores.
        .with_columns(wall=pl.coalesce("wallclock", span - paused).cast(pl.Float64))
        .with_columns(core_seconds=pl.col("cores").fill_null(0) * wall)
        .with_columns(has_cpu=has_cpu, memory_time=pl.when(has_memory).then(wall))
        .select(
            *("job_key", "start", "end", "suspended", "core_seconds"),
            **keys,
            **{status: pl.col("status") == status for status in ("running", "lost", "failed")},
            wait=pl.when(~is_step).then(wait.cast(pl.UInt32, strict=False)),
            gpu_seconds=pl.col("gpus") * wall,
            billing_seconds=pl.col("billing") * pl.when(paused > 0).then(span).otherwise(wall),
            cpu_seconds=cpu,
            wasted_core_seconds=pl.when("has_cpu").then(pl.when(is_step | (held > cpu)).then(held - cpu)),
            wasted_memory_byte_seconds=(asked - peak).clip(0) * pl.col("memory_time"),
            cpu_used=pl.when("has_cpu").then(cpu),
            cpu_held=pl.when("has_cpu").then(held),
            memory_used=peak * pl.col("memory_time"),
            memory_held=asked * pl.col("memory_time"),
        )
    )


def subtotals(pieces: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Sums by key. Jobs and waits cannot be summed, so each row keeps a list of them."""
    groups = pieces.group_by(keys)
    # Together these two would not stream, and take twice as long.
    sums = groups.agg(
        pl.col("new_in_row", "new").sum().cast(pl.Int64), **{name: one.sum() for name, one in _SUMS.items()}
    )
    lists = groups.agg("job_key", waits="wait")
    return sums.collect(engine="streaming").join(lists.collect(engine="streaming"), keys, nulls_equal=True)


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
            waits=joined("waits").drop_nulls().sort(),
        )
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
    """The keys, and `cost`: exact, in whole numbers of any size, and rounded half up once for each row."""
    classes = list(rate_classes(rates))

    @cache
    def prices_of(*names: str | None) -> list[int]:
        prices, own = dict(rates.prices), dict(zip(classes, names, strict=True))
        for key, named in rates.overrides.items():
            if (name := own.get(f"rate_{key}")) is not None:
                prices |= named[name]
        return [int(prices.get(name, 0) * 10**MAX_PLACES) for name in PRICES]

    amounts = subtotals.group_by(*keys, *classes).agg(
        _millionths(pl.col(name).sum()) for name in PRICES.values()
    )
    exact: defaultdict[tuple[object, ...], int] = defaultdict(int)
    for row in amounts.iter_rows():
        prices = prices_of(*row[len(keys) : -len(PRICES)])
        exact[row[: len(keys)]] += sum(map(mul, prices, row[-len(PRICES) :]))
    cent = 36 * 10 ** (PLACES + MAX_PLACES)
    rows = [(*own, f"{(cost + cent // 2) // cent}e-2") for own, cost in exact.items()]
    schema = {key: subtotals.schema[key] for key in keys} | {"cost": pl.String()}
    return pl.DataFrame(rows, schema, orient="row").cast({"cost": MONEY})


def _millionths(seconds: pl.Expr) -> pl.Expr:
    """The whole seconds go apart, because a double cannot hold a large sum's millionths."""
    fraction = (seconds - seconds.floor()).mul(10**PLACES).round().cast(pl.Int128)
    return seconds.floor().cast(pl.Int128).mul(10**PLACES).add(fraction)
