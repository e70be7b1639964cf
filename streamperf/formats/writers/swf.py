"""Attempts as a file in the Standard Workload Format."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

import polars as pl

from streamperf.formats.swf import SWF_FIELDS
from streamperf.formats.workload import FIELDS, NAME_ATTRS, UNKNOWN
from streamperf.formats.writers.columns import NUMBER, SUBMIT, TEXT, WHOLE, AttemptColumns, Selection
from streamperf.formats.writers.gwf import gwf_values, rows_of

_NAMES = [FIELDS[at] for at in NAME_ATTRS]
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_SUBMIT = Selection({"submit": SUBMIT})


def swf_file(batches: Callable[[], Iterable[AttemptColumns]], cores: int = 0) -> Iterator[bytes]:
    """For a machine of `cores`, if that is known.

    `batches` is called twice, and gives the same records each time, in order of submit time.
    SWF has no names, so a column that holds any is numbered from 1, in order of appearance.
    """
    rows, first, last = 0, 0, 0
    numbering: dict[str, dict[str, int]] = {name: {} for name in _NAMES}
    for columns in batches():
        values = gwf_values(columns).with_columns(_submit_times(columns))
        lasted = pl.col("WaitTime", "RunTime").cast(NUMBER).fill_null(0).clip(0)
        times = values.select(low=pl.min("SubmitTime"), high=pl.sum_horizontal("SubmitTime", lasted).max())
        low, high = map(int, times.row(0))
        rows, first, last = rows + columns.height, min(first, low) if rows else low, max(last, high)
        for name, numbers in numbering.items():
            for text in values[name].drop_nulls().unique(maintain_order=True):
                if text not in ("", str(UNKNOWN)):
                    numbers.setdefault(text, len(numbers) + 1)
    for name, numbers in numbering.items():
        if all(map(_WHOLE.fullmatch, numbers)):
            numbering[name] = {text: int(text) for text in numbers}

    yield _header(rows, first, last, cores).encode()
    row_id = 1
    for columns in batches():
        values = gwf_values(columns)
        offsets = (round(time - first, 6) for time in _submit_times(columns))
        values = values.select(
            pl.Series("SubmitTime", [str(int(time) if time % 1 == 0 else time) for time in offsets], TEXT),
            *FIELDS[2:11],
            *(
                pl.Series(name, list(map(numbering[name].get, values[name].to_list())), WHOLE)
                for name in _NAMES
            ),
            *(pl.lit(UNKNOWN).alias(name) for name in SWF_FIELDS[16:]),
        )
        yield rows_of(values, row_id, " ")
        row_id += columns.height


def _submit_times(columns: AttemptColumns) -> pl.Series:
    """With the fraction, where a trace stated one."""
    whole = columns.select(_SUBMIT).to_series().cast(NUMBER).alias("SubmitTime")
    stated = columns.each("SubmitTime", columns.attr_values("gwf"), lambda gwf: gwf.get("SubmitTime"), NUMBER)
    return stated.zip_with(columns["stated_submit"].is_not_null(), whole)


def _header(rows: int, first: int, last: int, cores: int) -> str:
    fields = {
        "Version": "2.2",
        "Conversion": "streamperf",
        "MaxJobs": rows,
        "MaxRecords": rows,
        "Preemption": "No",
        "UnixStartTime": first,
        "TimeZoneString": "UTC",
        "StartTime": _date(first),
        "EndTime": _date(last),
        **({"MaxProcs": cores} if cores else {}),
        "Note": "the fields are " + " ".join(SWF_FIELDS),
    }
    return "".join(f"; {key}: {value}\n" for key, value in fields.items())


def _date(seconds: int) -> str:
    latest = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
    return datetime.fromtimestamp(max(0, min(seconds, latest)), UTC).strftime("%a %b %d %H:%M:%S UTC %Y")
