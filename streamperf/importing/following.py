"""Keeping up with a file that grows and is rotated or truncated, or with a folder of daily files."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from streamperf.formats.reading import UnreadableFile
from streamperf.importing.bookmarks import (
    Bookmark,
    find_marked,
    holds_last_line,
    rotated_next,
    starts_as_marked,
)
from streamperf.importing.files import FileReader, display_name
from streamperf.importing.folders import DailyFiles
from streamperf.importing.options import ImportOptions
from streamperf.importing.streams import POLL_SECONDS, GrowingFile, Stream, is_compressed


def follow(
    path: str,
    options: ImportOptions,
    bookmark: Bookmark,
    note: Callable[[str], None],
    before_waiting: Callable[[], None],
) -> Iterator[FileReader]:
    """A reader for each file that has had this name since `bookmark`. Read each to its end."""
    memory: dict[str, Any] = {}

    def read(stream: Stream) -> Iterator[FileReader]:
        nonlocal bookmark
        with stream:
            start = _start_in(stream.path, bookmark, note)
            yield (reader := FileReader(stream, options, note, start, memory))
        bookmark = reader.bookmark()

    def rest_of_marked() -> str | None:
        marked = find_marked(path, bookmark)
        if marked is None and bookmark.lines and not holds_last_line(path, bookmark):
            note("its earlier content is gone, so it is read from its start")
        return None if marked == path else marked

    rotated = rest_of_marked()
    while True:
        while rotated:
            note(f"it was rotated; reading {display_name(rotated)} first")
            yield from read(older := Stream(rotated))
            rotated = rotated_next(path, older.status)
        yield from read(stream := _open_when_there(path, note, before_waiting))
        if not stream.ended:
            raise UnreadableFile("it cannot be followed past its damage")
        # What was written just before a truncation may be in a copy.
        rotated = rest_of_marked() if stream.truncated else rotated_next(path, stream.status)


def follow_folder(
    folder: str,
    options: ImportOptions,
    bookmark: Bookmark,
    noter: Callable[[str], Callable[[str], None]],
    before_waiting: Callable[[], None],
) -> Iterator[FileReader]:
    """A reader for each day's file from `bookmark` on. A file ends when that of a later day appears."""
    files = DailyFiles(folder)
    memory: dict[str, Any] = {}
    if eve := files.before(bookmark.day):
        # What was running at midnight is told of in the day before.
        with suppress(UnreadableFile, OSError), Stream(eve.path) as earlier:
            deque(FileReader(earlier, options, lambda message: None, memory=memory), maxlen=0)
    file = files.of(bookmark.day) or files.after(bookmark.day)
    while True:
        if len(series := files.series()) > 1:
            raise UnreadableFile(
                f"it holds daily files of several names, {series[0]}* and {series[1]}*. Give each kind a folder."
            )
        while file is None:
            noter(folder)("waiting for a file with a date in its name, such as 20260131")
            before_waiting()
            time.sleep(POLL_SECONDS)
            file = files.after(bookmark.day)
        day, path = file
        has_successor = partial(files.has_later, day)
        closed = is_compressed(path) or (has_successor() and not files.is_fresh(path))
        with Stream(path) if closed else GrowingFile(path, before_waiting, has_successor) as stream:
            start = _start_in(path, bookmark, noter(path)) if day == bookmark.day else bookmark.at_start()
            yield (reader := FileReader(stream, options, noter(path), replace(start, day=day), memory))
        bookmark = reader.bookmark()
        rewritten = stream.truncated or (isinstance(stream, GrowingFile) and stream.is_replaced())
        file = (rewritten and files.of(day)) or files.after(day)


def _start_in(path: str, bookmark: Bookmark, note: Callable[[str], None]) -> Bookmark:
    if not bookmark.lines or starts_as_marked(path, bookmark):
        return bookmark
    if not holds_last_line(path, bookmark):
        return bookmark.at_start()
    note("its head was cut off. What is left is read again, and counts once")
    return bookmark.at_trimmed_start()


def _open_when_there(
    path: str, note: Callable[[str], None], before_waiting: Callable[[], None]
) -> GrowingFile:
    while True:
        try:
            return GrowingFile(path, before_waiting)
        except FileNotFoundError:
            note("waiting for the file to appear")
            before_waiting()
            time.sleep(POLL_SECONDS)
