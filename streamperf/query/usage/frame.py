"""The public call: a usage report as a Polars frame."""

import asyncio
import os
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, tzinfo
from pathlib import Path

import msgspec
import polars as pl

from streamperf.errors import StreamperfError
from streamperf.model.times import parse_time
from streamperf.query.sources import Sources
from streamperf.query.usage.periods import time_zone
from streamperf.query.usage.question import UsageQuestion
from streamperf.query.usage.rates import load_rates
from streamperf.query.usage.report import count_usage
from streamperf.settings import Settings, load_settings
from streamperf.sink.reader import BadQuery


def usage(
    out: str | os.PathLike[str],
    *,
    by: str | Iterable[str] = (),
    start: float | str | date | None = None,
    end: float | str | date | None = None,
    where: Mapping[str, str | Iterable[str] | None] | None = None,
    timezone: str = "",
    rates: str | os.PathLike[str] | None = None,
    sealed_only: bool = False,
    settings: Settings | None = None,
) -> pl.DataFrame:
    """The rows of `streamperf usage` for the sink's folder `out`, from `start` up to `end`.

    A time without a zone is in `timezone`. `where` gives each key a value, several, or None for unknown. `rates` is
    a rates file, and `cost` a Decimal. Raises StreamperfError, also where running or unsealed work is known to be
    missing; `sealed_only` leaves such work out on purpose.
    """
    zone = time_zone(timezone)
    conditions = []
    for key, given in (where or {}).items():
        if not (values := _several("" if given is None else given)):
            raise BadQuery(f"`where` gives no value for {key!r}")
        conditions += [f"{key}={value}" for value in values]
    asked = {
        "from": _seconds(start, zone),
        "to": _seconds(end, zone),
        "by": _several(by),
        "where": conditions,
    }
    try:
        question = msgspec.convert(asked | {"timezone": timezone, "sealed_only": sealed_only}, UsageQuestion)
    except msgspec.ValidationError as error:
        raise BadQuery(str(error).replace("$.", "")) from None
    prices = None if rates is None else load_rates(rates)
    sources = Sources(settings or load_settings(folder=out), Path(out))
    # A notebook's thread already has an event loop.
    with ThreadPoolExecutor(1) as thread:
        counted, unsealed = thread.submit(
            asyncio.run, count_usage(sources, question, prices, None, False)
        ).result()
    if not unsealed.complete:
        raise StreamperfError(" ".join(unsealed.warnings))
    for warning in unsealed.warnings:
        warnings.warn(warning, stacklevel=2)
    return counted.rows


def _several(given: object) -> list[str]:
    return (
        [str(one) for one in given]
        if isinstance(given, Iterable) and not isinstance(given, str)
        else [str(given)]
    )


def _seconds(time: float | str | date | None, zone: tzinfo | None) -> float | None:
    if isinstance(time, datetime) and time.tzinfo is not None:
        return time.timestamp()
    try:
        return None if time is None else parse_time(str(time), zone)
    except ValueError as error:
        raise BadQuery(f"{time!r} {error}") from None
