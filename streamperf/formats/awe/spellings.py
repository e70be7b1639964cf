"""A JobPerf in any of its spellings: the specification's, the server's, and the Go names of 2013."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from streamperf.model.events import Status
from streamperf.model.limits import Integer

Seconds = Integer | Annotated[float, Meta(ge=-1e12, le=1e12)]


class Work(Struct):
    queued: Seconds = 0
    done: Seconds = 0
    resp: Seconds | None = None
    checkout: Seconds = 0
    deliver: Seconds = 0
    clientresp: Seconds | None = None
    time_predata_in: Seconds = 0
    time_data_in: Seconds = 0
    time_data_out: Seconds = 0
    runtime: Seconds | None = None
    dockerprep: Seconds = 0
    # Releases in which it is unsigned write -1 as 2**64 - 1.
    max_mem_usage: int = -1
    max_memory_total_rss: Integer = 0
    max_memory_total_swap: Integer = 0
    client_id: str | Integer = ""
    size_predata: Integer | list[Integer] = 0
    size_infile: Integer | list[Integer] = 0
    size_outfile: Integer | list[Integer] = 0
    status: Status | None = None


class Task(Struct):
    queued: Seconds = 0
    start: Seconds = 0
    end: Seconds = 0
    resp: Seconds | None = None
    size_infile: Integer | list[Integer] = 0
    size_outfile: Integer | list[Integer] = 0
    status: Status | None = None


class Job(Struct):
    id: str | Integer
    queued: Seconds
    start: Seconds = 0
    end: Seconds = 0
    resp: Seconds | None = None
    task_stats: dict[str, Task] = {}
    work_stats: dict[str, Work] = {}
    status: Status | None = None
    attrs: dict[str, Any] = {}


def _folded(key: str) -> str:
    return key.lower().replace("_", "")


def _keys(kind: type[Struct], **others: str) -> dict[str, str]:
    return {_folded(name): name for name in kind.__struct_fields__} | others


_JOB_KEYS = _keys(Job, ptasks="task_stats", pworks="work_stats")
_TASK_KEYS = _keys(Task, outinfile="size_outfile", infilesizes="size_infile", outfilesizes="size_outfile")
_WORK_KEYS = _keys(
    Work,
    end="done",
    outinfile="size_outfile",
    predatain="time_predata_in",
    datain="time_data_in",
    dataout="time_data_out",
    predatasize="size_predata",
    infilesize="size_infile",
    outfilesize="size_outfile",
)


def parse_job(document: Any) -> Job:
    """A decoded JobPerf, bare or in the API's envelope. Raises ValueError."""
    if isinstance(document, dict) and "data" in document and "id" not in document:
        if document["data"] is None:
            raise ValueError(f"the server's answer holds no JobPerf: {str(document.get('error'))[:200]}")
        document = document["data"]
    job = _respelled(document, _JOB_KEYS)
    for table, keys in (("task_stats", _TASK_KEYS), ("work_stats", _WORK_KEYS)):
        if isinstance(job, dict) and isinstance(job.get(table), dict):
            job[table] = {name: _respelled(part, keys) for name, part in job[table].items()}
    try:
        return msgspec.convert(job, Job, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"not a JobPerf: {str(error).replace('`$.', '`')}") from None


def _respelled(fields: Any, keys: dict[str, str]) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {
        name: value for key, value in fields.items() if value is not None and (name := keys.get(_folded(key)))
    }
