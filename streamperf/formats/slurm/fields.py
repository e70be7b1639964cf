"""Slurm's notations for jobs, states, exit codes, nodes and resources. Each parser raises ValueError."""

import re
from itertools import product
from math import prod
from typing import NamedTuple

from streamperf.formats import units
from streamperf.model.limits import MAX_WORKUNITS

MAX_NODES = 20_000
MEBIBYTE = 2**20

_JOB_ID = re.compile(r"(\d{1,18})(?:_(\d{1,18})|_\[(.*?)\]?|\+(\d{1,9}))?(?:\.([\w+-]+))?", re.ASCII)
_INDEXES = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?::([1-9]\d{0,17}))?)?", re.ASCII)
_STATE = re.compile(r"([A-Z][A-Z_]+)(?: BY -?\w+)?\+?")
_EXIT_CODE = re.compile(r"(\d{1,9})(?::(\d{1,3}))?", re.ASCII)
_HOST = re.compile(r"(?:[^,\[\]]|\[[^\[\]]+\])+")
_HOST_LIST = re.compile(r"(?:[\w.,-]|\[[\d,x-]+\])+", re.ASCII)
_PARENTHESES = re.compile(r"\([^()]*\)")
_USUAL_USAGE = re.compile(
    r"cpu=([\d:.-]+),energy=\d+,fs/disk=(\d{1,19}),mem=(\d{1,19}),pages=(\d{1,19}),vmem=(\d{1,19})", re.ASCII
)
# Every `MM:SS`, since looking one up is far quicker than parsing it.
_WITHIN_HOUR = {f"{second // 60:02}:{second % 60:02}": float(second) for second in range(3600)}
_COUNT = re.compile(r"\d+[KMGT]?", re.ASCII)
_BRACKETS = re.compile(r"\[([^\]]+)\]")
# Slurm before 17.11 prints a request per core with this flag still set.
_PER_CORE_FLAG = 2**31 * MEBIBYTE
_ABBREVIATIONS = {
    "BF": "BOOT_FAIL",
    "CA": "CANCELLED",
    "CD": "COMPLETED",
    "CF": "CONFIGURING",
    "CG": "COMPLETING",
    "DL": "DEADLINE",
    "NF": "NODE_FAIL",
    "OOM": "OUT_OF_MEMORY",
    "PD": "PENDING",
    "PR": "PREEMPTED",
    "RQ": "REQUEUED",
    "RS": "RESIZING",
    "RV": "REVOKED",
    "TO": "TIMEOUT",
    "OUT_OF_ME": "OUT_OF_MEMORY",
}


class JobId(NamedTuple):
    number: int
    # The part of a heterogeneous job.
    component: int | None = None
    # The indexes of an array's elements.
    elements: tuple[range, ...] = ()
    step: str | None = None


class MemoryRequest(NamedTuple):
    size: int
    # "c" for each core, "n" for each node, or "" for the job.
    per: str


def job_id(text: str) -> JobId:
    """`9`, `9_7`, `9_[60-89,91-94%5]` or `9+1`, with `.batch` or the like for a step."""
    digits, dot, name = text.partition(".")
    if digits.isdigit() and len(digits) < 19 and text.isascii() and (name.isalnum() or not dot):
        return JobId(int(digits), None, (), name or None)
    if not (match := _JOB_ID.fullmatch(text)):
        raise ValueError("a job id such as 9, 9_7, 9_[1-4] or 9.batch")
    number, element, pending, component, step = match.groups()
    elements: tuple[range, ...] = ()
    if element:
        elements = (range(int(element), int(element) + 1),)
    elif pending is not None:
        if "]" not in text or "..." in pending:
            raise ValueError("whole: sacct cut the list short, which SLURM_BITSTR_LEN=0 prevents")
        elements = _ranges(pending.partition("%")[0])
        if sum(map(len, elements)) > MAX_WORKUNITS:
            raise ValueError(f"an array of at most {MAX_WORKUNITS:,} elements")
    return JobId(int(number), None if component is None else int(component), elements, step)


def _ranges(text: str) -> tuple[range, ...]:
    ranges = []
    for part in text.split(","):
        match = _INDEXES.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError("a list of indexes such as [1-4,9]")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return tuple(ranges)


def state(text: str) -> str:
    """`CANCELLED by 1001` as `CANCELLED`."""
    if not (match := _STATE.fullmatch(text.upper())):
        raise ValueError("a state such as COMPLETED")
    return _ABBREVIATIONS.get(match[1], match[1])


def exit_status(text: str) -> int:
    """`STATUS:SIGNAL` as a shell would report it: 128 and the signal for a job that was killed."""
    if not (match := _EXIT_CODE.fullmatch(text)):
        raise ValueError("an exit code such as 0:0")
    status, signal = map(int, match.groups("0"))
    return status or (128 + signal if signal else 0)


def node_list(text: str) -> tuple[str, ...]:
    """`cpn-[01-02],gpu7` as each node's name. Of a list that is too long for an event, the first nodes."""
    if text.lower() in ("none assigned", "(null)"):
        return ()
    if not _HOST_LIST.fullmatch(text):
        raise ValueError("a list of nodes such as cpn-[01-02]")
    if "," not in text and "[" not in text:
        return (text,)
    nodes: list[str] = []
    for host in _HOST.findall(text):
        nodes += _expanded(host, MAX_NODES - len(nodes))
    return tuple(nodes[:MAX_NODES])


def _expanded(host: str, room: int) -> list[str]:
    if "[" not in host or "x" in "".join(_BRACKETS.findall(host)):
        return [host]
    pieces = _BRACKETS.split(host)
    choices = [[piece] for piece in pieces]
    for position in range(1, len(pieces), 2):
        numbers: list[str] = []
        room_here = max(1, room // prod(len(choice) for choice in choices[:position]))
        for part in pieces[position].split(","):
            width = len(part.partition("-")[0])
            numbers += [f"{index:0{width}}" for index in _ranges(part)[0][: room_here - len(numbers)]]
        choices[position] = numbers
    return ["".join(parts) for parts in product(*choices)]


def memory_request(text: str) -> MemoryRequest | None:
    """`48G`, `2800Mc` or `31000Mn`. Slurm prints 0 for "all of the node's", which names no size."""
    per = text[-1:].lower() if text[-1:] in "cnCN?" else ""
    size = units.size(text[: len(text) - len(per)], bare=MEBIBYTE)
    if _PER_CORE_FLAG <= size < 2 * _PER_CORE_FLAG:
        size, per = size - _PER_CORE_FLAG, "c"
    return MemoryRequest(size, per.strip("?")) if size else None


def trackable(text: str) -> dict[str, float]:
    """`cpu=32,gres/gpu=1,mem=128G` as amounts by name, with memory in bytes."""
    amounts: dict[str, float] = {}
    for item in text.split(","):
        name, equals, amount = item.rpartition("=")
        if not (name and equals):
            raise ValueError("a list such as cpu=8,mem=24G")
        amounts[name] = units.size(amount, bare=MEBIBYTE if name == "mem" else 1)
    return amounts


def generic(text: str) -> dict[str, float]:
    """`gpu:a100:4(S:0-1),mps:400` as `trackable` gives it."""
    amounts: dict[str, float] = {}
    for item in filter(None, _PARENTHESES.sub("", text).split(",")):
        # Old databases have a number for the name "gpu".
        name, *rest = item.replace("7696487:", "gpu:").removeprefix("gres/").removeprefix("gres:").split(":")
        count = quantity(rest.pop()) if rest and _COUNT.fullmatch(rest[-1]) else 1
        if not name.isidentifier() and not name.isdigit():
            raise ValueError("a list such as gpu:a100:2")
        key = ":".join([f"gres/{name}", *(part for part in rest if part != "no_consume")])
        amounts[key] = amounts.get(key, 0) + count
    for key, amount in list(amounts.items()):
        if (kind := key.partition(":")[0]) != key:
            amounts[kind] = amounts.get(kind, 0) + amount
    return amounts


def used(text: str) -> dict[str, float]:
    """Of `cpu=00:38:00,energy=0,mem=2G`, the seconds of CPU and the bytes of memory and of I/O."""
    if usual := _USUAL_USAGE.fullmatch(text):
        cpu, disk, memory, pages, virtual = usual.groups()
        return {
            "cpu": duration(cpu),
            "fs/disk": int(disk),
            "mem": int(memory),
            "pages": int(pages),
            "vmem": int(virtual),
        }
    amounts: dict[str, float] = {}
    for item in text.split(","):
        name, equals, amount = item.partition("=")
        if not equals:
            raise ValueError("a list such as cpu=00:38:00,mem=2G")
        if name == "cpu":
            amounts[name] = duration(amount)
        elif name in ("mem", "vmem", "fs/disk", "pages"):
            amounts[name] = size(amount)
    return amounts


def duration(text: str) -> float:
    if (seconds := _WITHIN_HOUR.get(text[3:])) is not None and text[2] == ":" and text[:2].isdecimal():
        return int(text[:2]) * 3600 + seconds
    return units.clock_duration(text)


def size(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else units.size(text)


def quantity(text: str) -> int:
    """A count of cores or nodes, which Slurm shortens to `2K` unless told otherwise."""
    try:
        return units.size(text)
    except ValueError:
        raise ValueError("a whole number") from None
