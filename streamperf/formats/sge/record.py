"""One line of an accounting file, in any dialect, as a Record."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from streamperf.model.limits import Integer

NONE = "NONE"
# The most that any dialect has.
MAX_FIELDS = 74
MAX_NUMBER = 1e30
# As seconds this is the year 5138, and as milliseconds 1973.
MIN_MILLISECONDS = 10**11
TIMES = ("submission_time", "start_time", "end_time", "ar_sub_time")
# After any other `failed` code, Grid Engine may run the job again.
FINAL_CODES = (0, 37, 100)
# A simulation's clock starts at 0. No real job ended in the ten years after that.
_SIMULATED_UNTIL = 10 * 365 * 86400

Number = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class BadLine(ValueError):
    """A line that is not an accounting record."""


class Doubtful(BadLine):
    """A record whose fields fit in more than one way."""


class Record(msgspec.Struct, array_like=True, gc=False):
    """Grid Engine's 45 fields in their order, with times and `ru_wallclock` in whole seconds."""

    qname: str
    hostname: str
    group: str
    owner: str
    job_name: str
    job_number: Integer
    account: str
    priority: Integer
    submission_time: Integer
    start_time: Integer
    end_time: Integer
    failed: Integer
    exit_status: Integer
    ru_wallclock: Number
    ru_utime: Number
    ru_stime: Number
    ru_maxrss: Number
    ru_ixrss: Number
    ru_ismrss: Number
    ru_idrss: Number
    ru_isrss: Number
    ru_minflt: Number
    ru_majflt: Number
    ru_nswap: Number
    ru_inblock: Number
    ru_oublock: Number
    ru_msgsnd: Number
    ru_msgrcv: Number
    ru_nsignals: Number
    ru_nvcsw: Number
    ru_nivcsw: Number
    project: str
    department: str
    granted_pe: str
    slots: Integer
    task_number: Integer
    cpu: Number
    mem: Number
    io: Number
    category: str
    iow: Number
    pe_taskid: str
    maxvmem: Number = 0.0
    arid: Integer = 0
    ar_sub_time: Integer = 0
    # Who deleted the job. Only Univa and Open Cluster Scheduler say.
    deleted_by: str = ""

    @property
    def started(self) -> bool:
        return self.start_time > 0 or (self.start_time == 0 and 0 < self.end_time < _SIMULATED_UNTIL)

    @property
    def final(self) -> bool:
        return self.failed in FINAL_CODES

    @property
    def intermediate(self) -> bool:
        """The `reporting` file has one of these for each midnight that a job runs through."""
        unknown_exit = self.exit_status in (-1, 2**32 - 1) and not self.failed
        return unknown_exit and self.ru_wallclock == 0 and 0 < self.start_time < self.end_time

    @property
    def last_moment(self) -> int:
        """The last moment that the record tells of, or 0."""
        if self.end_time > 0:
            return self.end_time
        if self.start_time > 0:
            return self.start_time + max(0, int(self.ru_wallclock))
        return max(0, self.submission_time)


FIELDS = Record.__struct_fields__[:45]
TYPES: dict[str, type] = {
    name: {Integer: int, Number: float, str: str}[Record.__annotations__[name]] for name in FIELDS
}

_times_of = attrgetter(*TIMES)
_MIN_FIELDS = 42
_NAME, _NUMBER, _PRIORITY, _START, _CATEGORY, _IOW, _PE_TASK = (
    FIELDS.index(name)
    for name in ("job_name", "job_number", "priority", "start_time", "category", "iow", "pe_taskid")
)
_UNIVA_DELETED_BY = 46
# With more colons in its name, a record looks the same as the start of one that ran into the next.
_MAX_STRAY_COLONS = 3
# The numbers from `priority` to `ru_nivcsw`.
_NUMBERS = re.compile(r"(?::-?[\d.]++){24}:")

_JSON_DEFAULTS: dict[str, Any] = {name: NONE if kind is str else 0 for name, kind in TYPES.items()}
_JSON_REQUIRED = ("job_number", "qname", "start_time", "end_time")


def is_skipped(line: str) -> bool:
    """Whether the line is blank or a comment."""
    return line.lstrip()[:1] in ("", "#")


def parse_line(line: str, queues: Container[str] = ()) -> Record:
    """Read a line of 42 or more fields, or of JSON, or raise BadLine. `queues` are those of the file's other lines."""
    is_json = line.lstrip().startswith("{")
    record = _from_json(line) if is_json else _from_fields(line.rstrip().split(":"), queues)
    if max(_times_of(record)) >= MIN_MILLISECONDS:
        for name in TIMES:
            setattr(record, name, whole_seconds(getattr(record, name)))
    record.ru_wallclock = float(int(record.ru_wallclock))
    record.pe_taskid = record.pe_taskid or NONE
    if record.deleted_by == NONE:
        record.deleted_by = ""
    return record


def whole_seconds(time: int) -> int:
    """From a Unix time in seconds, milliseconds or microseconds."""
    while time >= MIN_MILLISECONDS:
        time //= 1000
    return time


def _from_json(line: str) -> Record:
    try:
        given = dict(_flattened(msgspec.json.decode(line)))
    except (ValueError, RecursionError) as error:
        raise BadLine(f"not JSON: {error}") from None
    for name in _JSON_REQUIRED:
        if name not in given:
            raise BadLine(f"the record has no `{name}`")
    given.setdefault("ar_sub_time", given.get("ar_submission_time", 0))
    values = [given.get(name, default) for name, default in _JSON_DEFAULTS.items()]
    return _typed([*values, str(given.get("deleted_by", ""))])


def _flattened(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Releases nest the usage in different ways, but agree on its names."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value)
        elif value is not None:
            yield name, value


def _from_fields(fields: list[str], queues: Container[str]) -> Record:
    if fields[1:2] == ["acct"] and fields[0].isdigit():
        del fields[:2]  # the `reporting` file puts the time and this word before each record
    if len(fields) < _MIN_FIELDS:
        raise BadLine(
            f"a record has at least {_MIN_FIELDS} fields between colons, and this has {len(fields)}"
        )
    if len(fields) > MAX_FIELDS and _NUMBERS.search(":".join(fields[_CATEGORY:])):
        raise BadLine("two records have run together, as when a write is cut short")
    try:
        return _with_category_joined(fields)
    except BadLine:
        readings = list(_with_name_and_account_joined(fields))
        if len(readings) > 1:
            raise Doubtful("colons in the job's name or account leave its number in doubt") from None
        if not readings:
            raise
    if ":" in readings[0].job_name and not _starts_with_its_queue(readings[0], queues):
        raise Doubtful(
            "the line has a field too many before the job's number, which leaves its owner in doubt. "
            "If `grep` put a file's name or a line's number in front, use `grep -h`"
        )
    return readings[0]


def _starts_with_its_queue(record: Record, queues: Container[str]) -> bool:
    """Any line with colons in its name reads just as well with something in front of it, and another owner."""

    def is_queue(name: str) -> bool:
        return name.endswith(".q") or name in queues or f"-q {name} " in f"{record.category} "

    shifted = (record.hostname, record.group, record.owner)[: record.job_name.count(":")]
    return is_queue(record.qname) and not any(map(is_queue, shifted))


def _with_name_and_account_joined(fields: list[str]) -> Iterator[Record]:
    """Every reading in which the typed fields fit, if the name or the account holds colons."""
    for stray in range(1, min(len(fields) - _MIN_FIELDS, _MAX_STRAY_COLONS) + 1):
        priority = _PRIORITY + stray
        for number in range(_NUMBER, priority - 1):
            if fields[number].isdigit() and _is_number(fields[priority]):
                name, account = ":".join(fields[_NAME:number]), ":".join(fields[number + 1 : priority])
                with suppress(BadLine):
                    yield _with_category_joined(
                        [*fields[:_NAME], name, fields[number], account, *fields[priority:]]
                    )


def _with_category_joined(fields: list[str]) -> Record:
    if len(fields) <= len(FIELDS) and fields[_PE_TASK] == NONE:
        return _typed(fields)
    iow = _find_iow(fields)
    fields = [*fields[:_CATEGORY], ":".join(fields[_CATEGORY:iow]), *fields[iow:]]
    return _typed(fields[: len(FIELDS)] + fields[_UNIVA_DELETED_BY : _UNIVA_DELETED_BY + 1])


def _find_iow(fields: list[str]) -> int:
    """Where the category ends: before a number, the parallel task's name, and up to three more numbers."""
    places = list(range(_IOW, len(fields) - 1))
    # Univa, which counts milliseconds, adds any number of fields. Elsewhere those five mostly end the line.
    if len(fields[_START]) < len(str(MIN_MILLISECONDS)) and len(fields) > len(FIELDS):
        places.insert(0, len(fields) - 5)
    for place in places:
        iow, task, *numbers = fields[place : place + 5]
        if not _is_number(task or NONE) and all(_is_number(text or "0") for text in (iow, *numbers)):
            return place
    if len(fields) > len(FIELDS):
        raise BadLine(f"the line has {len(fields)} fields, and those after the category are not a record's")
    return _IOW


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _typed(values: list[Any]) -> Record:
    try:
        return msgspec.convert(values, Record, strict=False)
    except msgspec.ValidationError:
        # Slower, but takes numbers in any spelling, and names the field that is wrong.
        return Record(*map(_value, range(len(FIELDS)), values), *values[len(FIELDS) :])


def _value(index: int, value: Any) -> Any:
    name = FIELDS[index]
    kind = TYPES[name]
    if kind is str:
        return str(value)
    with suppress(ValueError, TypeError, OverflowError):
        number = float(value if value or index == _NUMBER else 0)
        if abs(number) < 2**63 if kind is int else abs(number) <= MAX_NUMBER:
            return kind(number)
    raise BadLine(f"field {index + 1}, `{name}`, must be a number, not {str(value)[:40]!r}")
