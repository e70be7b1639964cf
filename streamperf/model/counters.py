"""The counters: their names and labels, their additive deltas, and the values that follow from those."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from streamperf.model.records import RECORD_VERSION, CounterValues, Window

MICRO = 1_000_000

STATES = ("configuring", "queued", "running", "finished", "failed", "canceled")
STATE_GROUPS = {"jobs": STATES, "tasks": STATES, "work": STATES[1:]}
NODE_STATES = ("online", "draining", "offline")
CORE_STATES = ("online", "offline", "unreachable")

# A stored series is `GROUP.KEY`, or one of these followed by a pool's name. Weights are in millionths.
ALLOCATION = "allocation:"
WEIGHT = "weight:"
# Or one of these followed by a queue's name.
QUEUE_SERIES = {key: f"queue.{key}:" for key in ("queued", "running", "cores", "gpus")}
# GPUs are stored in thousandths, since an attempt may hold part of one.
GPU_PARTS = 1000
# The groups that nest once more, by name.
NAMED_GROUPS = ("pools", "queues")


class Delta(NamedTuple):
    """What happened to one series in one minute. All are integers, so sums are exact in any order."""

    minute: int
    series: str
    net: int
    # The area: each step times the time left in the minute, in whole seconds and the microseconds over.
    seconds: int
    micros: int
    # A pool or queue exists while the entries of its series add up to more than zero.
    entries: int


# A Delta's fields in a plain tuple, which is several times as quick to make. A backfill has millions.
DeltaRow = tuple[int, str, int, int, int, int]

CATEGORIES = {
    "jobs": "HPC Jobs",
    "tasks": "HPC Tasks",
    "nodes": "HPC Nodes",
    "cores": "HPC Cores",
    "pools": "HPC Pools",
    "work": "Workunits",
    "gpus": "GPUs",
    "queues": "Queues",
}


def _labels(noun: str, keys: Iterable[str]) -> dict[str, str]:
    return {key: f"Number of {key} {noun}" for key in keys} | {"total": f"Total number of {noun}"}


LABELS = {
    "jobs": _labels("jobs", STATES),
    "tasks": _labels("tasks", STATES),
    "nodes": _labels("nodes", (*NODE_STATES, "unreachable")),
    "cores": _labels("cores", (*CORE_STATES, "busy", "idle")),
    "pools": {"guarantee": "Pool Guarantee", "allocation": "Pool Current Allocation"},
    "work": _labels("workunits", STATE_GROUPS["work"]),
    "gpus": _labels("GPUs", (*CORE_STATES, "busy", "idle")),
    "queues": {
        "queued": "Number of queued workunits",
        "running": "Number of running workunits",
        "cores": "Number of busy cores",
        "gpus": "Number of busy GPUs",
    },
}


def pools_of(entries: Mapping[str, int]) -> list[str]:
    """The pools that were ever weighted or used, given each series' entries over all time."""
    return _names(entries, (ALLOCATION, WEIGHT))


def queues_of(entries: Mapping[str, int]) -> list[str]:
    """Likewise the queues that ever had a workunit."""
    return _names(entries, tuple(QUEUE_SERIES.values()))


def _names(entries: Mapping[str, int], prefixes: tuple[str, ...]) -> list[str]:
    used = (series for series, count in entries.items() if count > 0 and series.startswith(prefixes))
    return sorted({series.partition(":")[2] for series in used})


def counter_values(
    levels: Mapping[str, int], pools: Iterable[str], queues: Iterable[str] = ()
) -> CounterValues:
    """All counters, given each series' level: the sum of its net changes so far."""
    values = _grouped(levels, pools, queues)
    total = sum(weight for series, weight in levels.items() if series.startswith(WEIGHT))
    for pool, counters in values["pools"].items():
        counters["guarantee"] = (
            levels.get(WEIGHT + pool, 0) * values["cores"]["online"] // total if total else 0
        )
    return values


def advance_window(
    levels: dict[str, int],
    start: int,
    end: int,
    deltas: Iterable[DeltaRow],
    pools: Iterable[str],
    queues: Iterable[str] = (),
) -> Window:
    """The window [start, end), from the levels at its start and the deltas in it. Moves `levels` to its end."""
    length = (end - start) * MICRO
    areas = defaultdict(int, {series: level * length for series, level in levels.items()})
    entries: defaultdict[str, int] = defaultdict(int)
    for minute, series, net, seconds, micros, entered in deltas:
        levels[series] = levels.get(series, 0) + net
        areas[series] += (seconds + net * (end - minute - 60)) * MICRO + micros
        entries[series] += entered
    pools, queues = list(pools), list(queues)
    return Window(
        v=RECORD_VERSION,
        start=start,
        end=end,
        value=counter_values(levels, pools, queues),
        mean=_divided(_grouped(areas, pools, queues), length),
        entered={
            group: {s: entries[f"{group}.{s}"] for s in states} for group, states in STATE_GROUPS.items()
        },
    )


def _grouped(amounts: Mapping[str, int], pools: Iterable[str], queues: Iterable[str]) -> CounterValues:
    def group(name: str, parts: Iterable[str], *others: str) -> dict[str, int]:
        counted = {key: amounts.get(f"{name}.{key}", 0) for key in parts}
        total = sum(counted.values())
        return counted | {key: amounts.get(f"{name}.{key}", 0) for key in others} | {"total": total}

    def capacity(name: str) -> dict[str, int]:
        counted = group(name, CORE_STATES, "busy", "idle")
        return counted | {"idle": max(0, counted["online"] - counted["busy"])}

    def queue(name: str) -> dict[str, float]:
        counted = {key: amounts.get(prefix + name, 0) for key, prefix in QUEUE_SERIES.items()}
        return counted | {"gpus": _gpus(counted["gpus"])}

    return {
        "jobs": group("jobs", STATES),
        "tasks": group("tasks", STATES),
        "nodes": group("nodes", NODE_STATES, "unreachable"),
        "cores": capacity("cores"),
        "pools": {pool: {"allocation": amounts.get(ALLOCATION + pool, 0)} for pool in pools},
        "work": group("work", STATE_GROUPS["work"]),
        "gpus": {key: _gpus(parts) for key, parts in capacity("gpus").items()},
        "queues": {name: queue(name) for name in queues},
    }


def _gpus(parts: int) -> float:
    return parts / GPU_PARTS if parts % GPU_PARTS else parts // GPU_PARTS


def _divided(areas: dict[str, Any], length: int) -> dict[str, Any]:
    return {
        key: _divided(area, length) if isinstance(area, dict) else area / length
        for key, area in areas.items()
    }
