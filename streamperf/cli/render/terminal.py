"""Tables and JSON lines in which users' text stays text."""

import json
from collections.abc import Iterable, Sequence

import click
import msgspec
from rich.cells import cell_len, set_cell_size

from streamperf.text import printable


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def json_line(record: object) -> str:
    """In ASCII, so that it holds nothing that a terminal would obey."""
    return json.dumps(msgspec.to_builtins(record), separators=(",", ":"))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """A heading that starts with `>` puts its column on the right."""
    cells = [[heading.lstrip(">") for heading in headings], *([printable(c) for c in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, heading: str) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if heading.startswith(">") else cell + gap

    return [indent + "  ".join(map(padded, row, widths, headings)).rstrip() for row in cells]


def clipped(text: str, width: int) -> str:
    """Without its middle, since long names tend to differ at their ends."""
    if cell_len(text := printable(text)) <= width:
        return text
    end = set_cell_size(text[: -width - 1 : -1], (width - 3) // 2)[::-1]
    return set_cell_size(text, width - 3 - cell_len(end)) + "..." + end
