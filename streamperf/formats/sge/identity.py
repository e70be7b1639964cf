"""The ids of jobs and attempts. Stored books depend on them, so they never change."""

import time
import zlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from streamperf.formats.sge.record import Record, whole_seconds
from streamperf.model.codec import encode_msgpack

DEFAULT_SOURCE = "sge"
_CHECKSUM_BITS = 19
_LISTED = 3
_DAY = 86_400


def job_id(source: str, number: int, owner: str, name: str, submitted: int) -> str:
    """Numbers are reused, and the exact submission time differs between the records of one job."""
    checksum = zlib.crc32(f"{_month(submitted // _DAY)}\n{owner}\n{name}".encode())
    return f"{source}:{number}:{checksum:08x}"


@lru_cache(maxsize=4096)
def _month(day: int) -> str:
    return time.strftime("%Y%m", time.gmtime(max(0, day) * _DAY))


def recorded_attempt(record: Record) -> int:
    """Grows with each retry, differs between records of one second, and fits the 53 bits of a JSON number."""
    started = record.started
    second = max(0, record.start_time if started else record.submission_time)
    progress = started + (started and record.final)
    checksum = zlib.crc32(encode_msgpack(record)) % (1 << _CHECKSUM_BITS)
    return (second << 2 | progress) << _CHECKSUM_BITS | checksum


def listed_attempt(start: int) -> int:
    """Stands in for the number of an attempt that has no record yet. It is above every earlier record's."""
    return (start << 2 | _LISTED) << _CHECKSUM_BITS


def own_job(environment: Mapping[str, str], source: str | None = None) -> str | None:
    """The id of the job that has this environment. Only its spool folder says when it was submitted."""
    number, folder = environment.get("JOB_ID", ""), Path(environment.get("SGE_JOB_SPOOL_DIR", ""))
    # A parallel task has a folder inside its job's.
    for place in (folder, folder.parent):
        if number.isdecimal() and place.name.startswith(f"{number}."):
            try:
                lines = (place / "config").read_text(errors="replace").split("\n")
                config = {name: value for name, _, value in (line.partition("=") for line in reversed(lines))}
                submitted = whole_seconds(int(config["submission_time"]))
                return job_id(
                    source or DEFAULT_SOURCE, int(number), config["job_owner"], config["job_name"], submitted
                )
            except (OSError, KeyError, ValueError):
                return None
    return None
