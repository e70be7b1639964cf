"""Several files as one series of batches."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from streamperf.errors import StreamperfError
from streamperf.formats.reading import Recall, Row, UnreadableFile
from streamperf.importing.batches import Batch, Handoff, Outlet
from streamperf.importing.bookmarks import Bookmark
from streamperf.importing.files import FileReader, bad_row, display_name
from streamperf.importing.folders import DailyFiles
from streamperf.importing.following import follow, follow_folder
from streamperf.importing.options import ImportOptions
from streamperf.importing.replay import replay
from streamperf.importing.report import Report
from streamperf.importing.streams import STDIN, Stream, is_compressed
from streamperf.model.events import Event
from streamperf.text import counted

# How often a followed file's counts are told.
_TELL_SECONDS = 600


class Importer:
    """Making one refuses any file that is missing or in no known format, before anything is published."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], options: ImportOptions | None = None) -> None:
        self.options = options or ImportOptions()
        named = [os.fspath(path) for path in paths]
        self.paths = list(dict.fromkeys(file for path in named for file in self._files_of(path)))
        for path in self.paths:
            self._check(path)
        self.followed = [path for path in self.paths if self.options.follow and _can_grow(path)]
        endless = self.options.follow or any(map(_is_pipe, self.paths))
        self._report = Report(None if endless else sum(map(os.path.getsize, self.paths)))
        self._handoff = Handoff()
        self._memory: dict[str, Any] = {}
        self.summary = self._report.summary
        for folder in filter(os.path.isdir, named):
            if undated := DailyFiles(folder).undated():
                self._noter(folder)(
                    f"skipped {counted(len(undated), 'file')} with no date in the name, such as {undated[0]}"
                )

    def batches(
        self, bookmarks: Mapping[str, Bookmark] | None = None, recall: Recall | None = None
    ) -> Iterator[Batch]:
        """Checked events and bad rows, with progress on stderr. Call it once.

        It never blocks for more than half a second: while there is nothing to read, its batches are empty.
        """
        self.options = replace(self.options, recall=recall)
        readers: list[Callable[[Outlet], None]] = [
            partial(self._follow, path, (bookmarks or {}).get(path, Bookmark())) for path in self.followed
        ]
        readers.append(partial(self._read, [path for path in self.paths if path not in self.followed]))
        self._report.open()
        with closing(self):
            for batch in self._handoff.run(readers):
                self.summary.rows += batch.rows
                self.summary.events += len(batch.events)
                for bad in batch.rejected:
                    self._report.bad_row(bad)
                self._report.advance(batch.bytes_read)
                yield batch

    def warn(self, message: str) -> None:
        self._report.note(f"warning: {message}")

    def stop(self) -> None:
        """End `batches` early. A signal handler may call this."""
        self._handoff.stop()

    def close(self) -> None:
        """Stop, and take the progress bar down, even while another thread waits for a batch."""
        self.stop()
        self._report.close()

    def _files_of(self, path: str) -> list[str]:
        if not os.path.isdir(path):
            return [path]
        try:
            files = [file.path for file in DailyFiles(path).all()]
        except OSError as error:
            raise StreamperfError(f"cannot read {display_name(path)}: {error.strerror}") from None
        if not (files or self.options.follow):
            raise StreamperfError(
                f"cannot read {display_name(path)}: it is a directory, and no file in it has a date in its "
                "name, such as 20260131. Name the files."
            )
        return [path] if self.options.follow else files

    def _check(self, path: str) -> None:
        if _is_pipe(path) or os.path.isdir(path):
            return
        try:
            with Stream(path) as stream:
                # A followed file may be in the middle of its first line.
                if not self.options.follow:
                    next(iter(FileReader(stream, self.options, lambda message: None)), None)
        except UnreadableFile as error:
            raise UnreadableFile(f"cannot import {display_name(path)}: {error}") from None
        except OSError as error:
            to_come = isinstance(error, FileNotFoundError) and os.path.isdir(os.path.dirname(path) or ".")
            if not (self.options.follow and to_come):
                raise StreamperfError(f"cannot read {display_name(path)}: {error.strerror}") from None

    def _read(self, paths: Sequence[str], outlet: Outlet) -> None:
        files = [self._events_in(path, outlet) for path in paths]
        if self.options.speed is None:
            rows: Iterable[Sequence[Event]] = (events for file in files for events in file)
        else:
            traces = [(event for events in file for event in events) for file in files]
            rows = ([event] for event in replay(traces, self.options.speed, outlet.before_waiting))
        for events in rows:
            outlet.batch.events += events
            outlet.send_if_full()

    def _events_in(self, path: str, outlet: Outlet) -> Iterator[Sequence[Event]]:
        try:
            with Stream(path, outlet.before_waiting) as stream:
                reader = FileReader(stream, self.options, self._noter(path), memory=self._memory)
                yield from _rows(reader, outlet)
        except (UnreadableFile, OSError) as error:
            outlet.batch.rejected.append(bad_row(path, str(error)))

    def _follow(self, path: str, bookmark: Bookmark, outlet: Outlet) -> None:
        current, next_telling = path, 0.0

        def mark(reader: FileReader, batch: Batch) -> None:
            nonlocal bookmark, next_telling
            if (reached := reader.bookmark()).lines and reached != bookmark:
                batch.bookmarks[path] = bookmark = reached
            if not batch.events and time.monotonic() >= next_telling and reader.tell_counts():
                next_telling = time.monotonic() + _TELL_SECONDS

        if os.path.isdir(path):
            readers = follow_folder(path, self.options, bookmark, self._noter, outlet.before_waiting)
        else:
            readers = follow(path, self.options, bookmark, self._noter(path), outlet.before_waiting)
        try:
            for reader in readers:
                current = reader.stream.path
                outlet.before_sending = partial(mark, reader)
                for events in _rows(reader, outlet):
                    outlet.batch.events += events
                    outlet.send_if_full()
                outlet.send()
        except (UnreadableFile, OSError) as error:
            outlet.batch.rejected.append(bad_row(current, str(error)))

    def _noter(self, path: str) -> Callable[[str], None]:
        return lambda message: self._report.note(f"{display_name(path)}: {message}")


def _rows(reader: FileReader, outlet: Outlet) -> Iterator[Sequence[Event]]:
    """The events of each good row. Bad rows and progress go straight into the batch."""
    position = 0
    for item in reader:
        outlet.batch.bytes_read += reader.stream.position - position
        position = reader.stream.position
        if isinstance(item, Row):
            outlet.batch.rows += item.line > 0
            yield item.events
        else:
            outlet.batch.rejected.append(item)
            outlet.send_if_full()


def _can_grow(path: str) -> bool:
    return not _is_pipe(path) and not (os.path.isfile(path) and is_compressed(path))


def _is_pipe(path: str) -> bool:
    """Whether it can be read only once."""
    return path == STDIN or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))
