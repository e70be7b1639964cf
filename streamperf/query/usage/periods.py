"""The hours, days, weeks, months and years of a time zone, whose clocks may change."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo

from streamperf.sink.reader import BadQuery

# No period is longer than this many days, and two together are longer.
_DAYS = {"hour": 1, "day": 1, "week": 7, "month": 31, "year": 366}
_LABELS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
PERIODS = tuple(_DAYS)
MAX_PERIODS = 50_000


def time_zone(name: str) -> tzinfo | None:
    """None, for no name, is the local zone."""
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise BadQuery(f"there is no time zone {name!r}. Give one such as UTC or Europe/Berlin.") from None


def edges(period: str, zone: tzinfo | None, start: int, end: int) -> list[int]:
    """Where periods begin: from that of `start` to the first that begins after `end`."""
    if (end - start) / (3600 if period == "hour" else 86_400 * _DAYS[period]) > MAX_PERIODS:
        raise BadQuery(
            f"that is more than {MAX_PERIODS:,} {period}s. Give a shorter range, or a longer period."
        )
    found: list[int] = []
    days = _first_days(period, datetime.fromtimestamp(start, zone).date())
    midnights = (int(datetime.combine(day, time(), zone).timestamp()) for day in days)
    for edge in _hours(midnights) if period == "hour" else midnights:
        if edge <= start:
            found.clear()
        # A zone that crosses the date line skips a day.
        if not found or edge > found[-1]:
            found.append(edge)
        if edge > end:
            break
    return found


def label(period: str, zone: tzinfo | None, start: int) -> str:
    """An hour has its offset from UTC, since a clock that is put back shows one twice."""
    moment = datetime.fromtimestamp(start, zone)
    if period == "hour":
        return moment.astimezone(zone).isoformat(timespec="minutes")
    return moment.strftime(_LABELS[period])


def check_label(period: str, text: str) -> None:
    example = label(period, UTC, 1_769_817_600)
    if re.sub("[0-9]", "0", text.replace("+", "-")) != re.sub("[0-9]", "0", example.replace("+", "-")):
        raise BadQuery(f"give a {period} as a report shows it, such as {example}, and not {text!r}")


def _first_days(period: str, day: date) -> Iterator[date]:
    while True:
        if period == "week":
            day -= timedelta(day.weekday())
        elif period in ("month", "year"):
            day = day.replace(day=1, month=day.month if period == "month" else 1)
        yield day
        day += timedelta(_DAYS[period])


def _hours(midnights: Iterable[int]) -> Iterator[int]:
    for midnight, following in pairwise(midnights):
        yield from range(midnight, following, 3600)
