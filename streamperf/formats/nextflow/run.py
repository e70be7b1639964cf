"""The events of one run.

A trace names neither its run nor the workunit that a retry belongs to. Both are worked out from the rows,
unless the books or an earlier file of the import already hold some of them: then that answer stands.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from streamperf.formats import units
from streamperf.formats.columns import Cells
from streamperf.formats.nextflow.rows import NO_EXIT, Execution
from streamperf.formats.reading import Problem, ReadOptions, Row
from streamperf.formats.versions import earliest, latest, versioned
from streamperf.model.events import (
    Event,
    JobEnd,
    JobSubmit,
    Status,
    WorkCheckout,
    WorkDeliver,
    WorkDone,
    WorkQueued,
)

# The job and rank of each execution, by its label and its submit time in milliseconds.
Places = dict[tuple[str, int], tuple[str, int]]

_COUNTERS = {"volctxt": "ru_nvcsw", "invctxt": "ru_nivcsw", "peakvmem": "maxvmem"}
_COUNTERS |= {"readbytes": "read_bytes", "writebytes": "write_bytes"}
_ATTRS = {"name": "name", "queue": "queue", "cpus": "req_cores", "time": "req_time", "memory": "req_memory"}
_ATTRS |= {"hash": "x_hash", "nativeid": "x_native_id"}
_HOW_TO_END = (
    "the run counts as running until its trace is replaced or says that it has ended. "
    'After nextflow, run: echo "# exit $? at $(date +%s)" >> TRACE'
)


class Run:
    def __init__(self, options: ReadOptions, first: bool) -> None:
        self.job = options.kept.get("job", "") if first else ""
        self._options = options
        self._source = options.source or "nextflow"
        # A follower reads run after run, and must not remember them all.
        self._places: Places = {} if options.following else options.memory.setdefault("nextflow", {})
        self._recalled = False
        self._first: Execution | None = None
        self._latest = 0.0
        self._end: JobEnd | None = None
        # A retry has a task_id of its own, so it finds its workunit by name: the rank and end of each failure.
        self._failures: defaultdict[tuple[str, str], deque[tuple[int, float]]] = defaultdict(deque)
        # The rank of each failure and retry by its task_id, in case its row comes again.
        self._ranks: dict[int, int] = {}
        # Workunits that were given a last word, which a retry must overrule.
        self._closed: set[tuple[str, int]] = set()

    def ended(self, time: float, status: Status) -> None:
        self._end = JobEnd(time=time, job="", status=status)
        self._latest = max(self._latest, time)

    def rows(self, rows: Sequence[Execution]) -> Iterator[Row]:
        """At the first call, one of them must have a time."""
        if rows and not self._recalled:
            self._identify([row for row in rows if row.queued])
        self._latest = max([self._latest, *(row.last_seen for row in rows)])
        for row in sorted(rows, key=attrgetter("last_seen", "queued", "label")):
            events = self._events(row)
            if row.queued and (self._first is None or row.queued < self._first.queued):
                self._first = row
                events.insert(0, self._submit(row, going_on=self._options.following))
            yield Row(row.line, events)
        if self._end is not None and self.job:
            self._end.job = self.job
            yield Row(0, [versioned(self._end, latest(self._end.time))])
            self._end = None

    def finish(self, rows: Sequence[Execution]) -> Iterator[Row | Problem]:
        if not (self.job or any(row.queued for row in rows)):
            yield from (Problem(row.line, "the row has no time, and no other row has one") for row in rows)
            return
        yield from self.rows(rows)
        if self._options.following and self._first is not None:
            yield Row(0, [self._submit(self._first, going_on=False)])

    def _identify(self, rows: Sequence[Execution]) -> None:
        """A new run is named after its first row, which stays while the file grows."""
        self._recalled = True
        ids = [f"{self._source}:{xxh3_64_hexdigest(_fingerprint(row))[:12]}" for row in rows]
        held = set()
        if self._options.recall is not None:
            for known in self._options.recall(self._source, {self.job, *ids}):
                held.add(known.job)
                attrs = known.attrs or {}
                label = attrs.get("x_hash") or attrs.get("name") or known.task
                if known.job in (self.job, *ids[:1]) or (label, known.attempt) not in self._places:
                    self._places[label, known.attempt] = known.job, known.rank
        votes = Counter(place[0] for row in rows if (place := self._places.get(_key(row))))
        # Without a hash, two runs may have a namesake that was submitted in the same millisecond.
        enough = 1 if len(rows) < 2 or "hash" in rows[0].cells else 2
        known_as = [job for job, count in votes.most_common(1) if count >= enough]
        # The first release made two jobs of one run in two orders. Each then stays as it is.
        self.job = self.job or (ids[0] if ids[0] in held else (known_as or ids)[0])
        self._options.kept.setdefault("job", self.job)
        if self._options.following:
            self._options.note(_HOW_TO_END)

    def _submit(self, row: Execution, going_on: bool) -> JobSubmit:
        attrs = {
            "name": row.task.partition(":")[0] if ":" in row.task else "nextflow",
            "source": self._source,
        }
        submit = JobSubmit(time=row.queued, job=self.job, attrs=attrs, open=going_on)
        return versioned(submit, earliest(row.queued, 1 if going_on else 2))

    def _events(self, row: Execution) -> list[Event]:
        if "hash" in row.cells and (job := self._places.get(_key(row), (self.job,))[0]) != self.job:
            self._options.count(f"left out, because the books hold that work under {job}", row.line)
            return []
        self._count_assumptions(row)
        where: dict[str, Any] = {"job": self.job, "task": row.task, "rank": self._rank(row)}
        # Nextflow writes such a row as the run ends.
        end = row.end or (self._latest if row.status == "canceled" or not row.queued else row.last_seen)
        events: list[Event] = []
        if row.queued and (row.submit is not None or row.start is None):
            events.append(versioned(WorkQueued(time=row.queued, **where), earliest(row.queued)))
        if row.start is not None:
            attempt = where | {"attempt": _key(row)[1]}
            checkout = _checkout(row.cells, row.task, row.start, self._source, attempt)
            events.append(versioned(checkout, bool(row.status)))
            if row.status is not None:
                # What a row states wins over any guess, and a later guess over an earlier one.
                precedence = 1 << 34 if row.end else latest(end)
                events.append(versioned(_deliver(row.cells, end, row.status, attempt), precedence))
        work = row.task, where["rank"]
        never_ran = row.start is None and row.cells.get("erroraction") != "RETRY"
        if row.status is not None and (never_ran or work in self._closed):
            self._closed.add(work)
            events.append(versioned(WorkDone(time=end, status=row.status, **where), latest(end)))
        return events

    def _count_assumptions(self, row: Execution) -> None:
        count = self._options.count
        if not row.queued:
            count("the task has no time, so it ends with the run and is billed nothing", row.line)
        if row.start is None:
            return
        if "cpus" not in row.cells:
            count("`cpus` is missing, so the task is billed for one core. Add it to `trace.fields`", row.line)
        if row.submit is not None and row.start < row.submit - 1:
            count("the task starts before it is submitted, so its wait is unknown", row.line)
        if row.end is None and row.status == "canceled":
            count("the task was ABORTED and has no end, so it is billed up to the run's end", row.line)
        elif row.end is None and row.status is not None:
            count("the task has no end, so it is billed nothing", row.line)

    def _rank(self, row: Execution) -> int:
        cells = row.cells
        own: int = cells["taskid"] if "taskid" in cells else xxh3_64_intdigest(_fingerprint(row)) >> 33
        if own in self._ranks:
            return self._ranks[own]
        rank, name = own, (row.task, cells.get("name", ""))
        failures = self._failures.get(name, deque())
        job, placed = self._places.get(_key(row), ("", own))
        if job == self.job and "hash" in cells:
            rank = placed
            if rank != own and (retried := next((one for one in failures if one[0] == rank), None)):
                failures.remove(retried)
        # A rounded duration may put a failure's end a second after its retry's submit.
        elif failures and cells.get("attempt", 2) > 1 and failures[0][1] <= row.queued + 1:
            rank, _ = failures.popleft()
        if row.status == "failed" and row.queued and cells.get("erroraction", "RETRY") == "RETRY":
            self._failures[name].append((rank, row.last_seen))
        if row.status == "failed" or rank != own:
            self._ranks[own] = rank
        if row.queued and not self._options.following:
            self._places[_key(row)] = self.job, rank
        return rank


def _key(row: Execution) -> tuple[str, int]:
    return row.label, round(row.queued * 1000)


def _fingerprint(row: Execution) -> bytes:
    return f"{row.label} {row.queued:.3f}".encode()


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
        exit_status=None if exit_status == NO_EXIT else exit_status,
        status=status,
        wallclock=realtime,
        runtime=realtime,
        max_mem_usage=cells.get("peakrss"),
        usage=usage or None,
        **where,
    )
