"""Counters as aligned columns under a repeated header, in the manner of vmstat."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from streamperf.model.counters import LABELS
from streamperf.model.records import Counters, CounterValues, Window
from streamperf.query.collectors import CollectorRow
from streamperf.text import printable
from streamperf.units import duration, moment

DEFAULT_GROUPS = ("jobs", "work", "cores")
# Of more pools or queues than this, the columns are those that were the busiest when the header was printed.
MAX_NAMED = 6
_RANKED_BY = {"pools": ("allocation",), "queues": ("cores", "queued")}

_HEADINGS = {
    "configuring": "conf",
    "queued": "queue",
    "running": "run",
    "finished": "done",
    "failed": "fail",
    "canceled": "canc",
    "online": "on",
    "draining": "drain",
    "offline": "off",
    "unreachable": "unrch",
    "guarantee": "guar",
    "allocation": "alloc",
}
_NARROWEST = 4


class _Block(NamedTuple):
    title: str
    cells: dict[str, str]


def _block(title: str, table: Mapping[str, float], keys: Sequence[str]) -> _Block:
    return _Block(title, {_HEADINGS.get(key, key): str(table.get(key, "-")) for key in keys})


class Columns:
    """`row` gives a line, after a header on every `page`th line and wherever a column had to grow."""

    def __init__(
        self, groups: Sequence[str] = (), pool: str | None = None, page: int = 22, queue: str | None = None
    ) -> None:
        self._only = {group: name for group, name in (("pools", pool), ("queues", queue)) if name is not None}
        self._is_default = not (groups or self._only)
        self._groups = list(
            dict.fromkeys([*(groups or (["cores"] if self._only else DEFAULT_GROUPS)), *self._only])
        )
        self._page = page
        self._names: dict[str, list[str]] = {}
        self._widths: dict[tuple[str, str], int] = {}
        self._header = ""
        self._rows = 0

    def row(self, counters: Counters, now: float, collectors: Sequence[CollectorRow] = ()) -> str:
        health = counters.scheduler
        stream = {
            "ev/s": f"{health.events_per_second:.0f}",
            "lag": str(health.lag),
            "age": duration(max(0.0, now - counters.as_of)),
        }
        clock = _Block("", {"time": moment(counters.time, "%H:%M:%S")})
        blocks = [clock, *self._blocks(counters.value), _Block("stream", stream)]
        oldest = sorted(collectors, key=lambda row: (row.state == "live", row.source))[:MAX_NAMED]
        if ages := {printable(row.source): duration(row.age) + "!" * (row.state != "live") for row in oldest}:
            blocks.append(_Block("polled", ages))
        return self._lines(blocks)

    def window_row(self, window: Window) -> str:
        minute = _Block("", {"minute": moment(window.start, "%m-%d %H:%M"), "rev": str(window.revision)})
        return self._lines([minute, *self._blocks(window.value)])

    def _blocks(self, values: CounterValues) -> Iterator[_Block]:
        for group in self._groups:
            # The default view leaves the totals out, to fit a terminal.
            keys = [key for key in LABELS[group] if key != "total" or not self._is_default]
            own = values.get(group, {})
            for title, table in (self._chosen(group, own) if group in _RANKED_BY else {group: own}).items():
                yield _block(title, table, keys)
        if self._is_default and any(values.get("gpus", {}).values()):
            yield _block("gpus", values["gpus"], ("online", "busy"))

    def _chosen(self, group: str, named: CounterValues) -> CounterValues:
        def weight(name: str) -> list[float]:
            return [-named[name][key] for key in _RANKED_BY[group]]

        if group in self._only:
            self._names[group] = [self._only[group]]
        elif len(named) <= MAX_NAMED or self._rows % self._page == 0:
            self._names[group] = sorted(sorted(named, key=weight)[:MAX_NAMED])
        return {f"{group[:-1]} {printable(name)}": named.get(name, {}) for name in self._names.get(group, ())}

    def _lines(self, blocks: Sequence[_Block]) -> str:
        titles, headings, cells = [], [], []
        for block in blocks:
            widths = self._widths_of(block)
            headings.append(
                " ".join(" " * (w - cell_len(h)) + h for h, w in zip(block.cells, widths, strict=True))
            )
            cells.append(" ".join(map(str.rjust, block.cells.values(), widths)))
            spare = len(cells[-1]) - cell_len(block.title)
            rule = "-" if block.title else " "
            titles.append(rule * (spare // 2) + block.title + rule * (spare - spare // 2))
        header = f"{'  '.join(titles)}\n{'  '.join(headings)}\n"
        if header != self._header:
            self._header, self._rows = header, 0
        self._rows += 1
        return header * ((self._rows - 1) % self._page == 0) + "  ".join(cells)

    def _widths_of(self, block: _Block) -> list[int]:
        widths = []
        for heading, cell in block.cells.items():
            key = (block.title, heading)
            self._widths[key] = max(self._widths.get(key, _NARROWEST), cell_len(heading), len(cell))
            widths.append(self._widths[key])
        widths[0] += max(0, cell_len(block.title) + 3 - sum(widths) - len(widths))
        return widths
