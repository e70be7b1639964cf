"""The parts of a cluster's configuration that a collector needs."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from streamperf.formats.sge.requests import GPU_NAMES, from_resources
from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.scheduler import SchedulerError

_ONE_LINE = {"SGE_SINGLE_LINE": "1"}
_PROJECT = "1"


class Configuration(NamedTuple):
    # For how many seconds the qmaster may keep a record before it writes it.
    flush_time: int = 15
    # The consumables that are counted for each slot. None if that is not known.
    per_slot: frozenset[str] | None = None
    weights: Mapping[str, float] = MappingProxyType({})
    notes: tuple[str, ...] = ()


def read_configuration(commands: Commands) -> Configuration:
    def qconf(*arguments: str) -> str:
        return commands.run(["qconf", *arguments], _ONE_LINE)

    def if_any(option: str, none: str) -> str:
        try:
            return qconf(option)
        except SchedulerError as error:
            if none not in str(error):
                raise
            return ""

    notes = []
    reporting = "".join(
        re.findall(r"^reporting_params\s(.*)", qconf("-sconf").replace("\\\n", ""), re.MULTILINE)
    )
    settings = dict(re.findall(r"(\w+)=([^\s,]*)", reporting.lower()))
    if settings.get("accounting") in ("false", "0"):
        notes.append(
            "accounting is off in `reporting_params`, so a job is charged for as long as it was seen to run"
        )
    flush = settings.get("accounting_flush_time") or settings.get("flush_time") or "15"

    complexes = [line.split() for line in qconf("-sc").splitlines() if not line.startswith("#")]
    consumable = {
        row[0].lower(): row[5].upper() for row in complexes if len(row) > 5 and row[5].upper() != "NO"
    }
    if not consumable.keys() & GPU_NAMES and (unknown := [name for name in consumable if "gpu" in name]):
        notes.append(
            f"GPUs are counted only under the names {', '.join(GPU_NAMES)}, not {', '.join(unknown)}"
        )

    weights = _tree_shares(if_any("-sstree", "no sharetree"))
    if not weights and (projects := if_any("-sprjl", "no project").split()):
        shown = qconf(*(word for project in projects for word in ("-sprj", project)))
        weights = {
            name: float(share)
            for name, share in re.findall(r"^name\s+(\S+).*?^fshare\s+(\d+)", shown, re.M | re.S)
        }
    per_slot = frozenset(name for name, kind in consumable.items() if kind == "YES")
    return Configuration(from_resources({"h_rt": flush}).seconds, per_slot, weights, tuple(notes))


def _tree_shares(tree: str) -> dict[str, float]:
    """Each project's percentage of the whole share tree."""
    listed = (
        dict(re.findall(r"^(\w+)=(.*)", f"id={node}", re.M))
        for node in re.split(r"^id=", tree, flags=re.M)[1:]
    )
    nodes = {node["id"]: node for node in listed}
    shares: dict[str, float] = {}
    waiting = [(root, 100.0) for root in list(nodes)[:1]]
    while waiting:
        number, share = waiting.pop()
        node = nodes.pop(number)
        if node.get("type") == _PROJECT:
            shares[node["name"]] = share
            continue
        children = {
            child: int(nodes[child]["shares"]) for child in node["childnodes"].split(",") if child in nodes
        }
        waiting += [(child, share * own / (sum(children.values()) or 1)) for child, own in children.items()]
    return {name: round(share, 6) for name, share in shares.items()}
