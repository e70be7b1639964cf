"""Numbers, sizes and durations as schedulers print them. Each parser raises ValueError for anything else."""

import re

GIBIBYTE = 2**30

_NUMBER = r"\d{1,20}(?:\.\d{1,19}|,\d{1,2})?(?:E[+-]\d\d)?"
_DECIMAL = re.compile(_NUMBER, re.ASCII)
# A spreadsheet may have written this for 1200.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}", re.ASCII)
_WHOLE = re.compile(r"-?\d{1,18}", re.ASCII)
_SIZE = re.compile(rf"({_NUMBER})\s?([KMGTPE]?)(I?B)?", re.ASCII | re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,6})-)?(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d(?:[.,]\d{1,9})?)", re.ASCII)
_SPAN_PART = rf"({_NUMBER}) ?(ms|[dhms])\s*"
_SPAN_PARTS = re.compile(_SPAN_PART, re.ASCII | re.IGNORECASE)
_SPAN = re.compile(rf"(?:{_SPAN_PART}){{1,5}}", re.ASCII | re.IGNORECASE)
_BYTES = {prefix: 1024**power for power, prefix in enumerate("KMGTPE", 1)}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def rounded(number: float, digits: int) -> float:
    """`round` goes through decimal text, which is slow, and most numbers in a log are whole already."""
    return number if number % 1 == 0 else round(number, digits)


def whole(text: str) -> int:
    if _WHOLE.fullmatch(text):
        return int(text)
    if not _DECIMAL.fullmatch(text):
        raise ValueError("a whole number")
    if _THOUSANDS.fullmatch(text) or not (number := decimal(text)).is_integer():
        raise ValueError("a whole number: a count has no fraction and no thousands separator")
    return int(number)


def count(text: str) -> int:
    if (number := whole(text)) < 0:
        raise ValueError("a number from 0 on")
    return number


def decimal(text: str) -> float:
    """A comma is the decimal mark, except before three digits, where it may as well mark thousands."""
    if _DECIMAL.fullmatch(text):
        return float(text.replace(",", "."))
    raise ValueError("a number such as 85.2")


def size(text: str, bare: int = 1) -> int:
    """`48G` or `14.2 MB` in bytes, in steps of 1,024. A number without a unit counts `bare` bytes."""
    if not (match := _SIZE.fullmatch(text)) or _THOUSANDS.fullmatch(text):
        raise ValueError("a size such as 48G or 14.2 MB")
    number, prefix, suffix = match.groups()
    unit: int = _BYTES[prefix.upper()] if prefix else 1 if suffix else bare
    return int(number) * unit if number.isdigit() else round(float(number.replace(",", ".")) * unit)


def clock_duration(text: str) -> float:
    """`1-02:03:04`, `02:03:04` or `03:04.567` in seconds."""
    match = _CLOCK.fullmatch(text)
    if not match or (match[1] and not match[2]):
        raise ValueError("a duration such as 1-02:03:04 or 03:04.567")
    days, hours, minutes, seconds = match.groups("0")
    total = int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
    return rounded(total, 6)


def spelled_duration(text: str) -> float:
    """`1m 20s` or `241ms` in seconds. A number without a unit is milliseconds."""
    if _DECIMAL.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        return decimal(text) / 1000
    if not _SPAN.fullmatch(text):
        raise ValueError("a duration such as 1m 20s")
    seconds = 0.0
    for number, unit in _SPAN_PARTS.findall(text):
        seconds += float(number.replace(",", ".")) * _SECONDS[unit.lower()]
    return rounded(seconds, 6)
