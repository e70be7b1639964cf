"""Keeping up with a file that grows, and is rotated or truncated."""

import os
import time
from collections.abc import Callable, Iterator

from streamperf.importing.bookmarks import Bookmark, find_marked, rotated_after
from streamperf.importing.files import FileReader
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
            yield (reader := FileReader(stream, options, note, bookmark))
        bookmark = reader.bookmark()

    # The file that was read to its end last. Without one, the bookmark's file may hold more.
    finished: os.stat_result | None = None
    while True:
        if finished is None:
            marked = find_marked(path, bookmark)
            if marked is None:
                bookmark = bookmark.at_start()
            elif marked != path:
                note(f"it was rotated; reading the rest of {marked}")
                yield from read(stream := Stream(marked))
                finished = stream.status
        if finished is not None:
            for rotated in rotated_after(path, finished):
                bookmark = bookmark.at_start()
                yield from read(Stream(rotated))
            bookmark = bookmark.at_start()
        yield from read(stream := _open_when_there(path, note, before_waiting))
        finished = None if stream.truncated else stream.status


def _open_when_there(path: str, note: Callable[[str], None], before_waiting: Callable[[], None]) -> Stream:
    while True:
        try:
            return GrowingFile(path, before_waiting)
        except FileNotFoundError:
            note("waiting for the file to appear")
            before_waiting()
            time.sleep(POLL_SECONDS)
