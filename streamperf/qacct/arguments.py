"""qacct's command line: single dashes, optional values, and its rules for the time range."""

import grp
import re
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamperf.errors import StreamperfError
from streamperf.formats.sge.record import NONE
from streamperf.qacct.query import Query

# What Grid Engine prints for -help. Scripts look in it for the version and the flags.
USAGE = """\
SGE 8.1.9
usage: qacct [options]
 [-ar [ar_id]]                     list [matching] advance reservations
 [-A [account_string]]             list [matching] account
 [-b begin_time]                   jobs started after
 [-d days]                         jobs started during the last d days
 [-D [department]]                 list [matching] department
 [-e end_time]                     jobs started before
 [-E]                              select job end time, not start
 [[-f] acctfile]                   use alternate accounting file
 [-g [groupid|groupname]]          list [matching] group
 [-h [host]]                       list [matching] host
 [-help]                           display this message
 [-j [job_id|job_name|pattern]]    list all [matching] jobs
 [-l attr=val,...]                 request given complex attributes
 [-m]                              list only master tasks
 [-o [owner]]                      list [matching] owner
 [-u [owner]]                      list [matching] owner
 [-pe [pe_name]]                   list [matching] parallel environment
 [-P [project]]                    list [matching] project
 [-q [queue]]                      list [matching] queue
 [-slots [slots]]                  list [matching] job slots
 [-t taskid[-taskid[:step]]]       list all [matching] tasks (requires -j option)

 begin_time, end_time              [[CC]YYMMDDhhmm[.SS]
 queue                             [cluster_queue|queue_instance|queue_domain|pattern]
"""

_DAY = 86400
_COLUMN_FLAGS = {
    "-h": "hostname",
    "-q": "qname",
    "-g": "group",
    "-o": "owner",
    "-u": "owner",
    "-P": "project",
    "-D": "department",
    "-pe": "granted_pe",
    "-slots": "slots",
    "-ar": "arid",
    "-A": "account",
}
_DATE = re.compile(r"(\d\d|\d{4})??(\d\d)(\d\d)(\d\d)(\d\d)(?:\.(\d\d))?", re.ASCII)
_TASKS = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::(\d{1,10}))?)?", re.ASCII)


class BadArguments(StreamperfError):
    def __init__(self, message: str) -> None:
        super().__init__(f"{message}\nSee `streamperf qacct --help`.")


@dataclass
class Arguments:
    query: Query = field(default_factory=Query)
    files: list[Path] = field(default_factory=list)
    help: bool = False


def parse_arguments(words: Sequence[str], now: float) -> Arguments:
    arguments, rest = Arguments(), deque(words)
    query = arguments.query
    span: dict[str, int] = {}
    while rest:
        flag = rest.popleft()
        if flag in _COLUMN_FLAGS:
            _add_column(query, _COLUMN_FLAGS[flag], _optional(rest))
        elif flag == "-j":
            _select_job(query, _optional(rest))
        elif flag == "-t":
            query.tasks = _tasks(_required(flag, rest))
        elif flag in ("-b", "-e"):
            span[flag] = _date(flag, _required(flag, rest), now)
        elif flag == "-d":
            span[flag] = _number(flag, _required(flag, rest)) * _DAY
        elif flag == "-E":
            query.clock = "end_time"
        elif flag == "-m":
            query.equal["pe_taskid"] = NONE
        elif flag == "-f":
            arguments.files = [Path(_required(flag, rest)), *map(Path, iter(lambda: _optional(rest), None))]
        elif flag == "-help":
            return Arguments(help=True)
        elif flag == "-l":
            raise StreamperfError(
                "-l needs a qmaster, which alone knows each queue's resources. Select the queues with -q."
            )
        else:
            raise BadArguments(f"{flag!r} is not an option of qacct")
    _set_span(query, span.get("-b"), span.get("-e"), span.get("-d"), now)
    return arguments


def _optional(rest: deque[str]) -> str | None:
    return rest.popleft() if rest and not rest[0].startswith("-") else None


def _required(flag: str, rest: deque[str]) -> str:
    if not rest:
        raise BadArguments(f"{flag} needs a value")
    return rest.popleft()


def _leading_number(text: str) -> int | None:
    """As C reads it: `3abc` is 3, and it wraps at 32 bits."""
    found = re.match(r"\s*[+-]?\d{1,18}", text, re.ASCII)
    return int(found[0]) % 2**32 if found else None


def _number(flag: str, text: str) -> int:
    number = _leading_number(text)
    if number is None:
        raise BadArguments(f"{flag} takes a whole number, not {text!r}")
    return number


def _add_column(query: Query, name: str, value: str | None) -> None:
    if value is None:
        query.group_by.add(name)
    elif name == "qname":
        query.group_by |= {"qname", "hostname"}
        query.queues.append(_queue_pattern(value))
    elif name in ("slots", "arid"):
        query.equal[name] = _number("-ar", value) if name == "arid" else _leading_number(value) or 0
        if not query.equal[name]:
            del query.equal[name]
    else:
        # The file is read in the same way, so a name that is not UTF-8 still finds its records.
        value = value.encode(errors="surrogateescape").decode(errors="replace")
        query.equal[name] = _group_name(value) if name == "group" else value


def _group_name(text: str) -> str:
    number = _leading_number(text)
    try:
        return text if number is None else grp.getgrgid(number).gr_name
    except (KeyError, OverflowError):
        return text


def _queue_pattern(text: str) -> str:
    queue, _, host = text.partition("@")
    if host.startswith("@"):
        raise StreamperfError(
            f"the host group {host} needs a qmaster. Match its hosts with a pattern, such as -q '*@node*'."
        )
    return f"{queue}@{host or '*'}"


def _select_job(query: Query, value: str | None) -> None:
    if value is None:
        query.list_all = True
    elif (number := _leading_number(value)) is None:
        query.job_number, query.job_name = 0, value
    else:
        query.job_number = number


def _tasks(text: str) -> range | None:
    """Of a list of ranges, qacct uses only the highest."""
    ranges = []
    for part in text.removesuffix(",").split(","):
        found = _TASKS.fullmatch(part)
        if not found or not int(found[3] or 1):
            raise BadArguments(f"-t takes FIRST[-LAST[:STEP]], not {text!r}")
        ranges.append((*sorted((int(found[1]), int(found[2] or found[1]))), int(found[3] or 1)))
    first, last, step = max(ranges)
    return range(first, last + 1, step) if first else None


def _date(flag: str, text: str, now: float) -> int:
    if found := _DATE.fullmatch(text):
        year = int(found[1] or time.localtime(now).tm_year)
        if len(found[1] or "") == 2:
            year += 2000 if year < 70 else 1900
        month, day, hour, minute, second = (int(part or 0) for part in found.groups()[1:])
        if year >= 1969 and 1 <= month <= 12 and 1 <= day <= 31 and hour < 24 and minute < 60 and second < 60:
            seconds = int(time.mktime((year, month, day, hour, minute, second, 0, 0, -1)))
            if seconds >= 0:
                return seconds
    raise BadArguments(f"{flag} takes a local time from 1970 on, as [[CC]YY]MMDDhhmm[.SS], not {text!r}")


def _set_span(query: Query, begin: int | None, end: int | None, length: int | None, now: float) -> None:
    if length is not None:
        if begin is None:
            begin = (int(now) if end is None else end) - length
        elif end is None:
            end = begin + length
    if begin is not None:
        query.begin = begin
    if end is not None:
        query.end = end
