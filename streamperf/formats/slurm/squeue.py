"""What `squeue` lists. Times are Unix seconds, as with SLURM_TIME_FORMAT=%s."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from streamperf.formats import units
from streamperf.formats.slurm import fields
from streamperf.formats.slurm.runs import RUNNING, WAITING, Run, describing, job_id_of

SEPARATOR = "\x1f"
# First what changes by itself, then what names the job. Users' text comes last.
_CHANGING = ("State", "StartTime", "EndTime", "TimeUsed")
_NAMING = ("JobID", "ArrayJobID", "HetJobID", "UserName", "SubmitTime", "ResizeTime")
_DESCRIBING = (
    *("ArrayTaskID", "HetJobOffset", "GroupName", "Account", "Partition", "QOS", "EligibleTime", "TimeLimit"),
    *("NumCPUs", "tres-alloc", "NodeList", "exit_code", "Reason", "WCKey", "Name"),
)
_LEADING = len(_CHANGING) + len(_NAMING)
_ABSENT = frozenset({"", "N/A", "NONE", "None", "Unknown", "(null)"})
# The job has given up its run, and the state hides with what outcome.
ENDING = frozenset({"COMPLETING", "STAGE_OUT", "REQUEUED", "RESIZING"})
_ALIVE = RUNNING - ENDING

_node_list = lru_cache(1024)(fields.node_list)
_trackable = lru_cache(1024)(fields.trackable)


class Line(NamedTuple):
    """It stays equal while nothing happens to the job: forecasts, and a running job's time, are left out."""

    state: str
    raw_id: str
    number: str
    user: str
    submit: str
    start: str
    end: str
    used: str
    is_resized: bool
    rest: str

    def is_of_size(self, cores: str) -> bool:
        return self.rest.split(SEPARATOR)[_DESCRIBING.index("NumCPUs")] == cores

    def resized_at(self, moment: str | None) -> "Line":
        return self._replace(submit=moment, start=moment) if moment else self


def format_option(ending: str) -> str:
    """`ending` ends each row, in which names may hold anything else."""
    return f"--Format={f':{SEPARATOR},'.join((*_CHANGING, *_NAMING, *_DESCRIBING))}:{ending}"


def read_lines(output: str, ending: str) -> Iterator[tuple[Line, str]]:
    """Each row, and how long its job has run. Raises ValueError."""
    ending += "\n"
    at = 0
    while (stop := output.find(ending, at)) >= 0:
        cells = output[at:stop].split(SEPARATOR, _LEADING)
        if len(cells) <= _LEADING:
            break
        at = stop + len(ending)
        state, start, end, used, raw_id, array, het, user, submit, resize, rest = cells
        number = het if het != "N/A" else array if array != "N/A" else raw_id
        ran = used
        if state in WAITING:
            start = end = used = ""
        elif state in RUNNING:
            end = ""
            if state != "SUSPENDED":
                used = ""
        yield Line(state, raw_id, number, user, submit, start, end, used, resize != "N/A", rest), ran
    if output[at:].strip():
        raise ValueError(f"a row is cut short or of another form: {output[at : at + 80]!r}")


def line_job(line: Line, source: str) -> str:
    return job_id_of(source, line.number, line.user, int(line.submit))


def line_run(line: Line, source: str, cluster: str) -> tuple[Run, str]:
    """The run, and why it waits. Raises ValueError."""
    cells = line.rest.split(SEPARATOR, len(_DESCRIBING) - 1)
    (
        index,
        offset,
        group,
        account,
        partition,
        qos,
        eligible,
        limit,
        cpus,
        tres,
        nodes,
        code,
        reason,
        key,
        name,
    ) = cells
    suffix = f"+{offset}" if offset != "N/A" else f"_[{index}]" if index != "N/A" else ""
    start, end = _time(line.start), _time(line.end)
    if not nodes and line.state not in _ALIVE:
        start = None
    amounts = {} if tres in _ABSENT else _trackable(tres)
    attrs = {
        "name": name,
        "owner": line.user,
        "group": group,
        "account": None if account == "(null)" else account,
        "project": None if key == "(null)" else key.lstrip("*"),
        "partition": partition,
        "site": cluster,
        "req_cores": amounts.get("cpu"),
        "req_time": None,
        "req_memory": amounts.get("mem"),
        "qos": None if qos == "(null)" else qos,
    }
    with suppress(ValueError):
        attrs["req_time"] = int(units.clock_duration(limit))
    run = Run(
        source=source,
        id=fields.job_id(line.number + suffix),
        state=line.state,
        submit=float(line.submit),
        start=start,
        end=end,
        elapsed=None if start is None else seconds(line.used),
        exit_status=_exit_status(int(code)) if code.isdigit() else None,
        cores=fields.quantity(cpus) or None,
        nodes=_node_list(nodes) if nodes else (),
        allocated=amounts,
        attrs=describing(attrs),
        eligible=_time(eligible),
        raw_id=int(line.raw_id),
        more_steps=True,
        told_by="queue",
    )
    return run, "" if reason in _ABSENT else reason


def seconds(used: str) -> float | None:
    try:
        return units.clock_duration(used)
    except ValueError:
        return None


def _time(text: str) -> float | None:
    return None if text in _ABSENT else float(text) or None


def _exit_status(wait_status: int) -> int:
    signal = wait_status & 0x7F
    return 128 + signal if signal else wait_status >> 8 & 0xFF
