"""Times that a file gives without their zone."""

import re
import time
from datetime import UTC, datetime

from streamperf.formats.reading import ReadOptions

# A time as written: Unix seconds, or what a clock on the wall showed.
Moment = float | datetime

_UNIX = re.compile(r"\d{9,13}(\.\d+)?|0", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[ T](\d\d?)(:\d\d:\d\d(?:[.,]\d+)?)", re.ASCII)
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}\b", re.ASCII)
# A scheduler's "never" is time 0, which is a moment of this day in any zone.
_FIRST_REAL = datetime(1970, 1, 2)
_LAST_REAL = datetime(2500, 1, 1)
_MILLISECONDS_FROM = 1e11


def moment(text: str) -> Moment | None:
    """A date and time with the year first, or Unix seconds or milliseconds. None for time 0."""
    if text[4:5] != "-" and _UNIX.fullmatch(text):
        number = float(text)
        return (number / 1000 if number >= _MILLISECONDS_FROM else number) or None
    written = _written(text)
    if written.tzinfo is not None:
        return max(written.timestamp(), 0) or None
    if written >= _LAST_REAL:
        raise ValueError("a time in this era")
    return written if written >= _FIRST_REAL else None


def _written(text: str) -> datetime:
    try:
        if len(text) >= len("2026-01-31T12:00"):
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    try:
        if match := _YEAR_FIRST.fullmatch(text):
            return datetime.fromisoformat("{}-{:0>2}-{:0>2}T{:0>2}{}".format(*match.groups()))
    except ValueError:
        pass
    hint = "; put the year first, since day and month can be confused" if _YEAR_LAST.match(text) else ""
    raise ValueError(f"a time such as 2026-01-31T12:00:00{hint}")


class WallClock:
    """Places times in `--timezone`, else in the local zone, and tells the user which when it first matters."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._told = False

    def readings(self, written: Moment) -> tuple[float, ...]:
        """What it may mean in Unix seconds: one time, or two in the hour that repeats when clocks go back."""
        if not isinstance(written, datetime):
            return (written,)
        if not self._told:
            self._tell()
        zone = self._options.timezone
        first = written.replace(tzinfo=zone).timestamp()
        second = written.replace(tzinfo=zone, fold=1).timestamp()
        return (first, second) if second > first else (first,)

    def abbreviation(self, seconds: float) -> str | None:
        """What the zone is called at that time, such as CEST."""
        return datetime.fromtimestamp(seconds, UTC).astimezone(self._options.timezone).tzname()

    def _tell(self) -> None:
        self._told = True
        if self._options.timezone is not None:
            self._options.note(f"times are read in the zone {self._options.timezone}")
        else:
            local = "/".join(dict.fromkeys(time.tzname))
            self._options.note(
                f"times name no zone, so they are read in the local one ({local}); --timezone chooses another"
            )
