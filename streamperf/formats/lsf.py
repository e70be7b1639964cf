"""LSF's `lsb.acct`, in which a `JOB_FINISH` line is one run of a job or of an array's element."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta, Struct

from streamperf.formats.reading import FILLER, Problem, ReadOptions, Row
from streamperf.formats.versions import PRECEDENCE_SHIFT, earliest, latest, text_version
from streamperf.model.attrs import Usage
from streamperf.model.events import (
    Event,
    JobEnd,
    JobSubmit,
    Status,
    WorkCheckout,
    WorkDeliver,
    WorkDone,
    WorkQueued,
    WorkRequeue,
)
from streamperf.model.limits import Count, Integer

# `grep` puts a file's name in front.
_START = re.compile(r'(?:[^"]*[:\s])?(?="([A-Z][A-Z_0-9]*)"[ \t]+"\d)')
_TYPES = ("JOB_FINISH", "JOB_RESIZE", "EVENT_ADRSV_FINISH")
_ANOTHER_START = '"JOB_FINISH" "'
_JOB_FILE = re.compile(r"(?:\d+/)?(\d{9,10})\.\d", re.ASCII)
_SLOTS = re.compile(r"(\d{1,9})\*(.+)", re.ASCII)
_GPUS = re.compile(r"ngpus_(?:physical|shared|excl_[pt])=(\d{1,6})(?:\.\d+)?(/task|/job)?", re.ASCII)

_DONE, _EXITED = 64, 32
# Values of `exitInfo`.
_KILLED = frozenset({8, 9, 14, 15, 23})
_REQUEUED = frozenset({4, 10, 11, 31})
_REASONS = {
    **dict.fromkeys(_KILLED, "killed"),
    **dict.fromkeys(_REQUEUED, "requeued"),
    1: "preempted",
    5: "timeout",
    6: "deadline",
    12: "cpu time limit",
    16: "out of memory",
}
# A job's end is logged a little after it, so less than this is not a suspension.
_MIN_SUSPENSION = 60

Number = Annotated[float, Meta(ge=-1e30, le=1e30)]


class _Head(Struct, array_like=True, gc=False):
    """The fields before the two lists of hosts, under LSF's names."""

    eventType: str
    version: str
    eventTime: Count
    jobId: Count
    userId: str
    options: str
    numProcessors: Integer
    submitTime: Count
    beginTime: str
    termTime: str
    startTime: Integer
    userName: str
    queue: str
    resReq: str
    dependCond: str
    preExecCmd: str
    fromHost: str
    cwd: str
    inFile: str
    outFile: str
    errFile: str
    jobFile: str


class _Outcome(Struct, array_like=True, gc=False):
    """The fields after the lists, as far as all versions agree. -1 is unknown."""

    jStatus: Count
    hostFactor: Number
    jobName: str
    command: str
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
    ru_ioch: Number
    ru_msgsnd: Number
    ru_msgrcv: Number
    ru_nsignals: Number
    ru_nvcsw: Number
    ru_nivcsw: Number
    ru_exutime: Number
    mailUser: str
    projectName: str
    exitStatus: Integer
    maxNumProcessors: Integer
    loginShell: str
    timeEvent: str
    idx: Count
    maxRMem: Integer
    maxRSwap: Integer
    inFileSpool: str = ""
    commandSpool: str = ""
    rsvId: str = ""
    sla: str = ""
    exceptMask: str = ""
    additionalInfo: str = ""
    exitInfo: Integer = 0


class _Extension(Struct, gc=False):
    """What versions from 9 on add."""

    resources: str = ""
    run_limit: int = 0
    run_time: int = 0


_COUNTERS = ("ru_maxrss", "ru_minflt", "ru_majflt", "ru_inblock", "ru_oublock", "ru_nvcsw", "ru_nivcsw")
_HEAD, _OUTCOME = len(_Head.__struct_fields__), len(_Outcome.__struct_fields__)


def recognise(head: Sequence[str]) -> bool:
    return any((match := _START.match(line)) and match[1] in _TYPES for line in head)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    for number, text in enumerate(lines, 1):
        if not text.strip(FILLER) or text[0] == "#":
            continue
        if not (match := _START.match(text)):
            yield Problem(number, 'a line of lsb.acct starts like `"JOB_FINISH" "10.1"`', text)
        elif match[1] == "JOB_FINISH":
            try:
                yield Row(number, _Run(text[match.end() :].rstrip(), options, number).events())
            except ValueError as error:
                yield Problem(number, str(error), text)
        elif match[1] == "JOB_RESIZE":
            options.count(
                "a resize is skipped; the job is billed for the slots that it ended with", number, "line"
            )
        else:
            options.count("skipped, as only JOB_FINISH lines are jobs", number, "line")


class _Run:
    def __init__(self, text: str, options: ReadOptions, number: int) -> None:
        self._options, self._number, self._version = options, number, text_version(text)
        if text.find(_ANOTHER_START, 1) > 0 and _START.match(text, text.find(_ANOTHER_START, 1)):
            raise ValueError("two records have run together, as when a write is cut short")
        try:
            (fields,) = csv.reader([text], delimiter=" ", skipinitialspace=True, strict=True)
        except csv.Error as error:
            raise ValueError(f"its quotes do not pair up, as when a line is cut short: {error}") from None
        self.head: _Head = _typed(fields[:_HEAD], _Head)
        used = _after_list(fields, _HEAD, "numAskedHosts")
        rest = _after_list(fields, used, "numExHosts")
        self.slots = _slots(fields[used + 1 : rest])
        self.outcome: _Outcome = _typed(fields[rest : rest + _OUTCOME], _Outcome)
        self.extension = _extension(fields, rest + _OUTCOME)
        if not self.outcome.jStatus & (_DONE | _EXITED):
            raise ValueError(
                f"`jStatus` must say that the job is done or has exited, not {self.outcome.jStatus}"
            )
        self.source = options.source or "lsf"
        # The name of the job's file keeps the time of its first submission.
        first = _JOB_FILE.match(self.head.jobFile)
        self.job = f"{self.source}:{self.head.jobId}:{int(first[1]) if first else self.head.submitTime:x}"

    def events(self) -> list[Event]:
        head, outcome, job = self.head, self.outcome, self.job
        submitted, end, rank = head.submitTime, head.eventTime, outcome.idx
        attrs, status = self._attrs(), self._status()
        last = latest(end, head.startTime > 0) << PRECEDENCE_SHIFT | self._version
        first = earliest(submitted)
        events: list[Event] = [
            JobSubmit(
                time=submitted, version=first << PRECEDENCE_SHIFT | self._version, job=job, attrs=attrs
            ),
            WorkQueued(time=submitted, version=first, job=job, rank=rank),
        ]
        if head.startTime > 0:
            events += self._attempt(attrs, status, last)
        if outcome.exitInfo in _REQUEUED:
            return events
        if not rank:
            events.append(JobEnd(time=end, version=last, job=job, status=status, events=len(events) + 1))
        elif head.startTime <= 0:
            events.append(WorkDone(time=end, version=last, job=job, rank=rank, status=status))
        return events

    def _attempt(self, attrs: dict[str, Any], status: Status, version: int) -> list[Event]:
        head, outcome, job = self.head, self.outcome, self.job
        start, end, rank = head.startTime, head.eventTime, outcome.idx
        if start < head.submitTime:
            self._count("the start is before the submission, so the wait is unknown")
        cores = max(self.slots.total(), head.numProcessors, 0) or None
        if cores is None:
            self._count("no field gives the job's cores, so it holds none")
        gpus, hosts = self._gpus(cores or 0), tuple(self.slots)
        stopped = end - start - self.extension.run_time if self.extension.run_time else 0
        stopped = stopped if stopped >= _MIN_SUSPENSION else 0
        signal, code = outcome.exitStatus & 0x7F, outcome.exitStatus >> 8 & 0xFF
        events: list[Event] = [
            WorkCheckout(
                time=start,
                version=version,
                job=job,
                rank=rank,
                attempt=start,
                client_id=hosts[0] if hosts and hosts[0] else "UNKNOWN",
                cores=cores,
                nodes=hosts if len(hosts) > 1 else (),
                resources={"gpu": gpus} if gpus else None,
                # The elements of an array, and the runs of a job, may differ in these.
                attrs={key: attrs[key] for key in ("queue", "req_time") if key in attrs} or None,
            ),
            WorkDeliver(
                time=end,
                version=version,
                job=job,
                rank=rank,
                attempt=start,
                exit_status=None if outcome.exitStatus < 0 else 128 + signal if signal else code,
                status=status,
                reason=_REASONS.get(
                    outcome.exitInfo, f"LSF reason {outcome.exitInfo}" if outcome.exitInfo > 0 else ""
                ),
                wallclock=self.extension.run_time if stopped else None,
                suspended=stopped,
                max_mem_usage=max(0, outcome.maxRMem) * 1024 or None,
                usage=self._usage(),
            ),
        ]
        if stopped:
            self._count("the run time is shorter than from start to end; the rest counts as suspended")
        if outcome.exitInfo in _REQUEUED:
            events.append(WorkRequeue(time=end, version=version, job=job, rank=rank, attempt=start))
        return events

    def _status(self) -> Status:
        if self.outcome.jStatus & _DONE:
            return "finished"
        reason = self.outcome.exitInfo
        return "canceled" if reason in _KILLED or (self.head.startTime <= 0 and reason <= 0) else "failed"

    def _attrs(self) -> dict[str, Any]:
        head, outcome = self.head, self.outcome
        name = outcome.jobName
        attrs = {
            "source": self.source,
            "name": name.rpartition("[")[0] or name if outcome.idx else name,
            "owner": head.userName,
            "project": outcome.projectName,
            "queue": head.queue,
            "qos": outcome.sla,
            "req_cores": max(0, head.numProcessors),
            "req_time": self.extension.run_limit,
        }
        return {"job_number": head.jobId} | {key: given for key, given in attrs.items() if given}

    def _usage(self) -> Usage | None:
        outcome = self.outcome
        usage = {name: number for name in _COUNTERS if (number := getattr(outcome, name)) > 0}
        if outcome.ru_utime >= 0:
            usage["ru_utime"], usage["ru_stime"] = outcome.ru_utime, max(0.0, outcome.ru_stime)
        if outcome.maxRSwap > 0:
            usage["maxvmem"] = outcome.maxRSwap * 1024.0
        return cast(Usage, usage) or None

    def _gpus(self, cores: int) -> int:
        requested = self.extension.resources or self.head.resReq
        if "ngpus_" not in requested or not (match := _GPUS.search(requested)):
            return 0
        if not match[2] and cores > 1:
            self._count("the GPUs that a parallel job asked for are taken to be for each host")
        return int(match[1]) * {"/task": cores, "/job": 1}.get(match[2], len(self.slots) or 1)

    def _count(self, what: str) -> None:
        self._options.count(what, self._number)


def _typed(values: list[str], kind: Any) -> Any:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        if not (place := re.search(r"\$\[(\d+)\]", str(error))):
            raise ValueError("the line has too few fields; it may be cut short") from None
        name, text = kind.__struct_fields__[int(place[1])], values[int(place[1])]
        raise ValueError(f"`{name}` must be a number in its range, not {text[:40]!r}") from None


def _after_list(fields: list[str], at: int, name: str) -> int:
    """Where the fields go on after a count and that many entries."""
    if at >= len(fields):
        raise ValueError("the line has too few fields; it may be cut short")
    if len(fields[at]) > 9 or not fields[at].isdecimal():
        raise ValueError(f"`{name}` must be a count, not {fields[at][:40]!r}")
    return at + 1 + int(fields[at])


def _slots(entries: list[str]) -> Counter[str]:
    """Slots by host, from an entry for each slot or from entries such as `16*host`."""
    slots: Counter[str] = Counter()
    for entry in entries:
        if "*" in entry and (match := _SLOTS.fullmatch(entry)):
            slots[match[2]] += int(match[1])
        else:
            slots[entry] += 1
    return slots


def _extension(fields: list[str], start: int) -> _Extension:
    """Lists whose shape changes with the version come first, so these are found from `effectiveResReq`."""
    for at in range(len(fields) - 11, start, -1):
        if "select[" in fields[at]:
            limit, (waited, provisioned, folder, ran) = fields[at - 3], fields[at + 7 : at + 11]
            fits = waited.isdecimal() and provisioned.isdecimal() and not folder.isdecimal()
            return _Extension(fields[at], _seconds(limit), _seconds(ran) if fits else 0)
    return _Extension()


def _seconds(text: str) -> int:
    return int(text) if len(text) < 11 and text.isdecimal() else 0
