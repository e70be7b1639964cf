"""One row of a table whose columns its user chose, and whose writer escapes nothing."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import Any, NamedTuple

# A row's parsed cells by the name of their column. Empty cells are left out.
Cells = dict[str, Any]
Parser = Callable[[str], Any]

MAX_STRAY_SEPARATORS = 1000
_MAX_READINGS = 5000
_REMEMBERED_VALUES = 2048
_MAX_REMEMBERED_ITEMS = 32
_EMPTY = frozenset({""})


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
    # What stands for no value. In a column of names it may as well be a name, so those have their own.
    absent: frozenset[str]
    absent_name: frozenset[str] = frozenset({""})
    # Whether a row's fields, by column, agree with each other. It chooses among realignments that all fit.
    agrees: Callable[[Mapping[str, str]], bool] | None = None
    # Comments that mean something. Each is given as a record without cells.
    remark: re.Pattern[str] | None = None


class Misfit(ValueError):
    """Text that is not a row."""


class _NoFit(Misfit):
    """A row with stray separators that no column of free text can take."""


def column_name(title: str) -> str:
    """`JobName%30` or ` Job_Name` as `jobname`."""
    return re.sub(r'[\s_"\ufeff]|(?<=.)%-?\d+$', "", title).lower()


def _nothing(text: str) -> None:
    raise ValueError("empty")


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
        self._quoted = len(separator) == 1 and (separator in "\t,;" or titles[0].startswith('"'))
        self._free = [i for i, name in enumerate(self.names) if name in schema.free_text]
        self._read = {
            i: _Column(self._titles[i], parser, self._absent(i, parser))
            for i, name in enumerate(self.names)
            if (parser := schema.parsers.get(name))
        }
        # `sacct --parsable` ends the header and each row with a separator.
        if not self._quoted and not self.names[-1]:
            self._read[len(titles) - 1] = _Column("the text after the last separator", _nothing, _EMPTY)
        # Set by `parse` when it has put separators back into free text, for the caller to count and clear.
        self.realigned = False
        # A bound lookup is faster than subscripting a subclass of dict.
        self._lookups = [(self.names[i], i, column.__getitem__) for i, column in self._read.items()]

    def parse(self, text: str) -> Cells:
        """The cells of a row, which may span lines. Raises Misfit unless they can be told for certain."""
        fields = self._split(text)
        width = len(self.names)
        if len(fields) == width:
            return self._parsed(fields, "\n" in text)
        if not width < len(fields) <= width + MAX_STRAY_SEPARATORS:
            raise self._wrong_width(fields)
        try:
            cells = self._realigned(fields)
        except _NoFit:
            # A spreadsheet may pad its rows. An empty last field is real wherever it can be.
            if any(fields[width:]):
                raise
            return self._parsed(fields[:width], "\n" in text)
        self.realigned = True
        return cells

    def opens_row(self, line: str) -> bool:
        """Whether the line starts as only a row does, and so cannot be the rest of a field."""
        lead = range(self._free[0] if self._free else len(self.names))
        fields = line.split(self.separator, len(lead))
        keyed = any(self.names[i] in self._schema.keys and fields[i] for i in lead[: len(fields) - 1])
        return keyed and len(fields) > len(lead) > 1 and self._fit(fields, lead, 0)

    def resembles_row(self, line: str) -> bool:
        """Whether the line may be a damaged row, or the start of one."""
        fields = line.split(self.separator)
        if len(fields) > max(2, len(self.names) // 2):
            return True
        first = self._schema.parsers.get(self.names[0], str)
        if first is str:
            # The last field may have been cut.
            lead = range(min(len(fields) - 1, self._free[0] if self._free else len(self.names)))
            return bool(lead) and not any(" " in fields[i] for i in lead) and self._fit(fields, lead, 0)
        return bool(fields[0].strip()) and self._fit(fields, range(1), 0)

    @property
    def last_free_text(self) -> str | None:
        """The title of the last column, if that is free text and so may go on in the next lines."""
        return self._titles[-1] if self.names[-1] in self._schema.free_text else None

    def free_text_of(self, cells: Cells) -> tuple[object, ...]:
        return tuple(cells.get(self.names[index]) for index in self._free)

    def _absent(self, index: int, parser: Parser) -> frozenset[str]:
        if index in self._free:
            return _EMPTY
        return self._schema.absent_name if parser is str else self._schema.absent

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

        All ways to do so must give the same cells. Each lies between the one that gives the separators
        early and the one that gives them late.
        """
        strays = len(fields) - len(self.names)
        if not self._free:
            raise _NoFit(self._wrong_width(fields))
        # The runs of other columns between those of free text, each of which is shifted as a whole.
        runs = [range(left + 1, right) for left, right in zip(self._free, self._free[1:], strict=False)]
        least = self._shifts(fields, runs, 0, lambda shift: range(shift, strays + 1))
        most = self._shifts(fields, runs[::-1], strays, lambda shift: range(shift, -1, -1))[::-1]
        after = range(self._free[-1] + 1, len(self.names))
        if any(not fields[i + strays] and self.names[i] in self._schema.filled for i in after):
            raise _NoFit(self._wrong_width(fields, ", and no realignment fits"))
        try:
            late, early = (self._parsed(self._joined(fields, [0, *s, strays]), True) for s in (least, most))
        except Misfit as error:
            raise _NoFit(self._wrong_width(fields, f", and no realignment fits: {error}")) from None
        unsure = {i for i in self._read if late.get(self.names[i]) != early.get(self.names[i])}
        for run, low, high in zip(runs, least, most, strict=True):
            for shift in range(low + 1, high):
                if self._fit(fields, run, shift):
                    unsure |= {i for i in run if i in self._read and fields[i + shift] != fields[i + low]}
        if not unsure:
            return late
        agreeing = list(self._agreeing(fields, runs))
        if agreeing and all(cells == agreeing[0] for cells in agreeing):
            return agreeing[0]
        titles = ", ".join(self._titles[i] for i in sorted(unsure))
        raise self._wrong_width(fields, f", and it cannot be told what belongs to {titles}")

    def _agreeing(self, fields: list[str], runs: list[range]) -> Iterator[Cells]:
        """Each realignment whose fields agree with each other. None, if there are too many to try."""
        strays = len(fields) - len(self.names)
        if self._schema.agrees is None or comb(strays + len(runs), strays) > _MAX_READINGS:
            return
        for shifts in combinations_with_replacement(range(strays + 1), len(runs)):
            if all(self._fit(fields, run, shift) for run, shift in zip(runs, shifts, strict=True)):
                joined = self._joined(fields, [0, *shifts, strays])
                if self._schema.agrees(dict(zip(self.names, joined, strict=True))):
                    yield self._parsed(joined, True)

    def _shifts(
        self, fields: list[str], runs: list[range], shift: int, candidates: Callable[[int], Iterable[int]]
    ) -> list[int]:
        shifts = []
        for run in runs:
            fitting = next((tried for tried in candidates(shift) if self._fit(fields, run, tried)), None)
            if fitting is None:
                raise _NoFit(self._wrong_width(fields, ", and no realignment fits"))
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
