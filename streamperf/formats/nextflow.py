"""Nextflow's trace files, in the default form or the raw one. The run is the job, and each process a task."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from streamperf.formats import units
from streamperf.formats.columns import Cells, Schema
from streamperf.formats.headed import header_columns, read_records
from streamperf.formats.localtime import WallClock, moment
from streamperf.formats.reading import Problem, ReadOptions, Row, UnreadableFile
from streamperf.formats.versions import earliest, versioned
from streamperf.model.events import Event, JobSubmit, Status, WorkCheckout, WorkDeliver, WorkDone, WorkQueued

REMEMBERED_FAILURES = 100_000

_OUTCOMES: dict[str, Status] = {"COMPLETED": "finished", "FAILED": "failed", "ABORTED": "canceled"}
_STATUSES = (*_OUTCOMES, "CACHED", "NEW", "SUBMITTED", "RUNNING")
# What Nextflow writes for an exit status that it never learned.
_NO_EXIT = 2**31 - 1
_COUNTERS = {"volctxt": "ru_nvcsw", "invctxt": "ru_nivcsw", "peakvmem": "maxvmem"}
_ATTRS = {"name": "name", "queue": "queue", "cpus": "req_cores", "time": "req_time", "memory": "req_memory"}
_ATTRS |= {"hash": "x_hash", "nativeid": "x_native_id"}


def _status(text: str) -> str:
    if text.upper() not in _STATUSES:
        raise ValueError("a status such as COMPLETED")
    return text.upper()


SCHEMA = Schema(
    parsers={
        **dict.fromkeys(("taskid", "attempt", "cpus", "volctxt", "invctxt"), units.count),
        **dict.fromkeys(("hash", "nativeid", "process", "name", "hostname", "queue", "erroraction"), str),
        **dict.fromkeys(("submit", "start", "complete"), moment),
        **dict.fromkeys(("duration", "realtime", "time"), units.spelled_duration),
        **dict.fromkeys(
            ("memory", "peakrss", "peakvmem", "rchar", "wchar", "readbytes", "writebytes"), units.size
        ),
        "status": _status,
        "exit": units.whole,
        "%cpu": lambda text: units.decimal(text.removesuffix("%").rstrip()),
    },
    free_text=frozenset({"name", "tag", "script", "env", "workdir", "module", "cpumodel"}),
    keys=frozenset({"taskid", "hash", "nativeid", "realtime", "process"}),
    filled=frozenset({"taskid", "hash", "status", "submit"}),
    separators="\t,;|",
    absent=frozenset({"", "-"}),
    absent_name=frozenset({"", "-"}),
)
_NO_HEADER = "no header names the columns. Give them with --columns, as in the setting `trace.fields`."


class _Times(NamedTuple):
    submit: float | None
    start: float | None
    end: float


def recognise(head: Sequence[str]) -> bool:
    headers = (columns for line in head if (columns := header_columns(line, SCHEMA)))
    return any(SCHEMA.keys.union({"duration", "complete"}).intersection(columns.names) for columns in headers)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    trace = _Trace(options)
    told_of_cache = False
    for record in read_records(lines, options, SCHEMA, trace.use_columns, _NO_HEADER):
        if isinstance(record, Problem):
            yield record
        elif record.cells.get("status") != "CACHED":
            try:
                yield Row(record.line, trace.events(record.cells))
            except ValueError as error:
                yield Problem(record.line, str(error), record.text)
        elif not told_of_cache:
            told_of_cache = True
            options.note("CACHED rows repeat an earlier run's work, and are counted with that run's trace")


class _Trace:
    def __init__(self, options: ReadOptions) -> None:
        self._source = options.source or "nextflow"
        self._clock = WallClock(options)
        self._job = ""
        self._earliest = float("inf")
        # A retry has a task_id of its own, so it finds its workunit by name: the rank and end of each failure.
        self._failures: OrderedDict[tuple[str, str], deque[tuple[int, float]]] = OrderedDict()
        # The rank of each failure and retry by its task_id, in case its row comes again.
        self._ranks: OrderedDict[int, int] = OrderedDict()

    def use_columns(self, names: set[str]) -> None:
        """Each header starts a run."""
        if not names & {"name", "process"}:
            raise UnreadableFile("the trace has no column `name` or `process`. Add one to `trace.fields`.")
        if not names & {"submit", "start", "complete"}:
            raise UnreadableFile(
                "the trace has no column `submit`, `start` or `complete`. Add them to `trace.fields`."
            )
        if not names & {"duration", "realtime"} and not ("complete" in names and names & {"submit", "start"}):
            raise UnreadableFile(
                "the trace has no column `realtime` or `duration`. Add them to `trace.fields`."
            )
        self._job, self._earliest = "", float("inf")
        self._failures.clear()
        self._ranks.clear()

    def events(self, cells: Cells) -> list[Event]:
        task = cells.get("process") or cells.get("name", "").partition(" (")[0]
        if task in SCHEMA.absent:
            raise ValueError("the row names no process")
        times = self._times(cells)
        queued = times.submit or times.start or times.end
        # A trace does not name its run. Its first row does as well, and stays while the file grows.
        self._job = job = self._job or f"{self._source}:{xxh3_64_hexdigest(_fingerprint(cells, queued))[:12]}"
        stated = cells.get("status") or ("FAILED" if cells.get("exit") else "COMPLETED")
        status = _OUTCOMES.get(stated)
        where: dict[str, Any] = {
            "job": job,
            "task": task,
            "rank": self._rank(cells, task, queued, times.end, status),
        }
        events: list[Event] = []
        if queued < self._earliest:
            self._earliest = queued
            attrs = {"name": task.partition(":")[0] if ":" in task else "nextflow"}
            events.append(versioned(JobSubmit(time=queued, job=job, attrs=attrs), earliest(queued)))
        if times.submit is not None or times.start is None:
            events.append(versioned(WorkQueued(time=queued, **where), earliest(queued)))
        if times.start is not None:
            where["attempt"] = round(queued * 1000)
            events.append(versioned(_checkout(cells, task, times.start, self._source, where), bool(status)))
            if status is not None:
                events.append(versioned(_deliver(cells, times.end, status, where), 0))
        elif status is not None and cells.get("erroraction") != "RETRY":
            events.append(versioned(WorkDone(time=times.end, status=status, **where), 0))
        return events

    def _times(self, cells: Cells) -> _Times:
        submits, starts, ends = map(self._clock.readings, map(cells.get, ("submit", "start", "complete")))
        duration, realtime = cells.get("duration"), cells.get("realtime")
        submit = submits[0] if submits else None
        if len(submits) > 1 and ends and duration is not None:
            submit = min(submits, key=lambda time: min(abs(end - time - duration) for end in ends))
        start = _nearest(starts, submit)
        end = _nearest(ends, submit + duration if submit and duration is not None else start or submit)
        if end is None and submit is not None and duration is not None:
            end = submit + duration
        elif end is None and realtime is not None and (begin := start or submit):
            end = begin + realtime
        elif end is None and (end := start or submit) is None:
            raise ValueError("the row has no time")
        if submit is None and ends and duration is not None:
            submit = round(end - duration, 3)
        if start is None and realtime is not None:
            start = max(end - realtime, submit or 0)
        elif start is None and (
            cells.get("status", "COMPLETED") == "COMPLETED" or cells.get("exit", _NO_EXIT) != _NO_EXIT
        ):
            start = submit
        return _Times(submit, start and units.rounded(start, 3), units.rounded(end, 3))

    def _rank(self, cells: Cells, task: str, queued: float, end: float, status: Status | None) -> int:
        own: int = (
            cells["taskid"] if "taskid" in cells else xxh3_64_intdigest(_fingerprint(cells, queued)) >> 33
        )
        if own in self._ranks:
            return self._ranks[own]
        rank, key = own, (task, cells.get("name", ""))
        failures = self._failures.get(key)
        # A rounded duration may put a failure's end a second after its retry's submit.
        if failures and cells.get("attempt", 2) > 1 and failures[0][1] <= queued + 1:
            rank, _ = failures.popleft()
        if status == "failed" and cells.get("erroraction", "RETRY") == "RETRY":
            self._failures.setdefault(key, deque(maxlen=REMEMBERED_FAILURES)).append((rank, end))
        if status == "failed" or rank != own:
            self._ranks[own] = rank
        for memory in (self._failures, self._ranks):
            if len(memory) > REMEMBERED_FAILURES:
                memory.popitem(last=False)
        return rank


def _nearest(readings: tuple[float, ...], expected: float | None) -> float | None:
    """In an hour that repeats, the first reading unless it is well before the expected time."""
    if not readings:
        return None
    return readings[0] if readings[0] > (expected or 0) - 1800 else readings[-1]


def _fingerprint(cells: Cells, queued: float) -> bytes:
    return f"{cells.get('hash') or cells.get('name') or cells['process']} {queued:.3f}".encode()


def _checkout(cells: Cells, task: str, start: float, source: str, where: dict[str, Any]) -> WorkCheckout:
    attrs = {key: cells[column] for column, key in _ATTRS.items() if column in cells} | {"executable": task}
    client = cells.get("hostname", source)
    return WorkCheckout(time=start, client_id=client, cores=cells.get("cpus", 1), attrs=attrs, **where)


def _deliver(cells: Cells, end: float, status: Status, where: dict[str, Any]) -> WorkDeliver:
    realtime = cells.get("realtime")
    usage: Any = {key: float(cells[column]) for column, key in _COUNTERS.items() if column in cells}
    if realtime is not None and "%cpu" in cells:
        usage["cpu"] = round(realtime * cells["%cpu"] / 100, 6)
    if "peakrss" in cells:
        usage["ru_maxrss"] = cells["peakrss"] / 1024
    for column, key in (("readbytes", "ru_inblock"), ("writebytes", "ru_oublock")):
        if column in cells:
            usage[key] = float(cells[column] // 512)
    if "rchar" in cells or "wchar" in cells:
        usage["io"] = (cells.get("rchar", 0) + cells.get("wchar", 0)) / units.GIBIBYTE
    exit_status = cells.get("exit", 0 if status == "finished" else None)
    return WorkDeliver(
        time=end,
        exit_status=None if exit_status == _NO_EXIT else exit_status,
        status=status,
        wallclock=realtime,
        runtime=realtime,
        max_mem_usage=cells.get("peakrss"),
        usage=usage or None,
        **where,
    )
