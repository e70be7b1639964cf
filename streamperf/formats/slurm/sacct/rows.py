"""What a job's row and the rows of its steps say of one run."""

from functools import lru_cache
from itertools import product
from typing import Any

from streamperf.formats.columns import Cells
from streamperf.formats.localtime import WallClock
from streamperf.formats.slurm.runs import DEFAULT_SOURCE, RUNNING, WAITING, Run, describing

_SHARED = ("user", "uid", "group", "gid", "account", "wckey", "partition", "cluster", "qos")


def job_run(cells: Cells, columns: set[str], source: str | None, clock: WallClock) -> Run:
    """The run that a job's row tells of, without its usage. Raises ValueError."""
    get = cells.get
    elapsed = get("elapsedraw", get("elapsed"))
    nodes = get("nodelist", ())
    allocated = get("alloctres") or {}
    if "allocgres" in cells:
        allocated = cells["allocgres"] | allocated
    cores = get("alloccpus", get("ncpus", allocated.get("cpu")))
    state = get("state") or _implied_state(cells, columns)
    submit, start, end = _times(cells, elapsed, clock)
    eligible = get("eligible")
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
        eligible=submit
        if eligible and eligible == get("submit")
        else _eligible(clock.readings(eligible), start),
        raw_id=cells["jobidraw"].number if "jobidraw" in cells else None,
    )


def has_shrunk(run: Run) -> bool:
    """Whether the row alone shows that a start before its submit is that of a job that was resized since."""
    return run.state == "RESIZING" or (run.cores or 0) < run.attrs.get("req_cores", 0) * bool(run.cores)


def start_at_resize(run: Run) -> None:
    """Its Submit is the moment of the resize, and its Start and Elapsed go back to the first size."""
    assert run.submit is not None
    assert run.start is not None
    if run.elapsed is not None:
        run.elapsed = max(0.0, run.elapsed - (run.submit - run.start))
    run.start = run.submit


def _eligible(readings: tuple[float, ...], start: float | None) -> float | None:
    if not readings or start is None:
        return None
    return readings[-1] if readings[-1] <= start else readings[0]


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
    attrs = _shared_attrs(*map(get, _SHARED), req_cores, int(limit) if limit else None, memory).copy()
    if "jobname" in cells:
        attrs["name"] = cells["jobname"]
    if "priority" in cells:
        attrs["priority"] = cells["priority"]
    return attrs


@lru_cache(4096, typed=True)
def _shared_attrs(*values: Any) -> dict[str, Any]:
    """Most jobs have these as an earlier one had them."""
    user, uid, group, gid, account, wckey, partition, cluster, qos, cores, seconds, memory = values
    attrs = {
        "owner": uid if user is None else user,
        "group": gid if group is None else group,
        "account": account,
        "project": wckey and wckey.lstrip("*"),
        "partition": partition,
        "site": cluster,
        "req_cores": cores,
        "req_time": seconds,
        "req_memory": memory,
        "qos": qos,
    }
    return describing(attrs)
