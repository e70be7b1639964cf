"""The indices of an array, as Grid Engine and PBS write them."""

import re

from streamperf.model.limits import MAX_WORKUNITS

_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?::([1-9]\d{0,17}))?)?", re.ASCII)


class TooManyIndices(ValueError):
    """More indices than a job may have workunits."""


def indices(text: str) -> list[int]:
    """`1-6:2,8` is 1, 3, 5 and 8."""
    found: list[int] = []
    for part in text.split(","):
        if not (match := _RANGE.fullmatch(part)):
            raise ValueError(f"array indices look like 1-6:2,8, and not like {text[:40]!r}")
        span = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
        if len(found) + len(span) > MAX_WORKUNITS:
            raise TooManyIndices(f"an array may have {MAX_WORKUNITS:,} elements")
        found += span
    return found
