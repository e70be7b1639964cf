"""Perf records in the AWE server's own keys and types."""

from collections.abc import Mapping
from typing import Any

import msgspec

from streamperf.model.records import JobPerf, TaskPerf, WorkPerf

# The attribute that holds, in the server's keys, what an imported JobPerf said and events cannot.
STATED = "x_awe"

# The keys that only the server has, each with the value that it writes for "not measured".
SERVER_ONLY: dict[str, float] = {
    "time_predata_in": 0.0,
    "dockerprep": 0,
    "max_memory_total_rss": 0,
    "max_memory_total_swap": 0,
}

Fields = dict[str, Any]


def to_awe(record: JobPerf | TaskPerf | WorkPerf | Mapping[str, Any]) -> Fields:
    """A perf record, or its decoded map, as the AWE server spells it. Keys that AWE lacks are kept."""
    fields: Fields = msgspec.to_builtins(record)
    if "task_stats" in fields:
        return _job(fields)
    if "clientresp" in fields:
        return _work(fields)
    return _task(fields) if "out_infile" in fields else fields


def _job(job: Fields) -> Fields:
    stated = _take_stated(job)
    for table, convert in (("task_stats", _task), ("work_stats", _work)):
        parts = _as_map(stated.pop(table, None))
        job[table] = {
            key: convert(part) | _as_map(parts.get(key.removeprefix(f"{job['id']}_")))
            for key, part in job[table].items()
        }
    return job | stated


def _task(task: Fields) -> Fields:
    task = _renamed(task, {"out_infile": "size_outfile"})
    return task | {key: list(task[key]) for key in ("size_infile", "size_outfile")}


def _work(work: Fields) -> Fields:
    work = _renamed(work, {"end": "done", "out_infile": "size_outfile"})
    stated = _take_stated(work)
    data_in, data_out = work.pop("exact_transfer", None) or (work["time_data_in"], work["time_data_out"])
    work |= {key: sum(work[key]) for key in ("size_predata", "size_infile", "size_outfile")}
    work |= {"time_data_in": float(data_in), "time_data_out": float(data_out)}
    work["max_mem_usage"] = work["max_mem_usage"] or -1
    return work | SERVER_ONLY | stated


def _take_stated(fields: Fields) -> Fields:
    return _as_map(fields.get("attrs", {}).pop(STATED, None))


def _as_map(value: object) -> Fields:
    """Any client may set an `x_` attribute, to anything."""
    return value if isinstance(value, dict) else {}


def _renamed(fields: Fields, names: dict[str, str]) -> Fields:
    return {names.get(key, key): value for key, value in fields.items()}
