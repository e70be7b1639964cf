"""A folder with a log for each day, as PBS keeps."""

import os
import re
import time
from typing import NamedTuple

from streamperf.importing import streams

# What follows the date may only say how the file is stored, so that `20260131.bak` is no day of its own.
_DAILY = re.compile(r"(\D*)(\d{4})-?(0[1-9]|1[0-2])-?([0-3]\d)(?:\.(?:log|txt))?(?:\.(?:gz|xz|bz2|zst))?")
_LISTING_SECONDS = 1.0


class DailyFile(NamedTuple):
    day: str
    path: str


class DailyFiles:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._latest, self._listed_at = "", 0.0

    def all(self) -> list[DailyFile]:
        """In order of their days. A day's plain file comes before its compressed copy, which may be unfinished."""
        dated = ((_DAILY.fullmatch(name), os.path.join(self._folder, name)) for name in self._names())
        return sorted(DailyFile("".join(match.groups()[1:]), path) for match, path in dated if match)

    def series(self) -> list[str]:
        """The different beginnings of the names."""
        return sorted({match[1] for name in self._names() if (match := _DAILY.fullmatch(name))})

    def undated(self) -> list[str]:
        return sorted(name for name in self._names() if not _DAILY.fullmatch(name))

    def of(self, day: str) -> DailyFile | None:
        return next((file for file in self.all() if file.day == day), None)

    def after(self, day: str) -> DailyFile | None:
        return next((file for file in self.all() if file.day > day), None)

    def before(self, day: str) -> DailyFile | None:
        return self.of(max((file.day for file in self.all() if file.day < day), default=""))

    def has_later(self, day: str) -> bool:
        """Cheap enough to ask at every poll, in a folder of many years."""
        if time.monotonic() - self._listed_at > _LISTING_SECONDS:
            self._latest = max((file.day for file in self.all()), default="")
            self._listed_at = time.monotonic()
        return self._latest > day

    def is_fresh(self, path: str) -> bool:
        """Whether its writer may not be done with it."""
        return time.time() - os.path.getmtime(path) < streams.ROTATION_QUIET_SECONDS

    def _names(self) -> list[str]:
        with os.scandir(self._folder) as entries:
            return [entry.name for entry in entries if entry.is_file() and not entry.name.startswith(".")]
