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
_ABSENT = frozenset({"", "0", "N/A", "NONE", "None", "Unknown", "(null)"})
# The job has given up its run, and the state hides with what outcome.
ENDING = frozenset({"COMPLETING", "STAGE_OUT", "REQUEUED", "RESIZING"})
_ALIVE = RUNNING - ENDING

_node_list = lru_cache(1024)(fields.node_list)
_trackable = lru_cache(1024)(fields.trackable)


class Line(NamedTuple):
    state: str
    start: str
    end: str
    used: str
    raw_id: str
    array: str
    leader: str
    user: str
    submit: str
    resize: str
    rest: str

    @classmethod
    def of(cls, row: str) -> "Line":
        return cls(*row.split(SEPARATOR, _LEADING))

    @property
    def row(self) -> str:
        return SEPARATOR.join(self)

    @property
    def number(self) -> str:
        return _number(self.raw_id, self.array, self.leader)

    @property
    def is_resized(self) -> bool:
        return self.resize not in _ABSENT

    def is_of_size(self, cores: str) -> bool:
        return self.rest.split(SEPARATOR)[_DESCRIBING.index("NumCPUs")] == cores

    def resized_at(self, moment: str | None) -> "Line":
        return self._replace(submit=moment, start=moment) if moment else self


def format_option(ending: str) -> str:
    """`ending` ends each row, in which names may hold anything else."""
    return f"--Format={f':{SEPARATOR},'.join((*_CHANGING, *_NAMING, *_DESCRIBING))}:{ending}"


class Listed(NamedTuple):
    job: str
    # It stays equal while nothing happens to the job: forecasts, and a running job's time, are left out.
    row: str
    raw_id: str
    used: str
    # Whether it is suspended or was resized.
    is_unusual: bool


def read_queue(output: str, ending: str, source: str) -> Iterator[Listed]:
    """Raises ValueError."""
    ending += "\n"
    at = 0
    while (stop := output.find(ending, at)) >= 0:
        cells = output[at:stop].split(SEPARATOR, _LEADING)
        if len(cells) <= _LEADING:
            break
        at = stop + len(ending)
        state, _, _, used, raw_id, array, leader, user, submit, resize, _ = cells
        if state in WAITING:
            cells[1:4] = "", "", ""
        elif state in RUNNING:
            cells[2:4] = "", used if state == "SUSPENDED" else ""
        job = job_id_of(source, _number(raw_id, array, leader), user, int(submit))
        yield Listed(job, SEPARATOR.join(cells), raw_id, used, state == "SUSPENDED" or resize not in _ABSENT)
    if output[at:].strip():
        raise ValueError(f"a row is cut short or of another form: {output[at : at + 80]!r}")


def line_job(line: Line, source: str) -> str:
    return job_id_of(source, line.number, line.user, int(line.submit))


def _number(raw_id: str, array: str, leader: str) -> str:
    return leader if leader != "N/A" else array if array != "N/A" else raw_id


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
        exit_status=_exit_status(code),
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
    return None if text in _ABSENT else float(text)


def _exit_status(text: str) -> int | None:
    """A wait status, or `STATUS:SIGNAL` as sacct has it."""
    if not text.isdigit():
        return fields.exit_status(text) if ":" in text else None
    signal = int(text) & 0x7F
    return 128 + signal if signal else int(text) >> 8 & 0xFF
