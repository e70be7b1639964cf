"""The counters' history: deltas summed by the minute and by longer spans, so that any range is a few rows."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from streamperf.model.counters import CORE_STATES, MICRO, Delta, advance_window, pools_of
from streamperf.model.records import Window

# Each divides the next.
SPANS = (60, 3600, 86_400, 32 * 86_400)

# By series: the net change, the area up to the span's end in microseconds, and the entries.
# Stored as JSON, whose integers cannot overflow.
Changes = dict[str, tuple[int, int, int]]

_decode = msgspec.json.Decoder(Changes).decode
_encode = msgspec.json.Encoder().encode
_NOTHING = (0, 0, 0)
_CORES = [f"cores.{state}" for state in CORE_STATES]


def add_deltas(db: sqlite3.Connection, deltas: Iterable[Delta]) -> None:
    rows: dict[int, Changes] = {}
    for minute, series, net, seconds, micros, entered in deltas:
        if (changes := rows.get(minute)) is None:
            changes = rows[minute] = {}
        if (known := changes.get(series)) is None:
            changes[series] = (net, seconds * MICRO + micros, entered)
        else:
            changes[series] = (known[0] + net, known[1] + seconds * MICRO + micros, known[2] + entered)
    for span, longer in zip(SPANS, (*SPANS[1:], None), strict=True):
        sums = _summed(rows, span, longer) if longer else {}
        _store(db, span, rows)
        rows = sums


def _summed(rows: dict[int, Changes], span: int, longer: int) -> dict[int, Changes]:
    sums: dict[int, Changes] = {}
    for start, changes in rows.items():
        into = start % longer
        _add(sums.setdefault(start - into, {}), changes, (longer - into - span) * MICRO)
    return sums


def _add(total: Changes, changes: Changes, time_left: int = 0) -> None:
    for series, (net, area, entered) in changes.items():
        known_net, known_area, known_entered = total.get(series, _NOTHING)
        total[series] = (known_net + net, known_area + area + net * time_left, known_entered + entered)


def _store(db: sqlite3.Connection, span: int, rows: dict[int, Changes]) -> None:
    starts = sorted(rows)
    for start, stored in db.execute(
        "SELECT start, changes FROM history WHERE span = ? AND start IN (SELECT value FROM json_each(?))",
        (span, _encode(starts).decode()),
    ):
        _add(rows[start], _decode(stored))
    kept, emptied = [], []
    for start in starts:
        changes = rows[start]
        if _NOTHING in changes.values():
            changes = {series: change for series, change in changes.items() if change != _NOTHING}
        if changes:
            kept.append((span, start, _encode(changes)))
        else:
            emptied.append((span, start))
    db.executemany("REPLACE INTO history VALUES (?, ?, ?)", kept)
    db.executemany("DELETE FROM history WHERE span = ? AND start = ?", emptied)


def extent(db: sqlite3.Connection) -> tuple[int, int] | None:
    first, last = db.execute(
        "SELECT (SELECT min(start) FROM history WHERE span = 60), (SELECT max(start) FROM history WHERE span = 60)"
    ).fetchone()
    return None if first is None else (first, last)


def pools(db: sqlite3.Connection) -> list[str]:
    total: Changes = {}
    for (stored,) in db.execute("SELECT changes FROM history WHERE span = ?", SPANS[-1:]):
        _add(total, _decode(stored))
    return pools_of({series: entered for series, (_, _, entered) in total.items()})


def most_cores(db: sqlite3.Connection) -> int:
    most = total = 0
    for (stored,) in db.execute(
        "SELECT changes FROM history WHERE span = 60 AND (instr(changes, ?) OR instr(changes, ?) OR instr(changes, ?)) "
        "ORDER BY start",
        [series.encode() for series in _CORES],
    ):
        changes = _decode(stored)
        total += sum(changes.get(series, _NOTHING)[0] for series in _CORES)
        most = max(most, total)
    return most


def windows(db: sqlite3.Connection, start: int, end: int, length: int) -> Iterator[Window]:
    names = pools(db)
    levels: dict[str, int] = {}
    for _, series, net, *_ in _deltas(db, 0, start):
        levels[series] = levels.get(series, 0) + net
    for at in range(start, end, length):
        stop = min(at + length, end)
        yield advance_window(levels, at, stop, _deltas(db, at, stop), names)


def _deltas(db: sqlite3.Connection, start: int, end: int) -> Iterator[Delta]:
    """All that happened in [start, end). A longer span reads as a delta in its last minute."""
    for span, low, high in _cover(start, end, len(SPANS) - 1):
        for at, stored in db.execute(
            "SELECT start, changes FROM history WHERE span = ? AND start >= ? AND start < ?",
            (span, low, high),
        ):
            for series, (net, area, entered) in _decode(stored).items():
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
