"""One row of a table whose columns its user chose, and whose writer escapes nothing."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

# A row's parsed cells by the name of their column. Empty cells are left out.
Cells = dict[str, Any]
Parser = Callable[[str], Any]

MAX_STRAY_SEPARATORS = 1000
_REMEMBERED_VALUES = 2048
_MAX_REMEMBERED_ITEMS = 32


class Schema(NamedTuple):
    """What a format knows of its columns, by their names in lower case."""

    # The columns that are read. A parser raises ValueError with what it expected, and gives None for "absent".
    parsers: Mapping[str, Parser]
    # The columns of users' text, which may hold the separator and line breaks.
    free_text: frozenset[str]
    # The columns that say what a row is about.
    keys: frozenset[str]
    # The columns that the writer always fills, which keeps a realignment from sliding onto empty fields.
    filled: frozenset[str]
    # The first is the format's own.
    separators: str
    absent: frozenset[str]


class Misfit(ValueError):
    """Text that is not a row."""


def column_name(title: str) -> str:
    """`JobName%30` or ` Job_Name` as `jobname`."""
    return re.sub(r'[\s_"\ufeff]|(?<=.)%-?\d+$', "", title).lower()


class _Column(dict[str, Any]):
    """Gives a field's value, or None for an absent one. Most fields repeat, so recent values are kept."""

    __slots__ = ("_absent", "_parser", "_title")

    def __init__(self, title: str, parser: Parser, absent: frozenset[str]) -> None:
        self._title = title
        self._parser = parser
        self._absent = absent

    def __missing__(self, field: str) -> Any:
        text = field.strip()
        try:
            value = None if text in self._absent else self._parser(text)
        except ValueError as error:
            raise Misfit(f"{self._title} is {text[:80]!r}, but must be {error}") from None
        if len(self) >= _REMEMBERED_VALUES:
            self.clear()
        if len(field) < 200 and (type(value) is not tuple or len(value) <= _MAX_REMEMBERED_ITEMS):
            self[field] = value
        return value


class Columns:
    """The columns of one file, in their order."""

    def __init__(self, titles: Sequence[str], separator: str, schema: Schema) -> None:
        self.names = [column_name(title) for title in titles]
        self.separator = separator
        self._titles = [title.strip(' "') for title in titles]
        self._schema = schema
        # A spreadsheet quotes its cells. Between pipes, a quote is an ordinary character.
        self._quoted = separator != "|" or titles[0].startswith('"')
        self._free = [i for i, name in enumerate(self.names) if name in schema.free_text]
        self._read = {
            i: _Column(self._titles[i], parser, frozenset({""}) if i in self._free else schema.absent)
            for i, name in enumerate(self.names)
            if (parser := schema.parsers.get(name))
        }
        # A bound lookup is faster than subscripting a subclass of dict.
        self._lookups = [(self.names[i], i, column.__getitem__) for i, column in self._read.items()]

    def parse(self, text: str) -> Cells:
        """The cells of a row, which may span lines. Raises Misfit unless they can be told for certain."""
        fields = self._split(text)
        width = len(self.names)
        if len(fields) == width + 1 and not fields[-1]:
            # `sacct --parsable` ends each row with a separator.
            try:
                return self._parsed(fields[:-1], "\n" in text)
            except Misfit:
                pass
        if len(fields) == width:
            return self._parsed(fields, "\n" in text)
        if width < len(fields) <= width + MAX_STRAY_SEPARATORS and self._free:
            return self._realigned(fields)
        raise self._wrong_width(fields)

    def opens_row(self, line: str) -> bool:
        """Whether the line starts as only a row does, and so cannot be the rest of a field."""
        lead = range(self._free[0] if self._free else len(self.names))
        fields = line.split(self.separator, len(lead))
        keyed = any(self.names[i] in self._schema.keys and fields[i] for i in lead[: len(fields) - 1])
        return keyed and len(fields) > len(lead) > 1 and self._fit(fields, lead, 0)

    def _split(self, text: str) -> list[str]:
        if self._quoted and '"' in text:
            try:
                return next(csv.reader([text], delimiter=self.separator, skipinitialspace=True, strict=True))
            except csv.Error:
                pass
        return text.split(self.separator)

    def _parsed(self, fields: Sequence[str], spans_lines: bool) -> Cells:
        if spans_lines and any("\n" in field for i, field in enumerate(fields) if i not in self._free):
            raise Misfit("a line break falls outside the columns of free text")
        return {
            name: value for name, i, look_up in self._lookups if (value := look_up(fields[i])) is not None
        }

    def _realigned(self, fields: list[str]) -> Cells:
        """Give the stray separators to the columns of free text, so that all others have their type.

        Any way to do so lies between the one that gives them early and the one that gives them late.
        """
        strays = len(fields) - len(self.names)
        # The runs of other columns between those of free text, each of which is shifted as a whole.
        runs = [range(left + 1, right) for left, right in zip(self._free, self._free[1:], strict=False)]
        least = self._shifts(fields, runs, 0, lambda shift: range(shift, strays + 1))
        most = self._shifts(fields, runs[::-1], strays, lambda shift: range(shift, -1, -1))[::-1]
        try:
            late, early = (self._parsed(self._joined(fields, [0, *s, strays]), True) for s in (least, most))
        except Misfit as error:
            raise self._wrong_width(fields, f", and no realignment fits: {error}") from None
        if unsure := [
            title
            for title, name in zip(self._titles, self.names, strict=True)
            if late.get(name) != early.get(name)
        ]:
            raise self._wrong_width(fields, f", and it cannot be told what belongs to {', '.join(unsure)}")
        return late

    def _shifts(
        self, fields: list[str], runs: list[range], shift: int, candidates: Callable[[int], Iterable[int]]
    ) -> list[int]:
        shifts = []
        for run in runs:
            fitting = next((tried for tried in candidates(shift) if self._fit(fields, run, tried)), None)
            if fitting is None:
                raise self._wrong_width(fields, ", and no realignment fits")
            shifts.append(shift := fitting)
        return shifts

    def _fit(self, fields: list[str], run: range, shift: int) -> bool:
        for index in run:
            text = fields[index + shift]
            if "\n" in text or (not text and self.names[index] in self._schema.filled):
                return False
            try:
                if index in self._read:
                    self._read[index][text]
            except Misfit:
                return False
        return True

    def _joined(self, fields: list[str], shifts: list[int]) -> list[str]:
        """`shifts` has the number of stray separators before each column of free text, and after the last."""
        joined = list(fields)
        for index, before, after in zip(self._free, shifts, shifts[1:], strict=False):
            span = slice(index, index + after - before + 1)
            joined[span] = [self.separator.join(joined[span])]
        return joined

    def _wrong_width(self, fields: list[str], why: str = "") -> Misfit:
        return Misfit(f"the row has {len(fields)} fields for {len(self.names)} columns{why}")
