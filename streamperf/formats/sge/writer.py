"""Attempts as lines that the real qacct reads rightly."""

import re
import zlib
from collections.abc import Mapping
from operator import itemgetter
from typing import Any
from urllib.parse import quote

from streamperf.formats.sge.record import FIELDS
from streamperf.model.records import AttemptRecord

HEADER = "# Version: 8.1.9\n# \n# Written by streamperf. Do not edit.\n# \n"

# qacct keeps whole numbers in 32 bits, and cuts a line at 20,480 bytes.
_MAX_UNSIGNED = 2**32 - 1
_MAX_SIGNED = 2**31 - 1
_MAX_NAME_BYTES = 1024
_MAX_CATEGORY_BYTES = 8192
_SURELY_SHORT = _MAX_NAME_BYTES // 4

# Grid Engine's `failed` codes.
_RESCHEDULED = 25
_LIMIT_ENFORCED = 37
_ENDED_BADLY = 100

_UNSAFE = re.compile("[:\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_LINE = "%s:%s:%s:%s:%s:%d:%s:%d:%d:%d:%d:%d:%d:%d:%f:%f:%f:%s:%s:%s:%s:%d:%d:%f:%f:%f:%s:%f:%s:%f:%d:%d\n"
# The fields of rusage after ru_maxrss. Most sources give none of them.
_ZEROS = dict.fromkeys(FIELDS[FIELDS.index("ru_ixrss") : FIELDS.index("project")], 0)
_COUNTS = "%d:%d:%d:%d:%d:%d:%d:%f:%d:%d:%d:%d:%d:%d"
_counts = itemgetter(*_ZEROS)
_NO_COUNTS = _COUNTS % _counts(_ZEROS)


def format_line(record: AttemptRecord) -> str:
    """The 45 fields of one attempt, ending in a newline."""
    attr = record.attrs.get
    lost = record.status == "lost"
    usage: Mapping[str, Any] = {} if lost else record.usage or {}
    used = usage.get
    memory = 0 if lost else record.max_mem_usage or 0
    utime, stime = used("ru_utime", 0), used("ru_stime", 0)
    exit_status = _signed(record.exit_status or 0)
    queue = _text(attr("queue") or attr("partition"))
    return _LINE % (
        # A line that starts with one of these is a comment, or JSON.
        quote(queue[0]) + queue[1:] if queue[0] in "#{ \ufeff" else queue,
        _text(attr("hostname") or (record.nodes[0] if record.nodes else record.client_id), "UNKNOWN"),
        _text(attr("group"), "UNKNOWN"),
        _text(attr("owner", record.owner), "UNKNOWN"),
        _text(attr("name"), "") or _text(record.job),
        job_number(record.job, attr("job_number")),
        _text(attr("account"), "sge"),
        _signed(attr("priority", 0)),
        *((0, 0, 0) if lost else _times(record)),
        _unsigned(used("failed") or _failure_code(record, exit_status, "failed" in usage)),
        exit_status,
        0 if lost else record.wallclock or 0,
        utime,
        stime,
        used("ru_maxrss", memory / 1024),
        _NO_COUNTS if _ZEROS.keys().isdisjoint(usage) else _COUNTS % _counts({**_ZEROS, **usage}),
        _text(attr("project")),
        _text(attr("department"), "defaultdepartment"),
        _text(attr("granted_pe")),
        _unsigned(attr("slots", record.cores or 0)),
        _unsigned(attr("task_number", record.rank)),
        used("cpu", utime + stime),
        used("mem", 0),
        used("io", 0),
        _text(attr("category"), limit=_MAX_CATEGORY_BYTES),
        used("iow", 0),
        _text(attr("pe_taskid")),
        used("maxvmem", memory),
        _unsigned(attr("arid", 0)),
        _unsigned(attr("ar_sub_time", 0)),
    )


def job_number(job: str, stated: str | int | None = None) -> int:
    """The stated number, else the job id if that is a 32-bit number, else ten digits derived from the id."""
    for name in (str(stated), job):
        if len(name) <= 10 and name.isdigit() and name.isascii() and int(name) <= _MAX_UNSIGNED:
            return int(name)
    # Above any number that a scheduler gives out, and below those that qacct prints as negative.
    return 10**9 + zlib.crc32(job.encode()) % (_MAX_SIGNED - 10**9)


def _times(record: AttemptRecord) -> tuple[int, int, int]:
    attr = record.attrs.get
    start = record.end - (record.wallclock or 0) if record.checkout is None else record.checkout
    return (
        _unsigned(attr("submission_time", start if record.queued is None else record.queued)),
        _unsigned(attr("start_time", start)),
        _unsigned(attr("end_time", record.end)),
    )


def _failure_code(record: AttemptRecord, exit_status: int, stated: bool) -> int:
    """A code for what the exit status alone would not show."""
    if record.status == "finished" or (stated and exit_status):
        return 0
    if record.status == "lost":
        return _RESCHEDULED
    if record.reason in ("timeout", "out of memory"):
        return _LIMIT_ENFORCED
    return _ENDED_BADLY if record.status == "canceled" or not exit_status else 0


def _unsigned(number: int) -> int:
    return number if 0 <= number <= _MAX_UNSIGNED else max(0, min(number, _MAX_UNSIGNED))


def _signed(number: int) -> int:
    return number if -_MAX_SIGNED <= number <= _MAX_UNSIGNED else max(-_MAX_SIGNED, min(number, _MAX_SIGNED))


def _text(value: object, default: str = "NONE", limit: int = _MAX_NAME_BYTES) -> str:
    """A field that is not empty, not too long, and holds neither a colon nor a control character."""
    if value is None:
        return default
    text = str(value)
    if len(text) > _SURELY_SHORT or ":" in text or not text.isprintable():
        data = _UNSAFE.sub(lambda found: quote(found[0], errors="surrogatepass"), text).encode()
        if len(data) > limit:
            # The checksum keeps apart names that differ only after the cut.
            return f"{data[: limit - 9].decode(errors='ignore')}~{zlib.crc32(data):08x}"
        return data.decode()
    return text or default
