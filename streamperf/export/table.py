"""Attempts as a flat table, in CSV or Parquet. What is unknown is empty, or null."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import polars as pl

from streamperf.formats.cells import csv_lines, inert
from streamperf.formats.writers.columns import (
    CPU,
    NUMBER,
    SUBMIT,
    TEXT,
    USAGE_TYPES,
    WAIT,
    AttemptColumns,
    Selection,
    as_text,
    attr,
    known,
    mended,
    texts_of,
    used,
)
from streamperf.model.codec import encode_json

_TEXT_ATTRS = (
    *("job_number", "name", "group", "project", "department"),
    *("account", "queue", "pool", "partition"),
)
_REQUESTS = ("req_cores", "req_time", "req_memory")
_LATER_ATTRS = ("qos", "billing", "eligible", "gpu_type", "source", "raw_id")
_OWN_COLUMN = {"owner", *_TEXT_ATTRS, *_REQUESTS, *_LATER_ATTRS}
_SIZES = ("size_predata", "size_infile", "size_outfile")
_USAGE = list(USAGE_TYPES)
_GRID_ENGINES = _USAGE.index("failed") + 1


def _as_they_are(*names: str) -> dict[str, pl.Expr]:
    return {name: pl.col(name) for name in names}


def _when_delivered(value: pl.Expr) -> pl.Expr:
    return pl.when(pl.col("deliver").is_not_null()).then(value)


# A new column goes last, for those who read by position.
COLUMNS = {
    **_as_they_are("job", "task", "rank", "attempt", "status", "exit_status"),
    "reason": known(pl.col("reason")),
    "submit": SUBMIT,
    **_as_they_are("checkout", "deliver", "end"),
    "wait": WAIT,
    **_as_they_are("wallclock", "cores", "max_mem_usage"),
    "client_id": known(pl.col("client_id")),
    "owner": known(pl.coalesce(attr("owner"), "owner")),
    **{key: attr(key) for key in (*_TEXT_ATTRS, *_REQUESTS)},
    **{key: CPU if key == "cpu" else used(key) for key in _USAGE[:_GRID_ENGINES]},
    # As JSON, like the sizes. `attrs` has those with no column of their own.
    **_as_they_are("nodes", "resources", "attrs"),
    **_as_they_are("generation", "gpus", "suspended_seconds"),
    **{key: attr(key) for key in _LATER_ATTRS},
    **{name: _when_delivered(pl.col(name)) for name in ("time_data_in", "time_data_out")},
    "runtime": pl.coalesce(
        "runtime",
        (pl.col("deliver") - pl.col("checkout") - pl.col("time_data_in") - pl.col("time_data_out")).clip(0),
    ),
    **_as_they_are(*_SIZES),
    **{key: used(key) for key in _USAGE[_GRID_ENGINES:]},
}
_COLUMNS = Selection(COLUMNS)
_ROW_GROUP = 50_000
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode


def write_csv(batches: Iterable[AttemptColumns], file: BinaryIO) -> None:
    file.write(next(csv_lines([COLUMNS])).encode())
    for columns in batches:
        rows = _rows(columns)
        texts = texts_of(rows, (name for name, kind in rows.schema.items() if kind == TEXT))
        numbers = texts_of(rows, (name for name, kind in rows.schema.items() if kind == NUMBER))
        # A whole number that was given stays one.
        given = {key: columns.attr_values(key) for key in ("req_time", "req_memory", "billing", "eligible")}
        rows = rows.with_columns(*map(_cell, texts), *map(_spelled, numbers)).with_columns(
            columns.series(key, as_text(values), TEXT) for key, values in given.items()
        )
        file.write(rows.write_csv(include_header=False).encode())


def write_parquet(batches: Iterable[AttemptColumns], file: BinaryIO) -> None:
    with tempfile.TemporaryDirectory(prefix="streamperf-export-") as folder:
        parts: list[pl.LazyFrame] = []
        last = _rows(AttemptColumns([]))
        for number, columns in enumerate(batches):
            if last.height:
                last.write_ipc(path := Path(folder, str(number)), compression="lz4")
                parts.append(pl.scan_ipc(path, glob=False))
            last = _rows(columns)
        whole = Path(folder, "whole")
        pl.concat([*parts, last.lazy()]).sink_parquet(whole, row_group_size=_ROW_GROUP)
        with whole.open("rb") as source:
            shutil.copyfileobj(source, file)


def _rows(columns: AttemptColumns) -> pl.DataFrame:
    rest = columns.attr_keys - _OWN_COLUMN
    others = (
        [{key: attrs[key] for key in rest & attrs.keys()} for attrs in columns.fields["attrs"]]
        if rest
        else []
    )
    lists = (
        columns.each(name, columns.fields[name], _json, TEXT) for name in ("nodes", "resources", *_SIZES)
    )
    return columns.select(_COLUMNS, columns.each("attrs", others, _json, TEXT), *lists)


def _json(value: Any) -> str:
    return (encode_json if type(value) is tuple else _encode_sorted)(value).decode()


def _cell(texts: pl.Series) -> pl.Series:
    texts = mended(texts, texts.str.contains(r'[^ -~]|(^|;)[ "]*[=+\-@]'), inert)
    return texts.set(texts == "", None)


def _spelled(numbers: pl.Series) -> pl.Series:
    """As Python does, which takes to exponents sooner."""
    small = (numbers != 0) & (numbers.abs() < 1e-4)
    return mended(numbers.cast(TEXT), small, lambda text: repr(float(text))) if small.any() else numbers
