"""What a job's row and the rows of its steps say of one run."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from streamperf.formats.columns import Cells
from streamperf.formats.localtime import WallClock
from streamperf.formats.slurm.runs import DEFAULT_SOURCE, RUNNING, WAITING, Run
from streamperf.formats.units import GIBIBYTE
from streamperf.model.attrs import Usage

STEP_COLUMNS = frozenset({"maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite", "maxpages"})
CPU_COLUMNS = {"usercpu": "ru_utime", "systemcpu": "ru_stime", "totalcpu": "cpu"}


def job_run(cells: Cells, columns: set[str], source: str | None, clock: WallClock) -> Run:
    """The run that a job's row tells of, without its usage. Raises ValueError."""
    get = cells.get
    elapsed = get("elapsedraw", get("elapsed"))
    nodes = get("nodelist", ())
    allocated = get("alloctres") or {}
    cores = get("alloccpus", get("ncpus", allocated.get("cpu")))
    state = get("state") or _implied_state(cells, columns)
    submit, start, end = _times(cells, elapsed, clock)
    if state in WAITING:
        start = end = None
    elif state in RUNNING:
        end = None
    if elapsed is not None and state not in WAITING:
        held = elapsed + (get("suspended") or 0)
        if end is not None and "start" not in columns:
            start = end - held
        elif end is None and start is not None and state not in RUNNING:
            end = start + held
    # Older releases give a job that is canceled while pending a start equal to its end.
    if start is not None and start == end and not elapsed and _held_nothing(cells, state, cores):
        start = None
    if start is not None and end is None and state not in RUNNING:
        raise ValueError(f"the job is {state}, but has neither End nor Elapsed")
    if start is None and end is None and state not in WAITING | RUNNING and state != "REQUEUED":
        end = submit
    if start is None and state == "REQUEUED":
        end = None
    if submit is None and start is None and end is None:
        raise ValueError("the job has no Submit, Start or End")
    if elapsed is None and start is not None and end is not None:
        elapsed = max(0, end - start - (get("suspended") or 0))
    return Run(
        source=source or get("cluster") or DEFAULT_SOURCE,
        id=get("jobid") or cells["jobidraw"],
        state=state,
        submit=submit,
        start=start,
        end=end,
        elapsed=None if elapsed is None else float(elapsed),
        exit_status=get("exitcode", 0 if state == "COMPLETED" else None),
        cores=cores or None,
        nodes=nodes,
        allocated=allocated,
        attrs=_attrs(cells, cores, len(nodes)),
    )


def add_usage(run: Run, cells: Cells, steps: Iterable[Cells]) -> None:
    """CPU time is the job's row's, which sums its steps, else their sum. Memory is the largest step's."""
    rows = list(steps)
    run.steps = len(rows)
    usage: dict[str, float] = {}
    for column, key in CPU_COLUMNS.items():
        # Without its steps (sacct -X), a job's row says 0 for what it does not know.
        if cells.get(column):
            usage[key] = cells[column]
        elif seconds := _values(rows, column):
            usage[key] = round(sum(seconds), 6)
    sized = [row for row in rows or [cells] if not STEP_COLUMNS.isdisjoint(row)]
    run.max_rss = _add_sizes(usage, sized) if sized else None
    measured: Usage = {key: float(value) for key, value in usage.items()}  # type: ignore[assignment]
    run.usage = measured or None


def _add_sizes(usage: dict[str, float], rows: list[Cells]) -> int | None:
    """Returns the largest MaxRSS."""
    max_rss: int | None = max(_values(rows, "maxrss"), default=None)
    if max_rss is not None:
        usage["ru_maxrss"] = max_rss / 1024
    if sizes := _values(rows, "maxvmsize"):
        usage["maxvmem"] = max(sizes)
    if faults := _values(rows, "maxpages"):
        usage["ru_majflt"] = sum(faults)
    if moved := _values(rows, "maxdiskread") + _values(rows, "maxdiskwrite"):
        usage["io"] = sum(moved) / GIBIBYTE
    return max_rss


def _values(rows: list[Cells], column: str) -> list[Any]:
    return [row[column] for row in rows if column in row]


def _implied_state(cells: Cells, columns: set[str]) -> str:
    if "state" in columns:
        raise ValueError("the job has no State")
    if "end" in columns and not cells.get("end"):
        return "RUNNING" if cells.get("start") else "PENDING"
    if "start" in columns and not cells.get("start"):
        return "CANCELLED" if cells.get("end") else "PENDING"
    return "FAILED" if cells.get("exitcode") else "COMPLETED"


def _held_nothing(cells: Cells, state: str, cores: int | None) -> bool:
    if "nodelist" in cells:
        return not cells["nodelist"]
    return cores == 0 or state == "CANCELLED"


def _times(cells: Cells, elapsed: float | None, clock: WallClock) -> tuple[Any, Any, Any]:
    """Submit, start and end. In an hour that repeats, the readings that agree with Elapsed and each other."""
    submits = clock.readings(cells.get("submit")) or (None,)
    starts = clock.readings(cells.get("start")) or (None,)
    ends = clock.readings(cells.get("end")) or (None,)
    if len(submits) == len(starts) == len(ends) == 1:
        return submits[0], starts[0], ends[0]

    def oddness(times: tuple[Any, Any, Any]) -> tuple[float, bool, float]:
        submit, start, end = times
        known = [time for time in times if time is not None]
        error = 0
        if elapsed is not None and start is not None and end is not None:
            error = abs(end - start - elapsed - (cells.get("suspended") or 0))
        return error, known != sorted(known), (start or end or 0) - submit if submit else 0

    return min(product(submits, starts, ends), key=oddness)


def _attrs(cells: Cells, cores: int | None, nodes: int) -> dict[str, Any]:
    get = cells.get
    requested = get("reqtres") or {}
    req_cores = get("reqcpus") or requested.get("cpu")
    memory = requested.get("mem")
    if memory is None and (request := get("reqmem")):
        shares = {"c": cores or req_cores, "n": get("allocnodes") or get("nnodes") or nodes}
        memory = request.size * (shares.get(request.per) or 1)
    limit = get("timelimitraw") or get("timelimit")
    attrs = {
        "name": get("jobname"),
        "owner": get("user", get("uid")),
        "group": get("group", get("gid")),
        "account": get("account"),
        "project": get("wckey", "").lstrip("*") or None,
        "queue": get("partition"),
        "partition": get("partition"),
        "site": get("cluster"),
        "priority": get("priority"),
        "req_cores": req_cores,
        "req_time": int(limit) if limit else None,
        "req_memory": memory,
        "x_qos": get("qos"),
    }
    return {key: value for key, value in attrs.items() if value is not None}
