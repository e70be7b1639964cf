"""One line of a log: `local time;type;id;key=value ...`."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

# `grep` puts a file's name in front, and a spreadsheet quotes cells and drops zeros.
_START = re.compile(
    r'(?:[^;]*?[:\s])??"?(\d\d?/\d\d?/\d{4}|\d{4}-\d\d-\d\d)[ T](\d\d?):([0-5]\d):([0-6]\d)'
    r'"?;"?(\w)"?;"?([^;"]*)"?(?:;|$)',
    re.ASCII,
)
_ANOTHER_START = re.compile(r"/\d{4} \d\d:\d\d:\d\d;\w;")
_JOB_ID = re.compile(r"(\d{1,18})(?:\[([\d,:-]*)\]|-(\d+))?(?:\.(\S+))?", re.ASCII)
# A value goes on over words that hold no `=`, since Torque quotes neither names nor accounts.
_PAIR = re.compile(r"""(?<!\S)([^\s=]++)=(?:"([^"]*+)"|'([^']*+)'|(\S*+(?: [^\s=]++(?!=))*+))(?!\S)""")
# These come before the job's name, which is the user's text and may look like more of them.
_BEFORE_THE_NAME = ("user", "group", "account", "project", "jobname")
_EPOCH = date(1970, 1, 1)


class Entry(NamedTuple):
    # What the server's clock showed, counted as if that were UTC.
    stamp: int
    type: str
    id: str
    message: str


class JobId(NamedTuple):
    number: int
    # None for a plain job, empty for an array as a whole, else one index or ranges of them.
    element: str | None
    server: str


def parse_entry(line: str) -> Entry:
    if not (match := _START.match(line)):
        raise ValueError("a line of a PBS log looks like `01/31/2026 12:00:00;E;17.server;user=...`")
    day, hours, minutes, seconds, kind, job = match.groups()
    message = line[match.end() :]
    if ";" in message and _ANOTHER_START.search(message):
        raise ValueError("two records have run together, as when a write is cut short")
    if message.startswith('"'):
        message = message.rstrip("; ")[1:-1].replace('""', '"')
    stamp = _midnight(day) + int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    return Entry(stamp, kind, job.strip(), message)


@lru_cache(maxsize=64)
def _midnight(text: str) -> int:
    if "-" in text:
        year, month, day = map(int, text.split("-"))
    else:
        month, day, year = map(int, text.split("/"))
    try:
        return (date(year, month, day) - _EPOCH).days * 86400
    except ValueError:
        raise ValueError(f"{text} is no date; PBS writes the month first") from None


def parse_job_id(text: str) -> JobId:
    if not (match := _JOB_ID.fullmatch(text)):
        raise ValueError(f"a job's id looks like 17.server or 17[3].server, and not like {text[:40]!r}")
    number, index, old_index, server = match.groups()
    return JobId(int(number), old_index or index, (server or "").lower())


def parse_fields(message: str) -> dict[str, str]:
    """The message's keys and values, unquoted."""
    words = message.split()
    try:
        fields = dict([word.split("=", 1) for word in words])
    except ValueError:
        return _parse_carefully(message)
    if len(fields) != len(words) or "'" in message:
        return _parse_carefully(message)
    if quotes := message.count('"'):
        # PBS Professional always quotes the account, and little else.
        account = fields.get("account", "")
        if quotes != 2 or len(account) < 2 or not account[0] == account[-1] == '"':
            return _parse_carefully(message)
        fields["account"] = account[1:-1]
    return fields


def _parse_carefully(message: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for key, double_quoted, single_quoted, bare in _PAIR.findall(message):
        if key not in fields or key not in _BEFORE_THE_NAME:
            fields[key] = double_quoted or single_quoted or bare
    return fields
