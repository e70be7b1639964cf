"""Summaries and records as JSON lines or CSV."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from streamperf.formats.cells import csv_lines as guarded_csv
from streamperf.model.codec import encode_json


def json_lines(rows: Iterable[object], names: Sequence[str]) -> Iterator[str]:
    for row in rows:
        yield encode_json({name: _value(row, name) for name in names}).decode()


def csv_lines(rows: Iterable[object], names: Sequence[str]) -> Iterator[str]:
    cells = ([_value(row, name) for name in names] for row in rows)
    return (line.removesuffix("\n") for line in guarded_csv(chain([names], cells)))


def _value(row: object, name: str) -> object:
    """Numbers have the six decimals of the file, without the noise that adding them leaves."""
    value = getattr(row, name)
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else round(value, 6)
    return value
