"""The counters' history: deltas summed by the minute and by longer spans, so that any range is a few rows."""

import sqlite3
from collections.abc import Iterable

import msgspec

from streamperf.model.counters import MICRO, Delta

# Each divides the next.
SPANS = (60, 3600, 86_400, 32 * 86_400)

# By series: the net change, the area up to the span's end in microseconds, and the entries.
# Stored as JSON, whose integers cannot overflow.
Changes = dict[str, tuple[int, int, int]]

decode_changes = msgspec.json.Decoder(Changes).decode
_encode = msgspec.json.Encoder().encode
NO_CHANGE = (0, 0, 0)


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
        add_changes(sums.setdefault(start - into, {}), changes, (longer - into - span) * MICRO)
    return sums


def add_changes(total: Changes, changes: Changes, time_left: int = 0) -> None:
    for series, (net, area, entered) in changes.items():
        known_net, known_area, known_entered = total.get(series, NO_CHANGE)
        total[series] = (known_net + net, known_area + area + net * time_left, known_entered + entered)


def _store(db: sqlite3.Connection, span: int, rows: dict[int, Changes]) -> None:
    starts = sorted(rows)
    for start, stored in db.execute(
        "SELECT start, changes FROM history WHERE span = ? AND start IN (SELECT value FROM json_each(?))",
        (span, _encode(starts).decode()),
    ):
        add_changes(rows[start], decode_changes(stored))
    kept, emptied = [], []
    for start in starts:
        changes = rows[start]
        if NO_CHANGE in changes.values():
            changes = {series: change for series, change in changes.items() if change != NO_CHANGE}
        if changes:
            kept.append((span, start, _encode(changes)))
        else:
            emptied.append((span, start))
    db.executemany("REPLACE INTO history VALUES (?, ?, ?)", kept)
    db.executemany("DELETE FROM history WHERE span = ? AND start = ?", emptied)
