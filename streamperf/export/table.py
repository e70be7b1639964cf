"""Attempts as a flat table, in CSV or Parquet. What is unknown is empty, or null."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from streamperf.formats.cells import csv_lines
from streamperf.formats.workload import submit_time
from streamperf.model.attrs import Usage
from streamperf.model.codec import encode_json
from streamperf.model.records import AttemptRecord

_TEXT_ATTRS = (
    *("job_number", "name", "group", "project", "department"),
    *("account", "queue", "pool", "partition"),
)
_NUMBER_ATTRS = {"req_cores": int, "req_time": float, "req_memory": float}
_USAGE = {name: int if name == "failed" else float for name in Usage.__annotations__}
_OWN_COLUMN = {"owner", *_TEXT_ATTRS, *_NUMBER_ATTRS}

COLUMNS: dict[str, type] = {
    "job": str,
    "task": str,
    "rank": int,
    "attempt": int,
    "status": str,
    "exit_status": int,
    "reason": str,
    **dict.fromkeys(
        ("submit", "checkout", "deliver", "end", "wait", "wallclock", "cores", "max_mem_usage"), int
    ),
    **dict.fromkeys(("client_id", "owner", *_TEXT_ATTRS), str),
    **_NUMBER_ATTRS,
    **_USAGE,
    # As JSON. `attrs` has those with no column of their own.
    **dict.fromkeys(("nodes", "resources", "attrs"), str),
}
_ROWS_AT_ONCE = 20_000


def csv(records: Iterable[AttemptRecord]) -> Iterator[str]:
    return csv_lines(chain([COLUMNS], map(_row, records)))


def write_parquet(records: Iterable[AttemptRecord], file: BinaryIO) -> None:
    import polars as pl

    rows = map(_row, records)
    with tempfile.TemporaryDirectory(prefix="streamperf-export-") as folder:
        parts: list[Path] = []
        while (chunk := list(islice(rows, _ROWS_AT_ONCE))) or not parts:
            parts.append(Path(folder, str(len(parts))))
            pl.DataFrame(chunk, schema=COLUMNS, orient="row").write_parquet(parts[-1], compression="lz4")
        whole = Path(folder, "whole")
        pl.scan_parquet(parts, glob=False).sink_parquet(whole, row_group_size=_ROWS_AT_ONCE)
        with whole.open("rb") as source:
            shutil.copyfileobj(source, file)


def _row(r: AttemptRecord) -> tuple[Any, ...]:
    attrs = r.attrs
    usage: dict[str, Any] = dict(r.usage or {})
    if "cpu" not in usage and ("ru_utime" in usage or "ru_stime" in usage):
        usage["cpu"] = usage.get("ru_utime", 0.0) + usage.get("ru_stime", 0.0)
    wait = None if r.queued is None or r.checkout is None else max(0, r.checkout - r.queued)
    others = {key: value for key, value in attrs.items() if key not in _OWN_COLUMN}
    return (
        *(r.job, r.task, r.rank, r.attempt, r.status, r.exit_status, r.reason or None),
        *(submit_time(r), r.checkout, r.deliver, r.end, wait, r.wallclock, r.cores, r.max_mem_usage),
        r.client_id or None,
        str(attrs.get("owner", r.owner)) or None,
        *[str(attrs[key]) if key in attrs else None for key in _TEXT_ATTRS],
        *map(attrs.get, _NUMBER_ATTRS),
        *map(usage.get, _USAGE),
        *[encode_json(value).decode() if value else None for value in (r.nodes, r.resources, others)],
    )
