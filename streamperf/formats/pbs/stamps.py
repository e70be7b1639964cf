"""The moment that a line's local time means. Only some lines hold Unix times too, and they show the zone."""

from datetime import datetime, timedelta

from streamperf.formats.localtime import WallClock
from streamperf.formats.reading import ReadOptions

_EPOCH = datetime(1970, 1, 1)
# Every zone is a multiple of this away from UTC, and at most that far.
_ZONE_STEP = 900
_MAX_OFFSET = 14 * 3600
# A line is written this soon after the moment that it tells of.
_MAX_DELAY = 60


class Stamps:
    def __init__(self) -> None:
        # How far the server's clock was last seen to be ahead of UTC, and when.
        self.offset: int | None = None
        self._seen_at = 0

    def learn(self, stamp: int, moment: int) -> None:
        """A line with this stamp was written at about this moment."""
        offset = (stamp - moment + _MAX_DELAY) // _ZONE_STEP * _ZONE_STEP
        if abs(stamp - moment - offset) <= _MAX_DELAY and abs(offset) <= _MAX_OFFSET:
            self.offset, self._seen_at = offset, stamp

    def moment(self, stamp: int, clock: WallClock, options: ReadOptions) -> int:
        if self.offset is None:
            return int(clock.readings(_EPOCH + timedelta(seconds=stamp))[0])
        if stamp - self._seen_at < _ZONE_STEP and stamp >= self._seen_at:
            return stamp - self.offset
        # The clocks may have changed since. A zone that fitted the log then knows of that.
        then, now = (_zone_offset(at, options) for at in (self._seen_at, stamp))
        return stamp - (now if then == self.offset else self.offset)


def _zone_offset(stamp: int, options: ReadOptions) -> int:
    return stamp - int((_EPOCH + timedelta(seconds=stamp)).replace(tzinfo=options.timezone).timestamp())
