"""CSV that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from streamperf.text import printable

# A spreadsheet that splits at semicolons starts a new cell after each, whatever the quotes say.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """One line a row. Text that would start a formula gets an apostrophe in front, and None is empty."""
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\n")
    for row in rows:
        writer.writerow(
            [inert(cell) if isinstance(cell, str) and not cell.isalnum() else cell for cell in row]
        )
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def inert(text: str) -> str:
    return _FORMULA.sub(r"\1'", printable(text))
