"""The table of attempts: each record whole, beside the typed columns that reports scan."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from xxhash import xxh3_64_intdigest

from streamperf.formats.writers.columns import (
    CPU,
    FLAG,
    SUBMIT,
    TEXT,
    AttemptColumns,
    Selection,
    attr,
    known,
    used,
)
from streamperf.model.attrs import USER_PREFIX
from streamperf.model.codec import encode_json
from streamperf.model.records import AttemptRecord
from streamperf.sink.store.segments import Layout

_AS_RECORDED = (
    *("job", "generation", "task", "rank", "attempt", "status", "queued", "checkout", "deliver", "end"),
    *("wallclock", "cores", "gpus", "exit_status", "max_mem_usage", "suspended", "suspended_seconds"),
    *("x_attrs", "job_hash"),
)
_NAMES = (
    "pe_taskid",
    "group",
    "account",
    "project",
    "department",
    "queue",
    "qos",
    "pool",
    "source",
    "name",
    "gpu_type",
    "raw_id",
)
_TYPED = Selection(
    {
        **{name: pl.col(name) for name in _AS_RECORDED},
        "submit": SUBMIT,
        "owner": known(pl.coalesce(attr("owner"), "owner")),
        **{key: known(attr(key)) for key in _NAMES},
        **{key: attr(key) for key in ("eligible", "billing", "req_cores", "req_time", "req_memory")},
        "cpu": CPU,
        "peak_memory": pl.coalesce("max_mem_usage", used("ru_maxrss") * 1024, used("maxvmem")),
        **{key: used(key) for key in ("cpu_wait", "shared_cpu", "shared_memory")},
    }
)
# Null while the files' lines are those of the row's record.
WRITTEN = {
    "withdrawn": FLAG,
    "written_lost": FLAG,
    "written_accounting": pl.UInt64(),
    "written_gwf": pl.UInt64(),
}


def job_hashes(jobs: Sequence[str]) -> pl.Series:
    """Much quicker to search than the ids."""
    return pl.Series("job_hash", list(map(xxh3_64_intdigest, map(str.encode, jobs))), pl.UInt64)


def typed_columns(columns: AttemptColumns) -> pl.DataFrame:
    own = sorted(key for key in columns.attr_keys if key.startswith(USER_PREFIX))
    return columns.select(
        _TYPED,
        job_hashes(columns.fields["job"]),
        columns.each("suspended", columns.fields["suspended"], tuple, pl.List(pl.List(pl.Int64))),
        columns.each("x_attrs", columns.fields["attrs"] if own else (), _users_own, TEXT),
    )


def stored_rows(columns: AttemptColumns, encoded: Sequence[bytes], serials: pl.Series) -> pl.DataFrame:
    return typed_columns(columns).hstack(
        [
            serials.alias("serial"),
            columns.series("record", encoded, pl.Binary()),
            *(columns.series(name, (), kind) for name, kind in WRITTEN.items()),
        ]
    )


def for_reports(rows: pl.LazyFrame) -> pl.LazyFrame:
    job_key = pl.col("job_hash").reinterpret(signed=True) ^ pl.col("generation")
    return rows.select(*(output.meta.output_name() for output in _TYPED.outputs), job_key=job_key).drop(
        "job_hash"
    )


def attempt_rows(records: Sequence[AttemptRecord]) -> pl.DataFrame:
    """These records in the shape of `FolderReader.attempt_frame`."""
    return for_reports(typed_columns(AttemptColumns(records)).lazy()).collect()


def standing(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.filter(pl.col("withdrawn").is_null())


def _users_own(attrs: dict[str, Any]) -> str | None:
    own = {
        key: value if isinstance(value, str) else encode_json(value).decode()
        for key, value in attrs.items()
        if key.startswith(USER_PREFIX) and value is not None
    }
    return encode_json(own).decode() if own else None


ATTEMPTS = Layout(
    "attempts",
    stored_rows(AttemptColumns([]), [], pl.Series(dtype=pl.Int64)).schema,
    low=pl.min_horizontal("submit", "checkout", pl.col("end") - pl.col("wallclock").fill_null(0)),
    high=pl.max_horizontal("submit", "end", "checkout", pl.col("checkout") + pl.col("wallclock")),
    arrange=lambda rows: rows.sort("submit", "serial"),
)
