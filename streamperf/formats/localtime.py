"""Times that a file gives without their zone."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product

from streamperf.formats.reading import ReadOptions

# A time as written: Unix seconds, or what a clock on the wall showed.
Moment = float | datetime

_EPOCH = datetime(1970, 1, 1)
_UNIX = re.compile(r"\d{9,13}(\.\d+)?|0", re.ASCII)
# How spreadsheets spell dates, less those in which day and month can be confused.
_DATES = ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y")
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}\b", re.ASCII)
# A scheduler's "never" is time 0, which is before this in any zone.
_FIRST_REAL = datetime(1970, 1, 4)
_LAST_REAL = datetime(2500, 1, 1)
_MILLISECONDS_FROM = 1e11


def moment(text: str) -> Moment | None:
    """A date and time, or Unix seconds or milliseconds. None for time 0."""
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
        return datetime.fromisoformat(text if len(text) >= len("2026-01-31T12:00") else "")
    except ValueError:
        pass
    for date, clock in product(_DATES, _CLOCKS) if len(text) < 40 and ":" in text else ():
        with suppress(ValueError):
            return datetime.strptime(text, f"{date} {clock}")
    hint = "; put the year first, since day and month can be confused" if _YEAR_LAST.match(text) else ""
    raise ValueError(f"a time such as 2026-01-31T12:00:00{hint}")


class WallClock:
    """Places times in `--timezone`, else in the local zone, and tells the user which when it first matters."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        # The zone's offset by day, or None around a change of the clocks.
        self._offsets: dict[int, float | None] = {}

    def readings(self, written: Moment | None) -> tuple[float, ...]:
        """What it may mean in Unix seconds: one time, or two in the hour that repeats when clocks go back."""
        if not isinstance(written, datetime):
            return () if written is None else (written,)
        since = written - _EPOCH
        if since.days not in self._offsets:
            self._learn(since.days)
        if (offset := self._offsets[since.days]) is not None:
            return (since.total_seconds() - offset,)
        first, second = self._placed(written, 0), self._placed(written, 1)
        return (first, second) if second > first else (first,)

    def abbreviation(self, seconds: float) -> str | None:
        """What the zone is called at that time, such as CEST."""
        return datetime.fromtimestamp(seconds, UTC).astimezone(self._options.timezone).tzname()

    def _placed(self, written: datetime, fold: int) -> float:
        return written.replace(tzinfo=self._options.timezone, fold=fold).timestamp()

    def _learn(self, day: int) -> None:
        if not self._offsets:
            self._tell()
        before, after = (
            near * 86400 - self._placed(_EPOCH + timedelta(near), 0) for near in (day - 1, day + 2)
        )
        self._offsets[day] = before if before == after else None

    def _tell(self) -> None:
        if self._options.timezone is not None:
            self._options.note(f"times are read in the zone {self._options.timezone}")
        else:
            local = "/".join(dict.fromkeys(time.tzname))
            self._options.note(
                f"times name no zone, so they are read in the local one ({local}); --timezone chooses another"
            )
