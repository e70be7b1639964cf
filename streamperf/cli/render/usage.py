"""A usage or utilisation report as a table in hours."""

from collections.abc import Callable, Iterator
from typing import Any

from streamperf.cli.render.terminal import table
from streamperf.query.usage.report import Row, UsageReport
from streamperf.text import counted, printable
from streamperf.units import duration, moment


def _hours(seconds: float) -> str:
    return "<0.01" if 0 < seconds < 18 else f"{seconds / 3600:,.2f}"


_COUNT, _PERCENT = "{:,}".format, "{:.0%}".format
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "jobs": ("JOBS", _COUNT),
    "attempts": ("ATTEMPTS", _COUNT),
    "core_seconds": ("CORE-H", _hours),
    "running_core_seconds": ("RUNNING-H", _hours),
    "gpu_seconds": ("GPU-H", _hours),
    "billing_seconds": ("BILLING-H", _hours),
    "cpu_seconds": ("CPU-H", _hours),
    "cpu_efficiency": ("CPU-EFF", _PERCENT),
    "memory_efficiency": ("MEM-EFF", _PERCENT),
    "wasted_core_seconds": ("WASTED-H", _hours),
    "failed_core_seconds": ("FAILED-H", _hours),
    "lost_core_seconds": ("LOST-H", _hours),
    "wait_p50": ("WAIT-P50", duration),
    "wait_p95": ("WAIT-P95", duration),
    "cost": ("COST", "{:,.2f}".format),
    "used_core_seconds": ("USED-CORE-H", _hours),
    "available_core_seconds": ("AVAILABLE", _hours),
    "down_core_seconds": ("DOWN", _hours),
    "core_utilisation": ("UTILISATION", "{:.1%}".format),
    "used_gpu_seconds": ("USED-GPU-H", _hours),
    "available_gpu_seconds": ("AVAILABLE", _hours),
    "down_gpu_seconds": ("DOWN", _hours),
    "gpu_utilisation": ("UTILISATION", "{:.1%}".format),
}
# Each is left out where the whole report has none of these.
_NEEDS = {
    **{f"{name}_seconds": [f"{name}_seconds"] for name in ("gpu", "billing", "cpu")},
    **{f"{name}_core_seconds": [f"{name}_core_seconds"] for name in ("running", "failed", "lost", "wasted")},
    **dict.fromkeys(list(_COLUMNS)[-4:], list(_COLUMNS)[-4:]),
}


def usage_lines(report: UsageReport) -> Iterator[str]:
    total = report.total
    names = [
        name
        for name in _COLUMNS
        if name in report.columns and (name not in _NEEDS or any(total[need] for need in _NEEDS[name]))
    ]
    headings = [
        f">{_COLUMNS[name][0]}" + f" {printable(report.currency)}".rstrip() * (name == "cost")
        for name in names
    ]
    rows = [[*(row[key] or "-" for key in report.keys), *_cells(row, names)] for row in report.rows]
    blank = [""] * (len(report.keys) - 1)
    rows = (
        [*rows, ["TOTAL", *blank, *_cells(total, names)]]
        if report.keys
        else [["TOTAL", *_cells(total, names)]]
    )
    yield from table([*(printable(key.upper()) for key in report.keys or [""]), *headings], rows)
    if report.left_out:
        yield f"The total includes {counted(report.left_out, 'more row')}."
    if total.get("running_core_seconds"):
        yield f"RUNNING-H is the part of CORE-H from work that was still running at {moment(report.time)}."
    if total.get("lost_core_seconds"):
        yield "LOST-H was held by attempts that never reported back. It is not in CORE-H, and is not charged."


def _cells(row: Row, names: list[str]) -> list[str]:
    unmeasured = {"wasted_core_seconds"} if row.get("cpu_efficiency") is None else set()
    return [
        "-" if row[name] is None or name in unmeasured else _COLUMNS[name][1](row[name]) for name in names
    ]
