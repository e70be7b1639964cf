"""What `sacct --json` prints. Each job becomes the rows that `sacct --parsable2` has for it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct, field

from streamperf.formats.columns import Cells
from streamperf.formats.headed import Record
from streamperf.formats.reading import Problem, ReadOptions, Row, UnreadableFile
from streamperf.formats.slurm import fields
from streamperf.formats.slurm.json_lists import Damaged, JsonLists
from streamperf.formats.slurm.runs import WAITING
from streamperf.formats.slurm.sacct.dump import Dump
from streamperf.model.limits import Count

_START = re.compile(
    r'\s*\{\s*"(jobs"\s*:\s*\[|meta"\s*:\s*\{\s*"(plugin|Slurm)"|(errors|warnings)"\s*:\s*\[)'
)
_COLUMNS = {"jobid", "cluster", "user", "state", "submit", "start", "end", "elapsed", "alloctres", "totalcpu"}
# What Slurm stores for "no value" and "no limit".
_UNSET = (0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFFFFFFFFFE, 0xFFFFFFFFFFFFFFFF)
_STATE_FLAGS = ("RESIZING", "REQUEUED", "REVOKED")

_node_list = lru_cache(1024)(fields.node_list)


class _Wrapped(Struct, gc=False):
    """A number that may be unset, from Slurm 23.02 on."""

    set: bool = True
    infinite: bool = False
    number: int = 0


_Number = int | _Wrapped | None


class _Tres(Struct, gc=False):
    type: str
    name: str | None = None
    count: int | None = None


class _Cpu(Struct, gc=False):
    seconds: Count = 0
    microseconds: Count = 0


class _Times(Struct, gc=False):
    submission: _Number = None
    eligible: _Number = None
    start: _Number = None
    end: _Number = None
    elapsed: _Number = None
    suspended: _Number = None
    limit: _Number = None
    user: _Cpu | None = None
    system: _Cpu | None = None
    total: _Cpu | None = None


class _Signal(Struct, gc=False):
    id: _Number = None
    signal_id: _Number = None


class _Exit(Struct, gc=False):
    status: str | list[str] = ""
    return_code: _Number = None
    signal: _Signal | None = None


class _Statistics(Struct, gc=False):
    max: list[_Tres] = []
    total: list[_Tres] = []


class _StepTres(Struct, gc=False):
    """Slurm's names for what was read or used, and what was written."""

    requested: _Statistics = field(default_factory=_Statistics)
    consumed: _Statistics = field(default_factory=_Statistics)


class _Step(Struct, gc=False):
    time: _Times = field(default_factory=_Times)
    tres: _StepTres = field(default_factory=_StepTres)


class _Part(Struct, gc=False):
    """Of an array or a heterogeneous job."""

    job_id: _Number = None
    task_id: _Number = None
    task: str | None = None
    job_offset: _Number = None


class _JobTres(Struct, gc=False):
    allocated: list[_Tres] | None = None
    requested: list[_Tres] | None = None


class _State(Struct, gc=False):
    current: str | list[str]


class _Named(Struct, gc=False):
    user: str | None = None
    wckey: str | None = None


class _Job(Struct, gc=False):
    job_id: Count
    state: _State
    time: _Times
    cluster: str | None = None
    user: str | int | None = None
    group: str | int | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | int | None = None
    name: str | None = None
    nodes: str | None = None
    priority: _Number = None
    exit_code: _Exit | None = None
    array: _Part = field(default_factory=_Part)
    het: _Part = field(default_factory=_Part)
    association: _Named | None = None
    wckey: _Named | None = None
    tres: _JobTres = field(default_factory=_JobTres)
    steps: list[_Step] | None = None


def recognise(head: Sequence[str]) -> bool:
    return bool(_START.match("".join(line[:200] for line in head[:20])))


_decode_job = msgspec.json.Decoder(_Job, strict=False).decode


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    dump, lists = Dump(options), JsonLists(iter(lines), options.following)
    dump.use_columns(_COLUMNS)
    try:
        for key, line, item in lists.items(("jobs", "errors")):
            if key == "jobs":
                yield from _read_job(item, line, dump, options)
            else:
                yield Problem(line, "sacct reported an error", _one_line(item))
    except Damaged as error:
        yield Problem(
            lists.line, f"the JSON is damaged or cut short from here on, so the rest is missing: {error}"
        )
    yield from dump.close()


def _read_job(item: bytes, line: int, dump: Dump, options: ReadOptions) -> Iterator[Row | Problem]:
    try:
        job = _decode_job(item)
        rows = _rows(job)
    except (ValueError, OverflowError) as error:
        if re.search(rb'"job_state"\s*:', item):
            raise UnreadableFile(
                "this is what squeue prints. Give what `sacct --json` prints, or run `streamperf collect slurm`."
            ) from None
        yield Problem(line, str(error).replace("`$.", "`"), _one_line(item))
        return
    if job.state.current == "FAILED" and not rows[0].get("exitcode"):
        options.count("failed, with an exit code that this Slurm leaves out of its JSON", line, "job")
    for cells in rows:
        yield from dump.take(Record(line, f"job {job.job_id}", cells))
    yield from dump.release()


def _one_line(item: bytes) -> str:
    return msgspec.json.format(item, indent=-1).decode()


def _rows(job: _Job) -> list[Cells]:
    job_id, times, state = _job_id(job), job.time, _state(job.state.current)
    start, end, elapsed = _moment(times.start), _moment(times.end), _number(times.elapsed)
    eligible, suspended = _moment(times.eligible), _number(times.suspended) or 0
    # Early releases give the eligible time for the start.
    if start and end and elapsed and start == eligible and end - start > elapsed + suspended + 1:
        start = end - elapsed - suspended
    cells = {
        "jobid": job_id,
        "jobidraw": fields.JobId(job.job_id),
        "cluster": job.cluster,
        "user": job.user or (job.association and job.association.user),
        "group": job.group,
        "account": job.account,
        "partition": job.partition,
        "qos": job.qos,
        "jobname": job.name,
        "wckey": job.wckey and job.wckey.wckey,
        "priority": _number(job.priority),
        "state": state,
        "exitcode": _exit_status(job.exit_code, state),
        "submit": _moment(times.submission),
        "eligible": eligible,
        "start": start,
        "end": end,
        "elapsed": elapsed,
        "suspended": suspended,
        "timelimit": (_number(times.limit) or 0) * 60,
        "nodelist": _parsed("nodes", job.nodes, _node_list),
        "alloctres": _amounts(job.tres.allocated, fields.MEBIBYTE),
        "reqtres": _amounts(job.tres.requested, fields.MEBIBYTE),
    }
    steps = [_step(step, job_id._replace(step=str(index))) for index, step in enumerate(job.steps or ())]
    rows = [cells if steps else cells | _cpu(times), *(() if state in WAITING else steps)]
    known = [{name: value for name, value in row.items() if value not in (None, "")} for row in rows]
    for row in known[1:]:
        row["cluster"] = known[0].get("cluster")
    return known


def _step(step: _Step, step_id: fields.JobId) -> Cells:
    largest, total = _amounts(step.tres.requested.max), _amounts(step.tres.requested.total)
    if "cpu" in total:
        total["cpu"] //= 1000
    return _cpu(step.time) | {
        "jobid": step_id,
        "maxrss": largest.get("mem"),
        "tresusageintot": total or None,
        "tresusageouttot": _amounts(step.tres.consumed.total) or None,
    }


def _job_id(job: _Job) -> fields.JobId:
    if array := _number(job.array.job_id):
        if (index := _number(job.array.task_id)) is not None:
            return fields.JobId(array, elements=(range(index, index + 1),))
        if job.array.task:
            indexes = _indexes(job.array.task) if job.array.task.startswith("0x") else job.array.task
            pending: fields.JobId = _parsed("array.task", f"{array}_[{indexes}]", fields.job_id)
            return pending
    if leader := _number(job.het.job_id):
        return fields.JobId(leader, component=_number(job.het.job_offset) or 0)
    return fields.JobId(job.job_id)


def _indexes(mask: str) -> str:
    """The database keeps an array's pending elements as a hexadecimal mask."""
    bits = f"{_parsed('array.task', mask.partition('%')[0], lambda text: int(text, 16)):b}"[::-1]
    return ",".join(f"{run.start()}-{run.end() - 1}" for run in re.finditer("1+", bits))


def _state(current: str | list[str]) -> str:
    """From Slurm 23.11 on it is a list: the base state, and flags that override it."""
    states = [current] if isinstance(current, str) else current
    chosen = next((state for state in states if state in _STATE_FLAGS), states[0] if states else "")
    state: str = _parsed("state.current", chosen or "?", fields.state)
    return state


def _exit_status(code: _Exit | None, state: str) -> int | None:
    if code is None:
        return None
    if signal := code.signal and (_number(code.signal.id) or _number(code.signal.signal_id)):
        return 128 + signal
    status = _number(code.return_code)
    # 22.05 says 0 for every job.
    return None if status is None or status < 0 or (status == 0 and state == "FAILED") else status


def _cpu(times: _Times) -> Cells:
    # To the millisecond, as sacct's table has it.
    named = {"usercpu": times.user, "systemcpu": times.system, "totalcpu": times.total}
    return {name: cpu.seconds + cpu.microseconds // 1000 / 1000 for name, cpu in named.items() if cpu}


def _amounts(items: list[_Tres] | None, memory_unit: int = 1) -> dict[str, float]:
    return {
        f"{item.type}/{item.name}" if item.name else item.type: item.count
        * (memory_unit if item.type == "mem" else 1)
        for item in items or ()
        if item.count is not None and 0 <= item.count < _UNSET[2]
    }


def _number(value: _Number) -> int | None:
    if isinstance(value, _Wrapped):
        value = value.number if value.set and not value.infinite else None
    return None if value in _UNSET else value


def _moment(value: _Number) -> float | None:
    return float(seconds) if (seconds := _number(value)) else None


def _parsed(name: str, text: str | None, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(text) if text else None
    except ValueError as error:
        raise ValueError(f"`{name}` is {(text or '')[:80]!r}, but must be {error}") from None
