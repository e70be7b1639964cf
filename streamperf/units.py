"""Durations, sizes and times for people."""

import time

_SPANS = ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"))


def duration(seconds: float) -> str:
    """Such as 0.4s, 42s, 3m05s, 2h10m and 12d03h."""
    whole = round(seconds)
    for length, unit, part, part_unit in _SPANS:
        if whole >= length:
            return f"{whole // length}{unit}{whole % length // part:02}{part_unit}"
    return f"{round(seconds, 1):g}s" if seconds < 10 else f"{whole}s"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{round(count, 1):g} {unit}"


def moment(seconds: float | None, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    """In the local time zone."""
    return "-" if seconds is None else time.strftime(layout, time.localtime(seconds))
