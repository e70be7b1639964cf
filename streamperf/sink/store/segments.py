"""A table as Parquet segments, which never change once they are written.

A commit adds one. Small ones live in `sink.db`, and are merged until there are enough for a file. A row that no
longer holds is listed as dead until its segment is next written. So one SQLite transaction covers everything.
"""

import io
import os
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from xxhash import xxh3_64_hexdigest

from streamperf.sink.database import Damaged
from streamperf.sink.files import STORE, sync_path

# A segment becomes a file when its rows take this much memory.
FILE_BYTES = 24 * 2**20
# So many small segments of like size become one.
MERGE_WIDTH = 8
# A file is written again when more than this share of its rows is dead.
DEAD_SHARE = 0.1
# A reader may still be using a file that the sink has replaced.
KEEP_REPLACED_SECONDS = 86_400
_ROW_GROUP = 16_384


class Layout(NamedTuple):
    name: str
    schema: pl.Schema
    # The earliest and the latest time that a row speaks of.
    low: pl.Expr
    high: pl.Expr
    # Puts merged rows in the order of their time, and may combine them.
    arrange: Callable[[pl.DataFrame], pl.DataFrame]


class Segment(NamedTuple):
    id: int
    rows: int
    # In memory, and as stored.
    weight: int
    size: int
    low: int
    high: int
    file: str | None
    # The range of its serials.
    first: int
    last: int
    # Which of the table's folders has it.
    place: int


class Table:
    """A table as it stands in the connection's transaction. Its scans stay valid after that has ended.

    It is read together with that of any `others`, which are slices of the same books. Serials are a folder's own.
    """

    def __init__(
        self, db: sqlite3.Connection, folder: Path, layout: Layout, *others: tuple[sqlite3.Connection, Path]
    ) -> None:
        self._dbs = [db, *(db for db, _ in others)]
        self._stores = [path.absolute() / STORE for path in (folder, *(path for _, path in others))]
        self._db, self._store = db, self._stores[0]
        self.layout = layout

    @cached_property
    def segments(self) -> list[Segment]:
        """Each folder's oldest first."""
        query = f"SELECT {', '.join(Segment._fields[:-1])}, ? FROM segments WHERE name = ? ORDER BY id"
        return [
            Segment(*row)
            for place, db in enumerate(self._dbs)
            for row in db.execute(query, [place, self.layout.name])
        ]

    def between(self, since: float | None, until: float | None) -> list[Segment]:
        """The segments that may speak of [since, until)."""
        return [
            s
            for s in self.segments
            if (since is None or s.high >= since) and (until is None or s.low < until)
        ]

    def scan(self, segments: Sequence[Segment] | None = None) -> pl.LazyFrame:
        """The live rows of these segments, or of all."""
        segments = self.segments if segments is None else segments
        dead = {segment: self._dead(segment) for segment in segments}
        # A revised row keeps its serial in a later segment, so it is dead in its own alone.
        scans = [
            self._scan([segment]).filter(~pl.col("serial").is_in(pl.Series(serials).implode()))
            for segment, serials in dead.items()
            if serials
        ]
        for in_file in (True, False):
            if whole := [s for s in segments if not dead[s] and bool(s.file) == in_file]:
                scans.append(self._scan(whole))
        return pl.concat(scans) if scans else pl.LazyFrame(schema=self.layout.schema)

    def scan_files(self, segments: Sequence[Segment]) -> pl.LazyFrame:
        """All rows of segments that are files, dead ones too, each with the `path` of its file."""
        return self._scan(segments, include_file_paths="path")

    def _scan(self, segments: Sequence[Segment], **options: Any) -> pl.LazyFrame:
        """Either all are files, or none is."""
        sources = list(map(self._path, segments)) if segments[0].file else list(map(self._data, segments))
        return pl.scan_parquet(
            sources, schema=self.layout.schema, glob=False, hive_partitioning=False, **options
        )

    def find(self, condition: pl.Expr, segments: Sequence[Segment]) -> pl.DataFrame:
        """The live rows that meet a condition on narrow columns, with the `segment` of each."""
        serials = self.scan(segments).filter(condition).select("serial").collect().to_series()
        # Serials only grow, so few segments have each in their range.
        found = [
            self.scan([segment])
            .filter(pl.col("serial").is_in(serials.implode()), condition)
            .with_columns(segment=segment.id)
            for segment in segments
            if len(serials) and serials.is_between(segment.first, segment.last).any()
        ]
        return (
            pl.concat(found).collect()
            if found
            else pl.DataFrame(schema={**self.layout.schema, "segment": int})
        )

    def add(self, rows: pl.DataFrame) -> None:
        if not rows.height:
            return
        small = [segment for segment in self.segments if not segment.file]
        weight, merged = int(rows.estimated_size()), list[Segment]()
        if weight + sum(segment.weight for segment in small) >= FILE_BYTES:
            self._replace(small, rows, as_file=True)
        else:
            while len(like := [s for s in small if s.weight < weight * MERGE_WIDTH]) >= MERGE_WIDTH - 1:
                merged += like
                weight += sum(segment.weight for segment in like)
                small = [segment for segment in small if segment not in like]
            self._replace(merged, rows, as_file=False)

    def remove(self, rows: Iterable[tuple[int, int]]) -> None:
        """Rows are given by segment and serial."""
        rows = list(rows)
        self._db.executemany("INSERT INTO dead VALUES (?, ?)", rows)
        touched = {segment for segment, _ in rows}
        for segment in [segment for segment in self.segments if segment.id in touched]:
            if len(self._dead(segment)) > segment.rows * DEAD_SHARE:
                self.rewrite(segment, self.scan([segment]).collect())

    def rewrite(self, segment: Segment, rows: pl.DataFrame) -> None:
        """No other segment changes."""
        self._drop(segment)
        self._write(rows, as_file=segment.file is not None)

    def _replace(self, old: Sequence[Segment], rows: pl.DataFrame, as_file: bool) -> None:
        if old:
            rows = pl.concat([self.scan(old).collect(), rows])
        for segment in old:
            self._drop(segment)
        self._write(self.layout.arrange(rows) if old or as_file else rows, as_file)

    def _drop(self, segment: Segment) -> None:
        for table, key in (("segments", "id"), ("small_segments", "segment"), ("dead", "segment")):
            self._db.execute(f"DELETE FROM {table} WHERE {key} = ?", [segment.id])
        if segment.file:
            self._db.execute("INSERT INTO replaced VALUES (?, ?)", (segment.file, time.time()))
        self.__dict__.pop("segments", None)

    def _write(self, rows: pl.DataFrame, as_file: bool) -> None:
        if not rows.height:
            return
        layout, buffer = self.layout, io.BytesIO()
        rows.write_parquet(buffer, compression_level=1, row_group_size=_ROW_GROUP, statistics=as_file)
        data = buffer.getvalue()
        file = f"{layout.name}-{uuid.uuid4().hex[:12]}-{xxh3_64_hexdigest(data)}.parquet" if as_file else None
        if file:
            self._store.mkdir(exist_ok=True)
            (self._store / file).write_bytes(data)
            for path in (self._store / file, self._store, self._store.parent):
                sync_path(path)
        low, high = rows.select(low=layout.low.min(), high=layout.high.max()).row(0)
        serials = rows.get_column("serial", default=pl.Series([0]))
        added = self._db.execute(
            "INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                layout.name,
                rows.height,
                rows.estimated_size(),
                len(data),
                low,
                high,
                file,
                serials.min(),
                serials.max(),
            ),
        )
        if not file:
            self._db.execute("INSERT INTO small_segments VALUES (?, ?)", (added.lastrowid, data))
        self.__dict__.pop("segments", None)

    def _dead(self, segment: Segment) -> list[int]:
        query = "SELECT serial FROM dead WHERE segment = ?"
        return [serial for (serial,) in self._dbs[segment.place].execute(query, [segment.id])]

    def _data(self, segment: Segment) -> bytes:
        query = "SELECT data FROM small_segments WHERE segment = ?"
        return bytes(self._dbs[segment.place].execute(query, [segment.id]).fetchone()[0])

    def _path(self, segment: Segment) -> Path:
        return _intact(self._stores[segment.place] / str(segment.file), segment.size)


def in_groups(segments: Iterable[Segment], rows: int, growth: int = 1) -> Iterator[list[Segment]]:
    """Runs of segments that have at least `rows` rows, a number that grows by `growth` with each."""
    group: list[Segment] = []
    for segment in segments:
        group.append(segment)
        if sum(member.rows for member in group) >= rows:
            yield group
            group, rows = [], rows * growth
    if group:
        yield group


def files_in_use(db: sqlite3.Connection, folder: Path) -> list[Path]:
    """Raises Damaged if one is missing or was cut."""
    named = db.execute("SELECT file, size FROM segments WHERE file NOTNULL")
    return [_intact(folder / STORE / file, size) for file, size in named]


def has_rotted(path: Path) -> bool:
    """Parquet has no checksum, so a file's name ends in one."""
    return not path.stem.endswith(xxh3_64_hexdigest(path.read_bytes()))


def sweep(db: sqlite3.Connection, folder: Path) -> None:
    """Delete the files that an interrupted commit left, and those that were replaced long enough ago."""
    db.execute("DELETE FROM replaced WHERE time < ?", [time.time() - KEEP_REPLACED_SECONDS])
    kept = {file for (file,) in db.execute("SELECT file FROM segments UNION SELECT file FROM replaced")}
    for path in (folder / STORE).glob("*.parquet"):
        if path.name not in kept:
            path.unlink()


def _intact(path: Path, size: int) -> Path:
    try:
        if os.stat(path).st_size == size:
            return path
    except FileNotFoundError:
        raise Damaged(path.parent.parent, f"{STORE}/{path.name} is missing") from None
    raise Damaged(path.parent.parent, f"{STORE}/{path.name} is not as the sink wrote it")
