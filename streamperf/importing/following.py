"""Keeping up with a file that grows, and is rotated or truncated."""

import time
from collections.abc import Callable, Iterator

from streamperf.formats.reading import UnreadableFile
from streamperf.importing.bookmarks import Bookmark, find_marked, rotated_next, starts_as_marked
from streamperf.importing.files import FileReader, display_name
from streamperf.importing.options import ImportOptions
from streamperf.importing.streams import POLL_SECONDS, GrowingFile, Stream


def follow(
    path: str,
    options: ImportOptions,
    bookmark: Bookmark,
    note: Callable[[str], None],
    before_waiting: Callable[[], None],
) -> Iterator[FileReader]:
    """A reader for each file that has had this name since `bookmark`. Read each to its end."""

    def read(stream: Stream) -> Iterator[FileReader]:
        nonlocal bookmark
        with stream:
            if not starts_as_marked(stream.path, bookmark):
                bookmark = bookmark.at_start()
            yield (reader := FileReader(stream, options, note, bookmark))
        bookmark = reader.bookmark()

    def rest_of_marked() -> str | None:
        marked = find_marked(path, bookmark)
        if marked is None and bookmark.lines:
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
