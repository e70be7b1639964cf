"""Accounting records as events.

A record is one attempt. Records of one job come in any order and in overlapping files, so each event's
identity and version follow from its own record, and where records disagree the version decides.
"""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from streamperf.formats.reading import Problem, ReadOptions, Row
from streamperf.formats.sge.record import NONE, BadLine, Record, is_skipped, parse_line
from streamperf.model.attrs import Usage
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import Event, JobEnd, Status, WorkCheckout, WorkDeliver, WorkQueued

# After any other `failed` code, Grid Engine may run the job again.
_FINAL_CODES = (0, 37, 100)
_REASONS = {25: "rescheduled", 30: "application error", 37: "limit enforced", 100: "killed"}
_LAST_SECOND = 2**32 - 1
# A simulation's clock starts at 0. No real job ended in the ten years after that.
_SIMULATED_UNTIL = 10 * 365 * 86400
_CHECKSUM_BITS = 19
_USAGE = tuple(name for name in Usage.__annotations__ if name != "failed")
# Zero is a measurement for these. The rest are left out when zero.
_ALWAYS_MEASURED = frozenset({"ru_utime", "ru_stime", "ru_maxrss", "cpu", "maxvmem"})


def recognise(head: Sequence[str]) -> bool:
    lines = [line.strip() for line in head]
    if any(isinstance(item, Record) for _, _, item in _records(lines)):
        return True
    # A cluster that has run nothing yet has only the header.
    return all(map(is_skipped, lines)) and any(line.startswith("# Version: ") for line in lines)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    source = options.source or "sge"
    # Some records have no time at all. The file is written as jobs end, so a neighbour's time is close.
    nearby = 0
    waiting: list[tuple[int, str, Record]] = []
    for number, line, item in _records(lines):
        if isinstance(item, BadLine):
            yield Problem(number, str(item), line)
            continue
        waiting.append((number, line, item))
        if nearby := _end(item) or nearby:
            for place, _, record in waiting:
                yield Row(place, _events(record, source, _end(record) or nearby))
            waiting.clear()
    for number, line, _ in waiting:
        yield Problem(number, "the record has no time, and the file has no other to date it by", line)


def _records(lines: Iterable[str]) -> Iterator[tuple[int, str, Record | BadLine]]:
    for number, line in enumerate(lines, 1):
        if not is_skipped(line):
            try:
                yield number, line, parse_line(line)
            except BadLine as error:
                yield number, line, error


def _events(record: Record, source: str, end: int) -> list[Event]:
    started, submitted = _started(record), record.submission_time
    in_parallel_job = record.pe_taskid != NONE
    job = _job_id(record, source, submitted or record.start_time or end)
    task = record.pe_taskid if in_parallel_job else "0"
    rank, attempt, status = record.task_number, _attempt(record), _status(record)
    attrs = _attrs(record, end)

    events: list[Event] = []
    if submitted > 0:
        # A reschedule resets the submission time. The earliest is when the wait began.
        version = max(0, _LAST_SECOND - submitted)
        events.append(WorkQueued(time=submitted, version=version, job=job, task=task, rank=rank))
    deliver = WorkDeliver(
        time=end,
        # A borrowed time differs from file to file.
        version=0 if _end(record) else end,
        job=job,
        task=task,
        rank=rank,
        attempt=attempt,
        exit_status=record.exit_status,
        status=status,
        reason=_reason(record),
        usage={"failed": record.failed} if record.failed else None,
    )
    if started:
        events.append(
            WorkCheckout(
                time=record.start_time,
                job=job,
                task=task,
                rank=rank,
                attempt=attempt,
                client_id=record.hostname or "UNKNOWN",
                # A parallel task's record repeats the slots that the job's own record holds.
                cores=None if in_parallel_job else record.slots,
                attrs=attrs,
            )
        )
        deliver.wallclock = max(0.0, record.ru_wallclock)
        deliver.max_mem_usage = max(0, int(record.ru_maxrss * 1024 or record.maxvmem)) or None
        deliver.usage = _usage(record)
    else:
        deliver.attrs = attrs
    events.append(deliver)

    # Nothing in an array's records says which is the last.
    if started and not rank and not in_parallel_job and record.failed in _FINAL_CODES:
        events.append(JobEnd(time=end, version=attempt, job=job, status=status, events=len(events) + 1))
    return events


def _job_id(record: Record, source: str, submitted: int) -> str:
    """Numbers are reused, and the exact submission time differs between the records of one job."""
    month = time.strftime("%Y%m", time.gmtime(max(0, submitted)))
    checksum = zlib.crc32(f"{month}\n{record.owner}\n{record.job_name}".encode())
    return f"{source}:{record.job_number}:{checksum:08x}"


def _attempt(record: Record) -> int:
    """Grows with each retry, differs between records of one second, and fits the 53 bits of a JSON number."""
    started = _started(record)
    second = max(0, record.start_time if started else record.submission_time)
    progress = started + (started and record.failed in _FINAL_CODES)
    checksum = zlib.crc32(encode_msgpack(record)) % (1 << _CHECKSUM_BITS)
    return (second << 2 | progress) << _CHECKSUM_BITS | checksum


def _started(record: Record) -> bool:
    return record.start_time > 0 or (record.start_time == 0 and 0 < record.end_time < _SIMULATED_UNTIL)


def _end(record: Record) -> int:
    """The last moment that the record tells of, or 0."""
    if record.end_time > 0:
        return record.end_time
    if record.start_time > 0:
        return record.start_time + max(0, int(record.ru_wallclock))
    return max(0, record.submission_time)


def _status(record: Record) -> Status:
    if record.failed or record.exit_status:
        return "canceled" if record.deleted_by else "failed"
    return "finished" if _started(record) else "canceled"


def _reason(record: Record) -> str:
    if record.deleted_by:
        return f"deleted by {record.deleted_by}"
    return _REASONS.get(record.failed, f"failure code {record.failed}") if record.failed else ""


def _usage(record: Record) -> Usage:
    # A counter that overflowed is negative.
    usage = {
        name: max(0.0, value)
        for name in _USAGE
        if (value := getattr(record, name)) or name in _ALWAYS_MEASURED
    }
    return cast(Usage, usage | {"failed": record.failed} if record.failed else usage)


def _attrs(record: Record, end: int) -> dict[str, Any]:
    attrs: dict[str, Any] = {"job_number": record.job_number, "submission_time": record.submission_time}
    for name, value in (
        ("name", record.job_name),
        ("owner", record.owner),
        ("group", record.group),
        ("project", record.project),
        ("department", record.department),
        ("account", record.account),
        ("queue", record.qname),
        ("granted_pe", record.granted_pe),
        ("pe_taskid", record.pe_taskid),
        ("category", record.category),
        ("priority", record.priority),
        ("slots", record.slots),
        ("arid", record.arid),
        ("ar_sub_time", record.ar_sub_time),
    ):
        # In these, NONE is not a name.
        if value and not (value == NONE and name in ("project", "granted_pe", "pe_taskid", "category")):
            attrs[name] = value
    if not _started(record):
        attrs |= {"hostname": record.hostname, "start_time": 0}
    if record.end_time != end:
        attrs["end_time"] = 0
    return attrs
