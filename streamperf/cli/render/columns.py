"""Counters as aligned columns under a repeated header, in the manner of vmstat."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from streamperf.model.counters import LABELS
from streamperf.model.records import Counters, CounterValues, Window
from streamperf.text import printable
from streamperf.units import duration, moment

DEFAULT_GROUPS = ("jobs", "work", "cores")
# Of more pools than this, the columns are those with the largest allocation when the header is printed.
MAX_POOLS = 6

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


class Columns:
    """`row` gives a line, after a header on every `page`th line and wherever a column had to grow."""

    def __init__(self, groups: Sequence[str] = (), pool: str | None = None, page: int = 22) -> None:
        self._groups = list(dict.fromkeys(groups or (DEFAULT_GROUPS if pool is None else ["cores"])))
        if pool is not None and "pools" not in self._groups:
            self._groups.append("pools")
        self._pool = pool
        self._page = page
        self._pools: list[str] = []
        self._widths: dict[tuple[str, str], int] = {}
        self._header = ""
        self._rows = 0

    def row(self, counters: Counters, now: float) -> str:
        health = counters.scheduler
        stream = {
            "ev/s": f"{health.events_per_second:.0f}",
            "lag": str(health.lag),
            "age": duration(max(0.0, now - counters.as_of)),
        }
        clock = _Block("", {"time": moment(counters.time, "%H:%M:%S")})
        return self._lines([clock, *self._blocks(counters.value), _Block("stream", stream)])

    def window_row(self, window: Window) -> str:
        minute = _Block("", {"minute": moment(window.start, "%m-%d %H:%M"), "rev": str(window.revision)})
        return self._lines([minute, *self._blocks(window.value)])

    def _blocks(self, values: CounterValues) -> Iterator[_Block]:
        for group in self._groups:
            # The default view leaves the totals out, to fit a terminal.
            keys = [key for key in LABELS[group] if key != "total" or self._groups != list(DEFAULT_GROUPS)]
            tables = {group: values[group]} if group != "pools" else self._chosen_pools(values["pools"])
            for title, table in tables.items():
                yield _Block(title, {_HEADINGS.get(key, key): str(table.get(key, "-")) for key in keys})

    def _chosen_pools(self, pools: CounterValues) -> CounterValues:
        if self._pool is not None:
            self._pools = [self._pool]
        elif len(pools) <= MAX_POOLS or self._rows % self._page == 0:
            self._pools = sorted(sorted(pools, key=lambda name: -pools[name]["allocation"])[:MAX_POOLS])
        return {f"pool {printable(name)}": pools.get(name, {}) for name in self._pools}

    def _lines(self, blocks: Sequence[_Block]) -> str:
        titles, headings, cells = [], [], []
        for block in blocks:
            widths = self._widths_of(block)
            headings.append(" ".join(map(str.rjust, block.cells, widths)))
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
            self._widths[key] = max(self._widths.get(key, _NARROWEST), len(heading), len(cell))
            widths.append(self._widths[key])
        widths[0] += max(0, cell_len(block.title) + 3 - sum(widths) - len(widths))
        return widths
