"""The messages of Slurm's jobcomp/kafka plugin, from its start topic or its finish topic."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from streamperf.errors import InvalidEvent
from streamperf.formats.localtime import moment
from streamperf.formats.slurm import fields
from streamperf.formats.slurm.runs import DEFAULT_SOURCE, WAITING, Run, describing, job_name, run_events
from streamperf.model.events import Event
from streamperf.model.limits import Count

T = TypeVar("T")

# What Slurm stores for "no value" and "no limit".
_UNSET = (0xFFFFFFFE, 0xFFFFFFFF)


_TIMES = ("submit", "eligible", "start", "end")


class _Message(msgspec.Struct, rename={key: f"@{key}" for key in (*_TIMES, "queue_wait")}):
    jobid: Count
    submit: str | None = None
    eligible: str | None = None
    queue_wait: int | None = None
    start: str | None = None
    end: str | None = None
    elapsed: int | None = None
    state: str | None = None
    exit_code: str | None = None
    cluster: str | None = None
    array_job_id: Count | None = None
    array_task_id: Count | None = None
    het_job_id: Count | None = None
    het_job_offset: Count | None = None
    pack_job_id: Count | None = None
    pack_job_offset: Count | None = None
    username: str | None = None
    user_id: int | None = None
    groupname: str | None = None
    group_id: int | None = None
    job_name: str | None = None
    account: str | None = None
    wc_key: str | None = None
    partition: str | None = None
    qos: str | None = None
    priority: int | None = None
    time_limit: Count | None = None
    nodes: str | None = None
    total_cpus: Count | None = None
    tres_req: str | None = None
    tres_alloc: str | None = None


def message_events(data: bytes, source: str | None = None, cluster: str = DEFAULT_SOURCE) -> list[Event]:
    """The events of one message. Raises InvalidEvent.

    `cluster` is for a message that names none, as for a user with no association.
    """
    try:
        message = _decoded(data)
        run = _run(message, source or message.cluster or cluster)
        return run_events(run, job_name(run))
    except (ValueError, RecursionError) as error:
        raise InvalidEvent(
            f"not a message of Slurm's jobcomp/kafka: {str(error).replace('`$.', '`')}"
        ) from None


def cluster_of(data: bytes) -> str | None:
    try:
        return _decoded(data).cluster or None
    except (ValueError, RecursionError):
        return None


def _decoded(data: bytes) -> _Message:
    # Some releases end the text with a NUL, and a job's name or script may be in any encoding.
    parsed = json.loads(data.rstrip(b"\0").decode(errors="replace"), strict=False)
    return msgspec.convert(parsed, _Message, strict=False)


def _run(message: _Message, source: str) -> Run:
    submit, eligible, start, end = (_field(f"@{key}", getattr(message, key), _utc) for key in _TIMES)
    state = _field("state", message.state, fields.state)
    nodes = _field("nodes", message.nodes, fields.node_list) or ()
    if end is None:
        if start is None:
            raise ValueError("it has neither `@start` nor `@end`")
        state = "RUNNING"
    elif state is None:
        raise ValueError("it has an `@end`, but no `state`")
    elif start is not None and (start > end or (start == end and not nodes)):
        start = None
    if state in WAITING:
        # The plugin drops the flag that says "requeued", which leaves the state in which the job now waits.
        state, end = ("REQUEUED", end) if start else ("PENDING", None)
    elapsed = None
    if start is not None and end is not None and message.elapsed is not None:
        # After a resize, `elapsed` still counts from the first start.
        elapsed = float(max(0, min(message.elapsed, end - start)))
    if start is not None and _was_resized(message, eligible, start, end):
        # As in the database, so that both give the job one id.
        submit = eligible = start
    return Run(
        source=source,
        id=_job_id(message),
        state=state,
        submit=submit,
        start=start,
        end=end,
        elapsed=elapsed,
        exit_status=_field("exit_code", message.exit_code, fields.exit_status),
        cores=message.total_cpus or None,
        nodes=nodes,
        allocated=_field("tres_alloc", message.tres_alloc, fields.trackable) or {},
        attrs=_attrs(message),
        eligible=eligible,
        raw_id=message.jobid,
        told_by="plugin",
    )


def _was_resized(message: _Message, eligible: float | None, start: float, end: float | None) -> bool:
    """`@start` is then the resize, while `@queue_wait` and `elapsed` still go by the first start."""
    if end is None:
        return False
    if message.state == "RESIZING":
        # Its `elapsed` is the time limit.
        return (
            eligible is not None and message.queue_wait is not None and eligible + message.queue_wait < start
        )
    return (message.elapsed or 0) > end - start


def _job_id(message: _Message) -> fields.JobId:
    index = message.array_task_id
    if message.array_job_id and index is not None and index not in _UNSET:
        return fields.JobId(message.array_job_id, elements=(range(index, index + 1),))
    if (leader := message.het_job_id or message.pack_job_id) and leader not in _UNSET:
        return fields.JobId(leader, component=message.het_job_offset or message.pack_job_offset or 0)
    return fields.JobId(message.jobid)


def _attrs(message: _Message) -> dict[str, object]:
    requested = _field("tres_req", message.tres_req, fields.trackable) or {}
    attrs = {
        "name": message.job_name,
        "owner": message.username or message.user_id,
        "group": message.groupname or message.group_id,
        "account": message.account,
        "project": message.wc_key and message.wc_key.lstrip("*"),
        "partition": message.partition,
        "site": message.cluster,
        "priority": message.priority,
        "req_cores": requested.get("cpu"),
        "req_time": message.time_limit,
        "req_memory": requested.get("mem"),
        "qos": message.qos,
    }
    return describing(attrs)


def _field(name: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    if not text or text in ("Unknown", "None"):
        return None
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"`{name}` is {text[:80]!r}, but must be {error}") from None


def _utc(text: str) -> float | None:
    written = moment(text)
    return written.replace(tzinfo=UTC).timestamp() if isinstance(written, datetime) else written
