"""Summaries and records as JSON lines or CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from streamperf.model.codec import encode_json
from streamperf.text import printable

# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")


def json_lines(rows: Iterable[object], names: Sequence[str]) -> Iterator[str]:
    for row in rows:
        yield encode_json({name: _value(row, name) for name in names}).decode()


def csv_lines(rows: Iterable[object], names: Sequence[str]) -> Iterator[str]:
    yield ",".join(names)
    for row in rows:
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(_cell(_value(row, name)) for name in names)
        yield line.getvalue()


def _value(row: object, name: str) -> object:
    """Numbers have the six decimals of the file, without the noise that adding them leaves."""
    value = getattr(row, name)
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else round(value, 6)
    return value


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" * value.lstrip().startswith(_FORMULA_STARTS) + printable(value)
    return value
