"""Summaries as qacct's table, byte for byte."""

from collections.abc import Iterator, Sequence

from streamperf.qacct.listing import padded, signed
from streamperf.qacct.query import Query
from streamperf.qacct.summary import SUMS, Summary, summary_name
from streamperf.text import printable

_TITLES = {
    "hostname": "HOST",
    "qname": "CLUSTER QUEUE",
    "granted_pe": "PE",
    "arid": "AR",
}
_NUMBERS = ("slots", "arid")
_NUMBER_WIDTH = 5
_SUM_TITLES = (
    f"{'WALLCLOCK':>13} {'UTIME':>13} {'STIME':>13} {'CPU':>13} {'MEMORY':>18} {'IO':>18} {'IOW':>18}"
)
_SUM_CELLS = "{:13.0f} {:13.3f} {:13.3f} {:13.3f} {:18.3f} {:18.3f} {:18.3f}"
_EXTRA_TITLES = f" {'JOBS':>10} {'CORE_HOURS':>14} {'CPU_EFFICIENCY':>14}"


def table(summaries: Sequence[Summary], query: Query, extended: bool = False) -> Iterator[str]:
    columns = ["period"] * bool(query.period) + query.columns
    titles = {name: _TITLES.get(name, name.upper()) for name in columns} | {
        "period": str(query.period).upper()
    }
    widths = {name: _width(name, titles.get(name, ""), summaries, query) for name in {*columns, "slots"}}
    # qacct gives the title AR the width of SLOTS.
    header = "".join(padded(titles[name], widths["slots" if name == "arid" else name]) for name in columns)
    header += _SUM_TITLES + _EXTRA_TITLES * extended
    if not columns:
        yield "Total System Usage"
    yield header
    yield "=" * len(header)
    # qacct shows no rows where they have no wall time, even if they used CPU.
    if extended or sum(summary.ru_wallclock for summary in summaries) != 0:
        for summary in summaries:
            keys = "".join(padded(_cell(summary, name), widths[name]) for name in columns)
            sums = _SUM_CELLS.format(*(getattr(summary, name) for name in SUMS))
            yield keys + sums + (_extras(summary) if extended else "")


def usage_table(summaries: Sequence[Summary], query: Query) -> Iterator[str]:
    """A narrower table, of the keys, CPU time and the extras alone."""
    widths = {name: _width(name, name, summaries, query) for name in query.columns}
    header = "".join(padded(name.upper(), width) for name, width in widths.items())
    header += f"{'WALLCLOCK':>13} {'CPU':>13}{_EXTRA_TITLES}"
    yield header
    yield "=" * len(header)
    for summary in summaries:
        keys = "".join(padded(_cell(summary, name), width) for name, width in widths.items())
        yield f"{keys}{summary.ru_wallclock:13.0f} {summary.cpu:13.3f}{_extras(summary)}"


def _cell(summary: Summary, name: str) -> str:
    value = getattr(summary, summary_name(name))
    return f"{signed(value):{_NUMBER_WIDTH}}" if name in _NUMBERS else printable(value)


def _width(name: str, title: str, summaries: Sequence[Summary], query: Query) -> int:
    if name in _NUMBERS:
        if not (query.group_by and summaries):
            return _NUMBER_WIDTH
        texts = [_cell(summary, name) for summary in summaries if name in query.group_by]
        return max(map(len, texts), default=_NUMBER_WIDTH) + 1
    # An account that is only grouped by does not widen its column.
    texts = [_cell(summary, name) for summary in summaries if name != "account"]
    return max(len(text.encode()) for text in (title, printable(query.equal.get(name, "")), *texts)) + 1


def _extras(summary: Summary) -> str:
    efficiency = "-" if summary.cpu_efficiency is None else f"{summary.cpu_efficiency:.1%}"
    return f" {summary.jobs:10} {summary.core_hours:14.3f} {efficiency:>14}"
