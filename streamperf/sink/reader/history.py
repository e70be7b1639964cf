"""Any range of the counters' history, from the fewest stored rows."""

import sqlite3
from collections.abc import Iterator

from streamperf.model.counters import CORE_STATES, Delta, advance_window, pools_of, queues_of
from streamperf.model.records import Window
from streamperf.sink.history import NO_CHANGE, SPANS, Changes, add_changes, decode_changes

_CORES = [f"cores.{state}" for state in CORE_STATES]


def extent(db: sqlite3.Connection) -> tuple[int, int] | None:
    first, last = db.execute(
        "SELECT (SELECT min(start) FROM history WHERE span = 60), (SELECT max(start) FROM history WHERE span = 60)"
    ).fetchone()
    return None if first is None else (first, last)


def pools(db: sqlite3.Connection) -> list[str]:
    return pools_of(_entries(db))


def _entries(db: sqlite3.Connection) -> dict[str, int]:
    total: Changes = {}
    for (stored,) in db.execute("SELECT changes FROM history WHERE span = ?", SPANS[-1:]):
        add_changes(total, decode_changes(stored))
    return {series: entered for series, (_, _, entered) in total.items()}


def most_cores(db: sqlite3.Connection) -> int:
    most = total = 0
    for (stored,) in db.execute(
        "SELECT changes FROM history WHERE span = 60 AND (instr(changes, ?) OR instr(changes, ?) OR instr(changes, ?)) "
        "ORDER BY start",
        [series.encode() for series in _CORES],
    ):
        changes = decode_changes(stored)
        total += sum(changes.get(series, NO_CHANGE)[0] for series in _CORES)
        most = max(most, total)
    return most


def windows(db: sqlite3.Connection, start: int, end: int, length: int) -> Iterator[Window]:
    entries = _entries(db)
    names = pools_of(entries), queues_of(entries)
    levels: dict[str, int] = {}
    for _, series, net, *_ in _deltas(db, 0, start):
        levels[series] = levels.get(series, 0) + net
    for at in range(start, end, length):
        stop = min(at + length, end)
        yield advance_window(levels, at, stop, _deltas(db, at, stop), *names)


def _deltas(db: sqlite3.Connection, start: int, end: int) -> Iterator[Delta]:
    """All that happened in [start, end). A longer span reads as a delta in its last minute."""
    for span, low, high in _cover(start, end, len(SPANS) - 1):
        for at, stored in db.execute(
            "SELECT start, changes FROM history WHERE span = ? AND start >= ? AND start < ?",
            (span, low, high),
        ):
            for series, (net, area, entered) in decode_changes(stored).items():
                yield Delta(at + span - 60, series, net, 0, area, entered)


def _cover(start: int, end: int, level: int) -> list[tuple[int, int, int]]:
    """[start, end) as runs of whole spans, the longest that fit."""
    if start >= end:
        return []
    span = SPANS[level]
    low, high = -(-start // span) * span, end // span * span
    if low >= high:
        return _cover(start, end, level - 1)
    return [*_cover(start, low, level - 1), (span, low, high), *_cover(high, end, level - 1)]
