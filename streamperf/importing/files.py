"""Reading one file in its format: checked rows, and bad ones with their place."""

import os
import time
from collections.abc import Callable, Iterator
from itertools import chain, takewhile
from typing import Any

from streamperf.errors import InvalidEvent
from streamperf.formats.reading import CheckedRow, Problem, ReadOptions, Row, UnreadableFile
from streamperf.formats.registry import FORMATS, load_format, recognise_format
from streamperf.formats.tally import Tally
from streamperf.importing.bookmarks import Bookmark, LineDigest, line_digest
from streamperf.importing.checking import check_events
from streamperf.importing.options import ImportOptions
from streamperf.importing.runs import named_source
from streamperf.importing.streams import STDIN, DamagedFile, Stream, read_lines
from streamperf.model.intake import OverLimit, Refusal
from streamperf.model.records import Rejected
from streamperf.model.rejects import rejected

HEAD_LINES = 200
_HEAD_CHARACTERS = 2**20
_MAX_HEADER_LINE = 4000
_MAX_REASON = 2000


def display_name(path: str) -> str:
    return "stdin" if path == STDIN else os.fsencode(path).decode(errors="replace")


def bad_row(
    path: str, reason: str, text: str = "", line: int | None = None, over_limit: bool = False
) -> Rejected:
    reason = reason[:_MAX_REASON].encode(errors="backslashreplace").decode()
    refusal = Refusal("limit" if over_limit else "invalid", reason, text.encode(errors="surrogateescape"))
    return rejected(refusal, time.time(), display_name(path), line=line)


class FileReader:
    """Reads a stream from its start. A followed one has a `start`, and what came before that is left out.

    A reader may depend on any earlier line, such as a header or a job's first row, so none is skipped unread.
    """

    def __init__(
        self,
        stream: Stream,
        options: ImportOptions,
        note: Callable[[str], None],
        start: Bookmark | None = None,
        memory: dict[str, Any] | None = None,
    ) -> None:
        self.stream = stream
        self._options = options
        self._note = note
        self._following = start is not None
        self._start = start or Bookmark()
        self._format = options.format or ("sacct" if options.columns else None)
        self._header = self._start.header
        self._done = LineDigest()
        self._last_line = self._last_done = ""
        self._memory = {} if memory is None else memory
        self._source = self._start.source
        self._kept = dict(self._start.kept)
        self._damage: DamagedFile | None = None
        self._lines = self._read_until_damage()
        self._tally = Tally()

    def tell_counts(self) -> bool:
        """Note what the reader has assumed or dropped since the last call. False if that is nothing."""
        messages = self._tally.drain() if self._done.lines >= self._start.lines else []
        for message in messages:
            self._note(message)
        return bool(messages)

    def bookmark(self) -> Bookmark:
        if self._done.lines <= self._start.lines:
            return self._start
        return Bookmark(
            lines=self._done.lines,
            digest=str(self._done),
            inode=self.stream.status.st_ino,
            format=self._format,
            header=self._header,
            last_digest=line_digest(self._last_done),
            trimmed=self._start.trimmed,
            kept=dict(self._kept),
            day=self._start.day,
            source=self._source,
        )

    def __iter__(self) -> Iterator[Row | Rejected]:
        head = self._read_head()
        if any(map(str.strip, head)):
            yield from self._read_rows(head)
            self.tell_counts()
        elif not self._damage:
            self._note("the file is empty")
        if self._damage:
            yield bad_row(self.stream.path, str(self._damage), self._damage.text, self._done.lines + 1)

    def _read_rows(self, head: list[str]) -> Iterator[Row | Rejected]:
        path, options = self.stream.path, self._options
        if "\0" in head[0][:4]:
            raise UnreadableFile("it is not UTF-8 text. Save it as UTF-8.")
        if head[0].startswith("PK\x03\x04"):
            raise UnreadableFile("it is a zip archive or a workbook. Unpack it, or save the sheet as CSV.")
        self._format = self._format_of(head)
        if self._format is None:
            raise UnreadableFile(
                f"its format is none of {', '.join(FORMATS)}. It starts: {head[0][:60]!r}. "
                "Name the format with --format, or give --columns for sacct output without a header."
            )
        own_header = tuple(takewhile(_is_header, head[:HEAD_LINES]))
        borrowed = () if any(map(str.strip, own_header)) else self._header
        self._header = borrowed or own_header
        lines = self._counted(chain(head, self._lines))
        if self._start.trimmed and not own_header:
            # What is left of a row that was cut may look like another row.
            lines = ("" if place == 0 else line for place, line in enumerate(lines))
        lines = chain(borrowed, lines)
        # The reader of events refuses bad bytes.
        if self._format != "events":
            lines = map(_replace_bad_bytes, lines)
        read_options = ReadOptions(
            source=options.source,
            timezone=options.timezone,
            columns=options.columns,
            path=path,
            note=self._note,
            following=self._following,
            tally=self._tally,
            memory=self._memory,
            kept=self._kept,
            recall=options.recall,
        )
        for item in load_format(self._format).read(lines, read_options):
            if self._done.lines < self._start.lines:
                continue
            line = item.line - len(borrowed)
            if isinstance(item, Problem):
                if line > 0 or not borrowed:
                    yield bad_row(path, item.reason, item.text, line, item.over_limit)
                continue
            if self._following and not self._source:
                self._source = named_source(item.events) or ""
            if type(item) is CheckedRow and not borrowed:
                yield item
                continue
            try:
                yield Row(max(line, 0), check_events(item.events))
            except InvalidEvent as error:
                text = self._last_line if line == self._done.lines + 1 else ""
                yield bad_row(path, str(error), text, max(line, 1), isinstance(error, OverLimit))

    def _read_head(self) -> list[str]:
        """Enough lines to tell the format. Where more may be long in coming, no more than that."""
        head, filled, size = [], 0, 0
        for line in self._lines:
            head.append(line)
            if not line.strip():
                continue
            filled, size = filled + 1, size + len(line)
            if filled >= HEAD_LINES or size >= _HEAD_CHARACTERS:
                break
            if self.stream.live and not _is_header(line):
                if self._format_of(head):
                    break
                if self._following:
                    self._note(
                        "its format is not recognised yet; waiting for more lines, or name it with --format"
                    )
        return head

    def _format_of(self, head: list[str]) -> str | None:
        return self._format or recognise_format(list(map(_replace_bad_bytes, head))) or self._start.format

    def _read_until_damage(self) -> Iterator[str]:
        try:
            yield from read_lines(self.stream)
        except DamagedFile as damage:
            self._damage = damage

    def _counted(self, lines: Iterator[str]) -> Iterator[str]:
        """A line is done once the reader asks for the next."""
        for line in lines:
            self._last_line = line
            yield line
            if self._following:
                self._done.add(line)
                self._last_done = line if line.strip() else self._last_done
                if self._done.lines == self._start.lines:
                    # These were told of before the restart.
                    self._tally.drain()
            else:
                self._done.lines += 1


def _is_header(line: str) -> bool:
    """Comments and column titles. Every row of every format has a digit."""
    start = line.lstrip()[:1]
    if len(line) > _MAX_HEADER_LINE or start in ("{", "["):
        return False
    return start in ("#", ";") or not any(map(str.isdigit, line))


def _replace_bad_bytes(line: str) -> str:
    return line if line.isascii() else line.encode(errors="surrogateescape").decode(errors="replace")
