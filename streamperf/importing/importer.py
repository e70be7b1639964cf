"""Several files as one series of batches."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial

from streamperf.errors import StreamperfError
from streamperf.formats.reading import Row, UnreadableFile
from streamperf.importing.batches import Batch, Handoff, Outlet
from streamperf.importing.bookmarks import Bookmark
from streamperf.importing.files import FileReader, bad_row, display_name
from streamperf.importing.following import follow
from streamperf.importing.options import ImportOptions
from streamperf.importing.replay import replay
from streamperf.importing.report import Report
from streamperf.importing.streams import STDIN, Stream, is_gzipped
from streamperf.model.events import Event


class Importer:
    """Making one refuses any file that is missing or in no known format, before anything is published."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], options: ImportOptions | None = None) -> None:
        self.paths = list(dict.fromkeys(os.fspath(path) for path in paths))
        self.options = options or ImportOptions()
        for path in self.paths:
            self._check(path)
        self.followed = [path for path in self.paths if self.options.follow and _can_grow(path)]
        endless = self.options.follow or any(map(_is_pipe, self.paths))
        self._report = Report(None if endless else sum(map(os.path.getsize, self.paths)))
        self._handoff = Handoff()
        self.summary = self._report.summary

    def batches(self, bookmarks: Mapping[str, Bookmark] | None = None) -> Iterator[Batch]:
        """Checked events and bad rows, with progress on stderr. Call it once.

        It never blocks for more than half a second: while there is nothing to read, its batches are empty.
        """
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

    def stop(self) -> None:
        """End `batches` early. A signal handler may call this."""
        self._handoff.stop()

    def close(self) -> None:
        """Stop, and take the progress bar down, even while another thread waits for a batch."""
        self.stop()
        self._report.close()

    def _check(self, path: str) -> None:
        if _is_pipe(path):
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
                yield from _rows(FileReader(stream, self.options, self._noter(path)), outlet)
        except (UnreadableFile, OSError) as error:
            outlet.batch.rejected.append(bad_row(path, str(error)))

    def _follow(self, path: str, bookmark: Bookmark, outlet: Outlet) -> None:
        def mark(reader: FileReader, batch: Batch) -> None:
            nonlocal bookmark
            if (reached := reader.bookmark()).lines and reached != bookmark:
                batch.bookmarks[path] = bookmark = reached

        try:
            for reader in follow(path, self.options, bookmark, self._noter(path), outlet.before_waiting):
                outlet.before_sending = partial(mark, reader)
                for events in _rows(reader, outlet):
                    outlet.batch.events += events
                    outlet.send_if_full()
                outlet.send()
        except (UnreadableFile, OSError) as error:
            outlet.batch.rejected.append(bad_row(path, str(error)))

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
    return not _is_pipe(path) and not (os.path.isfile(path) and is_gzipped(path))


def _is_pipe(path: str) -> bool:
    """Whether it can be read only once."""
    return path == STDIN or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))
