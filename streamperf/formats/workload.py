"""A row of a workload trace, to and from events. GWF and SWF share their first 16 fields.

A value that the events cannot give back exactly, such as a negative wait, travels in `attrs.gwf`.
"""

import re
import time
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from xxhash import xxh3_64_hexdigest

from streamperf.formats.reading import CheckedRow, ReadOptions, Row
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import Event, JobEnd, JobSubmit, Status, WorkCheckout, WorkDeliver, WorkDone
from streamperf.model.limits import MAX_CORES, MAX_INT, MAX_NAME_BYTES

FIELDS = (
    *("JobID", "SubmitTime", "WaitTime", "RunTime", "NProcs", "AverageCPUTimeUsed", "UsedMemory"),
    *("ReqNProcs", "ReqTime", "ReqMemory", "Status", "UserID", "GroupID", "ExecutableID", "QueueID"),
    *("PartitionID", "OrigSiteID", "LastRunSiteID", "JobStructure", "JobStructureParams", "UsedNetwork"),
    *("UsedLocalDiskSpace", "UsedResources", "ReqPlatform", "ReqNetwork", "ReqLocalDiskSpace"),
    *("ReqResources", "VOID", "ProjectID"),
)
UNKNOWN = -1
KILOBYTE = 1024
# The attrs that UserID to PartitionID stand for.
NAME_ATTRS = {11: "owner", 12: "group", 13: "executable", 14: "queue", 15: "partition"}
# The statuses of a job that ran in pieces: to be continued, last and completed, last and failed.
PIECES = (2, 3, 4)

_STATUS: dict[float, Status] = {1: "finished", 0: "failed", 5: "canceled", 3: "finished", 4: "failed"}
_LATEST_TIME = 2**40
_LARGEST = 10**18
# The first release's events lack the attr `source`. See `versions.revised`.
_REVISED = 1
# No name in fewer characters can be too long.
_SHORT_TEXT = MAX_NAME_BYTES // 4
_REMEMBERED_JOBS = 50_000
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_IN_RANGE = msgspec.Meta(ge=-_LARGEST, le=_LARGEST)
_decode_numbers = msgspec.json.Decoder(list[Annotated[int, _IN_RANGE] | Annotated[float, _IN_RANGE]]).decode


def job_id(source: str, number: float, content: object) -> str:
    """The trace's own number, made distinct by what the row says and where it is from."""
    return f"{number}-{xxh3_64_hexdigest(encode_msgpack((source, content)))[:12]}"


class Screen:
    """Decides which rows of one trace count, and counts what has to be assumed of them."""

    def __init__(self, options: ReadOptions) -> None:
        self._count = options.count
        self._short_line = _SHORT_TEXT if len(options.source or "") <= _SHORT_TEXT else 0
        self._now = time.time()
        self.start_trace(summarised=False)

    def start_trace(self, summarised: bool) -> None:
        """`summarised` says that every job that ran in pieces also has a row for the whole."""
        self._summarised = summarised
        # By job number: its user, and whether the job was first told of in pieces.
        self._recent: dict[float, tuple[object, bool]] = {}
        self._older: dict[float, tuple[object, bool]] = {}

    def admits(self, line: int, numbers: Sequence[float], cells: Sequence[str]) -> bool:
        """`numbers` are the first 11 of `cells`, or more."""
        number, submit, wait, run, procs = numbers[:5]
        if "." in cells[4] and (type(procs) is not int or _THOUSANDS.fullmatch(cells[4])):
            raise ValueError(
                f"NProcs is {cells[4]!r}, but a count has no fraction and no thousands separator"
            )
        code, user = numbers[10], cells[11]
        piece = code in PIECES
        earlier = self._recent.get(number) or self._older.get(number)
        if (earlier and earlier == (user, not piece)) or (piece and self._summarised):
            self._count("left out, because the job is listed both whole and in pieces", line)
            return False
        if submit == UNKNOWN:
            self._count("left out, because SubmitTime is -1 and so the job cannot be placed in time", line)
            return False
        if submit < 0:
            raise ValueError(f"SubmitTime is {submit}, so the job cannot be placed in time")
        if len(self._recent) >= _REMEMBERED_JOBS:
            self._older, self._recent = self._recent, {}
        self._recent[number] = (user, piece)
        if "." in cells[3] and _THOUSANDS.fullmatch(cells[3]):
            self._count("the point in RunTime is read as a decimal mark, not as one of thousands", line)
        if run >= 0:
            if procs < 0:
                self._count("NProcs is unknown, so the job holds no cores and is billed none", line)
            if wait < UNKNOWN:
                self._count("the job starts before it is submitted, so its wait is unknown", line)
            if not piece and code not in _STATUS:
                self._count("Status is unknown, so the job counts as finished", line)
        elif code == 1:
            self._count("the job completed but RunTime is unknown, so it is billed nothing", line)
        return True

    def row(self, line: int, text: str, numbers: Sequence[float], events: list[Event], exact: object) -> Row:
        """Checking costs as much as reading, and these few bounds are all that a plain row can break."""
        plain = not exact and len(text) <= self._short_line and type(numbers[0]) is int
        if plain and numbers[4] <= MAX_CORES and events[-1].time <= self._now:
            return CheckedRow(line, events)
        return Row(line, events)


def events_of(
    job: str, client: str, numbers: Sequence[float], attrs: dict[str, Any], exact: dict[str, Any]
) -> list[Event]:
    """The events of a row whose first 11 fields are `numbers`, with the submit time in Unix seconds.

    `attrs` and `exact` hold what the other fields say, and are filled further.
    """
    number, submit, wait, run, procs, cpu, memory, req_procs, req_time, req_memory, code = numbers
    ran = run >= 0
    cores = procs if ran and type(procs) is int and procs >= 0 else None
    status = _STATUS.get(code) or ("finished" if ran else "canceled")

    attrs["job_number"] = number
    if type(req_procs) is int and req_procs >= 0:
        attrs["req_cores"] = req_procs
    elif req_procs != UNKNOWN:
        exact["ReqNProcs"] = req_procs
    if req_time >= 0:
        attrs["req_time"] = req_time
    if type(req_time) is not int or req_time < UNKNOWN:
        exact["ReqTime"] = req_time
    if req_memory != UNKNOWN:
        total = _total_bytes(req_memory, attrs.get("req_cores") or cores, "ReqMemory", exact)
        if total is not None:
            attrs["req_memory"] = total
    if type(submit) is not int:
        exact["SubmitTime"] = submit
    if code not in (0, 1, 5) and (code != UNKNOWN or not ran):
        exact["Status"] = code

    # As a checked event has them.
    attrs, queued = {key: attrs[key] for key in sorted(attrs)}, float(submit)
    if not ran:
        exact |= {FIELDS[at]: numbers[at] for at in range(2, 7) if numbers[at] != UNKNOWN}
        end = queued + max(wait, 0)
        return [
            JobSubmit(
                time=queued, version=_REVISED, job=job, attrs=attrs | {"gwf": exact} if exact else attrs
            ),
            WorkDone(time=end, job=job, status=status),
            JobEnd(time=end, job=job, status=status, events=3),
        ]

    start = queued if wait == UNKNOWN else queued + wait
    checkout = WorkCheckout(time=start, job=job, client_id=client, cores=cores)
    deliver = WorkDeliver(time=start + run, job=job, exit_status=0 if code in (1, 3) else None)
    if status != "finished":
        deliver.status = status
    if type(wait) is not int or wait < UNKNOWN:
        exact["WaitTime"] = wait
    if type(run) is not int:
        deliver.wallclock = exact["RunTime"] = run
    if cores is None and procs != UNKNOWN:
        exact["NProcs"] = procs
    if cpu != UNKNOWN:
        total_cpu = float(cpu * (cores or 1))
        if cpu >= 0:
            deliver.usage = {"cpu": total_cpu}
        if cpu < 0 or _mean_seconds(total_cpu, cores) != cpu:
            exact["AverageCPUTimeUsed"] = cpu
    if memory != UNKNOWN:
        deliver.max_mem_usage = _total_bytes(memory, cores, "UsedMemory", exact)
    if code in PIECES:
        exact |= {"SubmitTime": submit, "WaitTime": wait}
    if exact:
        attrs["gwf"] = exact

    if code in PIECES:
        return _piece(submit, checkout, deliver, attrs, last=code != PIECES[0])
    if wait == UNKNOWN:
        # With no submit the wait stays unknown, where one at the start would make it 0.
        checkout.attrs, checkout.version = attrs, _REVISED
        return [checkout, deliver, JobEnd(time=deliver.time, job=job, events=3)]
    submitted = JobSubmit(time=queued, version=_REVISED, job=job, attrs=attrs)
    return [submitted, checkout, deliver, JobEnd(time=deliver.time, job=job, events=4)]


def parse_numbers(cells: Sequence[str], names: Sequence[str]) -> list[float]:
    """Whole numbers come back as int, however they are spelled."""
    text = ",".join(cells)
    try:
        # Most rows are valid JSON, whose parser is several times as fast as int and float.
        numbers: list[float] = _decode_numbers(f"[{text}]")
    except msgspec.DecodeError:
        numbers = []
    if len(numbers) != len(cells):
        return list(map(_parse_number, cells, names))
    if "." in text or "e" in text or "E" in text:
        return [number if type(number) is int else _plain(number) for number in numbers]
    return numbers


def _parse_number(cell: str, name: str) -> float:
    try:
        number = float(cell)
    except ValueError:
        hint = "; write decimals with a point, and no thousands separator" if "," in cell else ""
        raise ValueError(f"{name} must be a number, not {cell[:40]!r}{hint}") from None
    if not abs(number) <= _LARGEST:
        raise ValueError(f"{name} must be a number of at most 18 digits, not {cell[:40]!r}")
    return int(cell) if cell.isdecimal() else _plain(number)


def _piece(
    submit: float, checkout: WorkCheckout, deliver: WorkDeliver, attrs: dict[str, Any], last: bool
) -> list[Event]:
    """One attempt of a job that ran in pieces. The earliest submit has the highest version, and so wins."""
    checkout.attempt = deliver.attempt = int(checkout.time)
    checkout.attrs, checkout.version = attrs, _REVISED
    version = max(0, _LATEST_TIME - int(submit))
    events: list[Event] = [JobSubmit(time=submit, job=checkout.job, version=version), checkout, deliver]
    return [*events, JobEnd(time=deliver.time, job=checkout.job)] if last else events


def _total_bytes(kilobytes: float, cores: int | None, name: str, exact: dict[str, Any]) -> int | None:
    total = round(kilobytes * KILOBYTE * (cores or 1))
    fits = 0 <= total <= MAX_INT
    if not fits or _mean_kilobytes(total, cores) != kilobytes:
        exact[name] = kilobytes
    return total if fits else None


def _mean_kilobytes(total_bytes: float, cores: int | None) -> int:
    return round(total_bytes / (KILOBYTE * (cores or 1)))


def _mean_seconds(total: float, cores: int | None) -> float:
    return _plain(round(total / (cores or 1), 3))


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
