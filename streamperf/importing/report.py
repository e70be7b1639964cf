"""What an import tells the user: progress, notes, bad rows and the closing summary."""

import sys
import time
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streamperf.model.records import Rejected
from streamperf.text import counted, printable

# Of the bad rows in one period, this many are shown. A followed file goes on for many periods.
SHOWN_BAD_ROWS = 20
_PERIOD_SECONDS = 600


@dataclass
class Summary:
    rows: int = 0
    events: int = 0
    bad_rows: int = 0
    # Pipes and followed files, which cannot be judged before the import starts.
    refused_files: int = 0

    @property
    def ok(self) -> bool:
        return not (self.bad_rows or self.refused_files)

    def __str__(self) -> str:
        text = f"{counted(self.rows, 'row')} read as {counted(self.events, 'event')}"
        text += f", {counted(self.bad_rows, 'bad row')} rejected"
        return text + (f", {counted(self.refused_files, 'file')} refused" if self.refused_files else "")


class Report:
    """Writes to stderr. The bar shows only on a terminal."""

    def __init__(self, total_bytes: int | None) -> None:
        self.summary = Summary()
        self._noted: set[str] = set()
        self._shown = 0
        self._period_start = time.monotonic()
        self._progress = Progress(
            TextColumn("importing"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            TimeRemainingColumn(),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._progress.add_task("", total=total_bytes)

    def open(self) -> None:
        if sys.stderr.isatty():
            self._progress.start()

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def advance(self, bytes_read: int) -> None:
        self._progress.update(self._task, advance=bytes_read, description=str(self.summary))

    def note(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            _say(message)

    def bad_row(self, bad: Rejected) -> None:
        if bad.line is None:
            self.summary.refused_files += 1
            _say(f"error: cannot import {bad.source}: {bad.reason}")
            return
        self.summary.bad_rows += 1
        if time.monotonic() - self._period_start > _PERIOD_SECONDS:
            self._period_start, self._shown = time.monotonic(), 0
        self._shown += 1
        if self._shown <= SHOWN_BAD_ROWS:
            _say(f"{bad.source}: line {bad.line}: {bad.reason}")
        elif self._shown == SHOWN_BAD_ROWS + 1:
            _say("further bad rows are counted, not shown; once published, they are all in rejected.jsonl")


def _say(message: str) -> None:
    sys.stderr.write(printable(message) + "\n")
