"""What a job asked for, held and used, from the fields of one line."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from streamperf.formats import units
from streamperf.model.attrs import Usage

Fields = Mapping[str, str]

_NAMES = (("jobname", "name"), ("user", "owner"), *((key, key) for key in ("group", "account", "queue")))
_NO_PROJECT = "_pbs_project_default"
_DURATION = re.compile(r"(?:(?:(?:(\d{1,6}):)?(\d{1,9}):)?(\d{1,9}):)?(\d{1,12})(?:\.\d+)?", re.ASCII)
_WORD_BYTES = 8
_GPU_COUNTS = ("resource_assigned.ngpus", "Resource_List.ngpus", "Resource_List.gpus", "Resource_List.gpu")
_SPECIFICATIONS = ("Resource_List.select", "Resource_List.nodes", "Resource_List.neednodes")
_PER_CHUNK = re.compile(r":(?:(ppn|ncpus)|n?gpus?)=(\d{1,9})", re.ASCII)


class Placement(NamedTuple):
    hosts: tuple[str, ...]
    slots: int


class _Request(NamedTuple):
    cores: int
    gpus: int


def value(fields: Fields, key: str, parse: Callable[[str], int]) -> int | None:
    if not (text := fields.get(key)):
        return None
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"`{key}` must be {error}, not {text[:40]!r}") from None


def whole(text: str) -> int:
    return int(text) if len(text) < 19 and text.isdecimal() else units.whole(text)


@lru_cache(maxsize=4096)
def seconds(text: str) -> int:
    """`[[[days:]hours:]minutes:]seconds`."""
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError("a duration such as 48:00:00")
    days, hours, minutes, rest = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def size(text: str) -> int:
    if text.endswith("kb") and len(text) < 18 and text[:-2].isdecimal():
        return int(text[:-2]) * 1024
    return units.size(text[:-1] + "b") * _WORD_BYTES if text[-1] in "wW" else units.size(text)


_count = lru_cache(maxsize=1024)(units.count)
_requested_size = lru_cache(maxsize=1024)(size)


@lru_cache(maxsize=4096)
def placement(text: str) -> Placement:
    """`n/0*8+m/0*8`, or `n/3+n/4` with an entry for each core, or `n/0-3,7`."""
    hosts: dict[str, None] = {}
    slots = 0
    try:
        for entry in text.split("+") if text else ():
            host, _, held = entry.partition("/")
            hosts[host] = None
            if "*" in held:
                slots += units.count(held.partition("*")[2])
                continue
            for part in held.split(","):
                first, _, last = part.partition("-")
                slots += len(range(int(first), int(last) + 1)) if last else 1
    except (ValueError, OverflowError):
        raise ValueError(f"a list of hosts looks like n1/0*8+n2/0-3, and not like {text[:40]!r}") from None
    return Placement(tuple(hosts), slots)


@lru_cache(maxsize=1024)
def _request(text: str) -> _Request:
    """`2:ppn=8:gpus=1+n7:ppn=4`, or `2:ncpus=8:ngpus=1`."""
    cores = gpus = 0
    for chunk in text.split("+") if text else ():
        first = chunk.partition(":")[0]
        times = int(first) if len(first) < 10 and first.isdecimal() else 1
        each = {bool(is_cores): int(number) for is_cores, number in _PER_CHUNK.findall(f":{chunk}")}
        cores += times * each.get(True, 1)
        gpus += times * each.get(False, 0)
    return _Request(cores, gpus)


def _specified(fields: Fields) -> _Request:
    for key in _SPECIFICATIONS:
        if key in fields:
            return _request(fields[key])
    # Open XDMoD documents the specification under this key.
    count = fields.get("Resource_List.nodect", "")
    return _request(count if ":" in count else "")


def held_cores(fields: Fields, slots: int) -> int | None:
    """Torque leaves `Resource_List.ncpus` at 1 for a job that asks with `ppn`."""
    return (
        value(fields, "resources_used.ncpus", _count)
        or value(fields, "resource_assigned.ncpus", _count)
        or max(slots, value(fields, "Resource_List.ncpus", _count) or 0)
        or _specified(fields).cores
        or None
    )


def held_gpus(fields: Fields) -> int:
    if "exec_gpus" in fields:
        return placement(fields["exec_gpus"]).slots
    for key in _GPU_COUNTS:
        # A site may use `gpu` for a model's name.
        if key in fields and (key.endswith("s") or fields[key].isdecimal()):
            return value(fields, key, _count) or 0
    return _specified(fields).gpus


def job_attrs(fields: Fields) -> dict[str, Any]:
    attrs: dict[str, Any] = {name: fields[key] for key, name in _NAMES if fields.get(key)}
    if (project := fields.get("project")) and project != _NO_PROJECT:
        attrs["project"] = project
    if model := fields.get("Resource_List.gpu_type"):
        attrs["gpu_type"] = model
    cores = max(_specified(fields).cores, value(fields, "Resource_List.ncpus", _count) or 0)
    memory = value(fields, "Resource_List.mem", _requested_size)
    for name, number in (
        ("req_cores", cores),
        ("req_memory", memory or cores * (value(fields, "Resource_List.pmem", _requested_size) or 0)),
        ("req_time", value(fields, "Resource_List.walltime", seconds)),
        ("eligible", value(fields, "etime", whole)),
    ):
        if number and number > 0:
            attrs[name] = number
    return attrs


def used(fields: Fields) -> Usage | None:
    usage: Usage = {}
    if (cpu := value(fields, "resources_used.cput", seconds)) is not None:
        usage["cpu"] = float(cpu)
    if (virtual := value(fields, "resources_used.vmem", size)) is not None:
        usage["maxvmem"] = float(virtual)
    return usage or None
