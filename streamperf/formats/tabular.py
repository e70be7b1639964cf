"""The lines of a trace: comments, column titles and rows, however the file was saved."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from streamperf.formats.reading import FILLER, Problem, ReadOptions, Row

_COLUMN_TITLES = re.compile(r"\W*(job\W?_?(id|number)?|id)\W+submit", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.:/-])-?\d[\d.]*(?![\w:/-])")
# A title may hold a date or a version, and a damaged row has more numbers than this.
_MAX_TITLE_NUMBERS = 4
_MAX_TITLE_LINES = 5


def is_comment(line: str) -> bool:
    """A spreadsheet may have quoted the line."""
    return line.lstrip(' \t"')[:1] in ("#", ";")


def split_saved(line: str, width: int) -> list[str]:
    """The cells of a row of about `width`, whichever separator it was saved with. An empty one is -1."""
    for separator in "\t;|,":
        if line.count(separator) >= width // 2:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise ValueError(f"the row cannot be split into fields: {error}") from None
            while len(cells) > width and not cells[-1].strip():
                cells.pop()
            return [cell.strip() or "-1" for cell in cells]
    return line.split()


def data_lines(head: Sequence[str]) -> list[str]:
    return [line for line in head if line.strip(FILLER) and not is_comment(line)]


def read_table(
    lines: Iterable[str],
    options: ReadOptions,
    read_row: Callable[[int, str], Iterable[Row]],
    read_comment: Callable[[str], None] = lambda line: None,
) -> Iterator[Row | Problem]:
    """Call `read_row` for each row, and report the ValueError it raises.

    A few lines of text above the file's header or its first row are its title.
    """
    title: list[Problem] | None = []
    for number, line in enumerate(lines, 1):
        if not line.strip(FILLER):
            continue
        if is_comment(line) or _COLUMN_TITLES.match(line):
            if title:
                options.count("skipped as a title", title[0].line, "line", len(title))
            title = None
            read_comment(line)
            continue
        items: Iterable[Row | Problem]
        try:
            items = read_row(number, line)
        except ValueError as error:
            problem = Problem(number, str(error), line)
            if title is not None and len(title) < _MAX_TITLE_LINES and _is_title(line):
                title.append(problem)
                continue
            items = [problem]
        if title:
            options.count("skipped as a title", title[0].line, "line", len(title))
        title = None
        yield from items
    yield from title or ()


def _is_title(line: str) -> bool:
    return not line.lstrip(FILLER)[0].isdigit() and len(_NUMBER.findall(line[:1000])) <= _MAX_TITLE_NUMBERS
