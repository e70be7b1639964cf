"""Attempts as Grid Engine's accounting lines, which the real qacct reads rightly."""

import io
import re
import zlib
from functools import cache, partial
from urllib.parse import quote

import polars as pl

from streamperf.formats.sge.record import FIELDS
from streamperf.formats.writers.columns import (
    NUMBER,
    WHOLE,
    AttemptColumns,
    Selection,
    attr,
    known,
    mended,
    used,
)

HEADER = "# Version: 8.1.9\n# \n# Written by streamperf. Do not edit.\n# \n"

# qacct keeps whole numbers in 32 bits, and cuts a line at 20,480 bytes.
_MAX_UNSIGNED = 2**32 - 1
_MAX_SIGNED = 2**31 - 1
_MAX_NAME_BYTES = 1024
_MAX_CATEGORY_BYTES = 8192

# Grid Engine's `failed` codes.
_RESCHEDULED = 25
_LIMIT_ENFORCED = 37
_ENDED_BADLY = 100

_UNSAFE = "[:\x00-\x1f\x7f-\x9f\u2028\u2029]"
_TEXT_ATTRS = (
    *("queue", "partition", "hostname", "group", "owner", "name", "account", "project", "department"),
    *("granted_pe", "pe_taskid", "category"),
)
_TEXTS = ("job", "owner", "client_id", "first_node", *(f"attrs.{key}" for key in _TEXT_ATTRS))


# The fields of rusage after ru_maxrss. Most sources give none of them.
_COUNTS = FIELDS[FIELDS.index("ru_ixrss") : FIELDS.index("project")]
_NO_COUNTS = ":".join("0.000000" if key == "ru_inblock" else "0" for key in _COUNTS)


@cache
def _fields(with_counts: bool) -> Selection:
    col, status = pl.col, pl.col("status")

    def unless_lost(value: pl.Expr) -> pl.Expr:
        return pl.when(status != "lost").then(value)

    def usage(key: str, *otherwise: pl.Expr) -> pl.Expr:
        return unless_lost(pl.coalesce(used(key), *otherwise)).fill_null(0)

    def text(value: pl.Expr, default: str = "NONE") -> pl.Expr:
        return known(value).fill_null(default)

    def unsigned(*values: pl.Expr | str) -> pl.Expr:
        return pl.coalesce(*values, 0).clip(0, _MAX_UNSIGNED)

    def signed(value: pl.Expr) -> pl.Expr:
        number = value.fill_null(0)
        return pl.when(number > _MAX_UNSIGNED).then(_MAX_SIGNED).otherwise(number.clip(-_MAX_SIGNED))

    exit_status, stated = signed(col("exit_status")), unless_lost(used("failed"))
    # A code for what the exit status alone would not show.
    failure = (
        pl.when(stated > 0)
        .then(stated)
        .when((status == "finished") | (stated.is_not_null() & (exit_status != 0)))
        .then(0)
        .when(status == "lost")
        .then(_RESCHEDULED)
        .when(col("reason").is_in(["timeout", "out of memory"]))
        .then(_LIMIT_ENFORCED)
        .when((status == "canceled") | (exit_status == 0))
        .then(_ENDED_BADLY)
    )
    start = pl.coalesce("checkout", col("end") - col("wallclock").fill_null(0))
    memory = col("max_mem_usage").cast(NUMBER)
    fields = [
        text(pl.coalesce(known(attr("queue")), attr("partition"))),
        text(pl.coalesce(known(attr("hostname")), "first_node", "client_id"), "UNKNOWN"),
        text(attr("group"), "UNKNOWN"),
        text(pl.coalesce(attr("owner"), "owner"), "UNKNOWN"),
        text(pl.coalesce(known(attr("name")), "job")),
        col("job_number"),
        text(attr("account"), "sge"),
        signed(attr("priority")),
        unsigned(unless_lost(pl.coalesce(attr("submission_time"), "queued", start))),
        unsigned(unless_lost(pl.coalesce(attr("start_time"), start))),
        unsigned(unless_lost(pl.coalesce(attr("end_time"), "end"))),
        unsigned(failure),
        exit_status,
        unless_lost(col("wallclock")).fill_null(0),
        usage("ru_utime"),
        usage("ru_stime"),
        usage("ru_maxrss", memory / 1024),
        *(usage(key) if key == "ru_inblock" else usage(key).cast(pl.Int128) for key in _COUNTS),
        text(attr("project")),
        text(attr("department"), "defaultdepartment"),
        text(attr("granted_pe")),
        unsigned(attr("slots"), "cores"),
        unsigned(attr("task_number"), "rank"),
        usage("cpu", used("ru_utime").fill_null(0) + used("ru_stime").fill_null(0)),
        usage("mem"),
        usage("io"),
        text(attr("category")),
        usage("iow"),
        text(attr("pe_taskid")),
        usage("maxvmem", memory),
        unsigned(attr("arid")),
        unsigned(attr("ar_sub_time")),
    ]
    named = dict(zip(FIELDS, fields, strict=True))
    if not with_counts:
        named = {key: field for key, field in named.items() if key not in _COUNTS[1:]}
        named[_COUNTS[0]] = pl.lit(_NO_COUNTS)
    return Selection(named)


def accounting_fields(columns: AttemptColumns) -> pl.DataFrame:
    """The fields of every record, be it of an attempt or not. A run of zeros may be one column."""
    texts = (_safe(columns[name]) for name in _TEXTS if not columns.lacks(name))
    with_counts = not all(columns.lacks(f"usage.{key}") for key in _COUNTS)
    fields = columns.select(_fields(with_counts), _job_numbers(columns), *texts)
    # A line that starts with one of these is a comment, or JSON.
    queues = fields.to_series()
    queues = mended(queues, queues.str.contains("^[#{ \ufeff]"), lambda name: quote(name[0]) + name[1:])
    return fields.replace_column(0, queues)


def as_lines(fields: pl.DataFrame) -> bytes:
    text = io.BytesIO()
    fields.write_csv(text, include_header=False, separator=":", quote_style="never", float_precision=6)
    return text.getvalue()


def accounting_lines(columns: AttemptColumns) -> bytes:
    """A line for each attempt. A workunit that had none gets none."""
    return as_lines(accounting_fields(columns).filter(columns["attempt"].is_not_null()))


def _job_numbers(columns: AttemptColumns) -> pl.Series:
    """The stated number, else the job id if that is a 32-bit number, else ten digits derived from the id."""
    numbers = _as_number(columns["attrs.job_number"])
    if numbers.has_nulls():
        numbers = numbers.fill_null(_as_number(columns["job"]))
    if numbers.has_nulls():
        sums = pl.Series(list(map(zlib.crc32, map(str.encode, columns.fields["job"]))), dtype=WHOLE)
        # Above any number that a scheduler gives out, and below those that qacct prints as negative.
        numbers = numbers.fill_null(10**9 + sums % (_MAX_SIGNED - 10**9))
    return numbers.alias("job_number")


def _as_number(texts: pl.Series) -> pl.Series:
    numbers = texts.cast(pl.UInt32, strict=False).cast(WHOLE)
    if numbers.null_count() == len(numbers):
        return numbers
    return numbers.set(~texts.str.contains("^[0-9]{1,10}$").fill_null(False), None)


def _safe(texts: pl.Series) -> pl.Series:
    """Not too long, and with neither a colon nor a control character."""
    if texts.null_count() == len(texts):
        return texts
    limit = _MAX_CATEGORY_BYTES if texts.name == "attrs.category" else _MAX_NAME_BYTES
    return mended(
        texts, texts.str.contains(_UNSAFE) | (texts.str.len_bytes() > limit), partial(_quoted, limit)
    )


def _quoted(limit: int, text: str) -> str:
    data = re.sub(_UNSAFE, lambda found: quote(found[0]), text).encode()
    if len(data) > limit:
        # The checksum keeps apart names that differ only after the cut.
        return f"{data[: limit - 9].decode(errors='ignore')}~{zlib.crc32(data):08x}"
    return data.decode()
