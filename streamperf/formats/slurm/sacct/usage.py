"""What a run used, from its own row and those of its steps."""

from collections.abc import Sequence
from typing import Any

from streamperf.formats.columns import Cells
from streamperf.formats.slurm.runs import Run
from streamperf.formats.units import GIBIBYTE, rounded

_CPU_COLUMNS = {"usercpu": "ru_utime", "systemcpu": "ru_stime", "totalcpu": "cpu"}
_SIZE_COLUMNS = frozenset(
    {"maxrss", "averss", "maxvmsize", "maxdiskread", "maxdiskwrite", "maxpages"}
    | {"tresusageintot", "tresusageouttot"}
)
USAGE_COLUMNS = _SIZE_COLUMNS | _CPU_COLUMNS.keys()
_NOTHING: dict[str, float] = {}


def add_usage(run: Run, cells: Cells, steps: Sequence[Cells]) -> None:
    """CPU time is the job's row's, which sums its steps, else their sum. Memory is the largest step's."""
    run.steps = len(steps)
    usage: Any = {}
    for column, key in _CPU_COLUMNS.items():
        # Without its steps (sacct -X), a job's row says 0 for what it does not know.
        if seconds := cells.get(column):
            usage[key] = float(seconds)
        elif each := [step[column] for step in steps if column in step]:
            usage[key] = float(rounded(sum(each), 6))
    rows = [row for row in steps or [cells] if not _SIZE_COLUMNS.isdisjoint(row)]
    # Some accounting plugins leave a step's TotalCPU at 0.
    sampled = [row.get("tresusageintot", _NOTHING).get("cpu", 0) for row in rows if not row.get("totalcpu")]
    if any(sampled):
        counted = sum(step.get("totalcpu", 0) for step in steps)
        usage["cpu"] = max(usage.get("cpu", 0.0), float(rounded(counted + sum(sampled), 6)))
    run.max_rss = _add_sizes(usage, rows) if rows else None
    run.usage = usage or None


def has_one_task_for_many(step: Cells) -> bool:
    """Whether a step of several tasks gives the memory of one alone."""
    return step.get("ntasks", 1) > 1 and "maxrss" in step and not {"averss", "tresusageintot"} & step.keys()


def _add_sizes(usage: dict[str, float], rows: Sequence[Cells]) -> int | None:
    """Returns the most memory that a step had in all its tasks. A column `Max...` has one task's."""
    memory = task_memory = virtual = faults = moved = None
    for row in rows:
        get = row.get
        total, written = get("tresusageintot", _NOTHING), get("tresusageouttot", _NOTHING)
        if (rss := get("maxrss")) is not None:
            task_memory = max(rss, task_memory or 0)
        if step_memory := total.get("mem") or get("averss", 0) * get("ntasks", 1):
            rss = max(step_memory, rss or 0)
        if rss is not None:
            memory = max(rss, memory or 0)
        if (size := total.get("vmem", get("maxvmsize"))) is not None:
            virtual = max(size, virtual or 0)
        if (pages := total.get("pages", get("maxpages"))) is not None:
            faults = pages + (faults or 0)
        for size in total.get("fs/disk", get("maxdiskread")), written.get("fs/disk", get("maxdiskwrite")):
            if size is not None:
                moved = size + (moved or 0)
    if task_memory is not None:
        usage["ru_maxrss"] = task_memory / 1024
    if virtual is not None:
        usage["maxvmem"] = float(virtual)
    if faults is not None:
        usage["ru_majflt"] = float(faults)
    if moved is not None:
        usage["io"] = moved / GIBIBYTE
    return memory
