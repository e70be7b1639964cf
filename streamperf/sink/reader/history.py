"""Any range of the counters' history, from the fewest stored rows."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import polars as pl

from streamperf.model.counters import CORE_STATES, Delta, advance_window, pools_of, queues_of
from streamperf.model.records import Window
from streamperf.sink.store.history import SPANS, Changes, add_changes, by_minute, decode_changes, summed
from streamperf.sink.store.segments import Table

DAY = SPANS[1]
_WINDOWS_AT_ONCE = 2000
_MINUTE = pl.col("minute")


class History:
    def __init__(self, dbs: Sequence[sqlite3.Connection], minutes: Table) -> None:
        self._dbs = dbs
        self._minutes = minutes

    def extent(self) -> tuple[int, int] | None:
        query = "SELECT min(start), max(start) FROM history WHERE span = ?"
        days = [day for row in self._rows(query, [DAY]) for day in row if day is not None]
        if not days:
            return None
        # A day whose changes add up to nothing at all has none.
        ends = pl.concat(self._between(day, day + DAY) for day in {min(days), max(days)})
        return by_minute(ends).select(first=_MINUTE.min(), last=_MINUTE.max()).collect().row(0)

    def entries(self) -> dict[str, int]:
        total: Changes = {}
        for (stored,) in self._rows("SELECT changes FROM history WHERE span = ?", SPANS[-1:]):
            add_changes(total, decode_changes(stored))
        return {series: entered for series, (_, _, entered) in total.items()}

    def most_cores(self) -> Callable[[], int]:
        series = [f"cores.{state}" for state in CORE_STATES]
        query = f"SELECT start FROM history WHERE span = ? AND ({' OR '.join(['instr(changes, ?)'] * len(series))})"
        days = self._rows(query, (DAY, *map(str.encode, series)))
        segments = {segment for (day,) in days for segment in self._minutes.between(day, day + DAY)}
        rows = self._minutes.scan(list(segments)).filter(pl.col("series").is_in(series))
        totals = (
            rows.group_by("minute").agg(pl.sum("net")).sort("minute").select(pl.col("net").cum_sum().max())
        )
        return lambda: max(0, totals.collect().item() or 0)

    def windows(self, start: int, end: int, length: int) -> Iterator[Window]:
        entries = self.entries()
        pools, queues = pools_of(entries), queues_of(entries)
        levels: defaultdict[str, int] = defaultdict(int)
        day = start // DAY * DAY
        for delta in chain(self._whole_days(0, day), self._by_window(day, start, DAY)[day]):
            levels[delta.series] += delta.net
        for first in range(start, end, length * _WINDOWS_AT_ONCE):
            last = min(end, first + length * _WINDOWS_AT_ONCE)
            # Whole days are summed already, and only a last window that is cut short needs minutes.
            days_end = first if first % DAY or length % DAY else last - (last - first) % length
            deltas = self._by_window(days_end, last, length)
            for at in range(first, last, length):
                stop = min(at + length, end)
                own = self._whole_days(at, stop) if at < days_end else deltas[at]
                yield advance_window(levels, at, stop, own, pools, queues)

    def _rows(self, query: str, values: Sequence[object]) -> Iterator[Any]:
        return chain.from_iterable(db.execute(query, values) for db in self._dbs)

    def _between(self, start: int, end: int) -> pl.LazyFrame:
        return self._minutes.scan(self._minutes.between(start, end)).filter(start <= _MINUTE, end > _MINUTE)

    def _by_window(self, start: int, end: int, length: int) -> defaultdict[int, list[Delta]]:
        """Each window's changes, by its start. They read as deltas in its last minute."""
        deltas: defaultdict[int, list[Delta]] = defaultdict(list)
        if start < end:
            length = min(length, end - start)
            at = (_MINUTE - start) // length * length + start
            sums = summed(self._between(start, end), at, (at.cast(pl.Int128) + length).clip(None, end))
            for first, series, net, area, entered in sums.collect(engine="streaming").iter_rows():
                deltas[first].append(Delta(min(first + length, end) - 60, series, net, 0, area, entered))
        return deltas

    def _whole_days(self, start: int, end: int) -> Iterator[Delta]:
        longest = SPANS[-1]
        low = min(end, -(-start // longest) * longest)
        high = max(low, end // longest * longest)
        for span, since, until in ((DAY, start, low), (longest, low, high), (DAY, high, end)):
            query = "SELECT start, changes FROM history WHERE span = ? AND start >= ? AND start < ?"
            for at, stored in self._rows(query, (span, since, until)):
                for series, (net, area, entered) in decode_changes(stored).items():
                    yield Delta(at + span - 60, series, net, 0, area, entered)
