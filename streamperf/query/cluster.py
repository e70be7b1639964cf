"""The open jobs, the nodes and the pools, kept up to date from what changed in the `state` topic."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamperf.core.fleet import decode_timeline
from streamperf.core.jobstore import decode_job, read_jobs
from streamperf.core.perf import job_attrs
from streamperf.core.state import UNBORN, Job, Task, Work
from streamperf.core.timeline import NodeReport, PoolReport
from streamperf.model.records import CounterValues
from streamperf.query.summaries import Activity, JobRow, NodeRow, PoolRow, row_of_job
from streamperf.state.mirror import Mirror
from streamperf.text import counted
from streamperf.units import duration

_decode_key = msgspec.msgpack.Decoder(tuple[Any, ...]).decode
_decode_work = msgspec.msgpack.Decoder(Work).decode
_DIGITS = re.compile("([0-9]+)")


class Running(Struct, gc=False):
    """An attempt that holds cores. `req_time` is its own, without the job's."""

    nodes: tuple[str, ...]
    cores: int
    since: float
    req_time: float | None


class _Part(Struct, gc=False):
    """What one changelog entry adds to its job."""

    tasks: int = 0
    queued: int = 0
    running: int = 0
    ended: int = 0


class OpenJob(Struct, gc=False):
    """A job that is not sealed yet. It may have ended."""

    partition: int
    row: JobRow | None = None
    pool: str = ""
    req_time: float | None = None
    tasks: int = 0
    activity: Activity = msgspec.field(default_factory=Activity)
    parts: dict[bytes, _Part] = {}
    attempts: dict[bytes, list[Running]] = {}
    # The job's own key, and the task, rank and key of the workunit that lends a wide job its attrs.
    head: bytes = b""
    first_work: tuple[str, int, bytes] | None = None

    def running(self) -> Iterator[Running]:
        return (attempt for attempts in self.attempts.values() for attempt in attempts)


class LiveCluster:
    """Give records to `mirrors`, and call `settle` before asking anything."""

    def __init__(self, partitions: int) -> None:
        self.mirrors = [Mirror(partitions) for _ in range(partitions)]
        self.jobs: dict[str, OpenJob] = {}
        self._nodes: dict[str, NodeRow] = {}
        self._unreachable: set[str] = set()
        self._weights: dict[str, float] = {}
        self._busy: dict[str, tuple[int, float]] = {}
        self._index_keys: list[set[bytes]] = [set() for _ in range(partitions)]

    def settle(self) -> None:
        for number, mirror in enumerate(self.mirrors):
            touched: dict[str, Job | None] = {}
            for key in mirror.changed:
                kind, *path = _decode_key(key)
                value = mirror.entries.get(key)
                if kind == "job":
                    head = self._settle_part(number, key, path, value)
                    touched[path[0]] = head or touched.get(path[0])
                elif kind in ("node", "pool"):
                    self._settle_report(kind, path[0], value)
                elif kind == "index":
                    keys = self._index_keys[number]
                    keys.discard(key) if value is None else keys.add(key)
            mirror.changed.clear()
            for job_id, head in touched.items():
                self._settle_job(job_id, head, mirror.entries)

    def job(self, job_id: str) -> Job | None:
        """All the facts of an open job."""
        if (known := self.jobs.get(job_id)) is None:
            return None
        entries = self.mirrors[known.partition].entries
        return next((job for job, _ in read_jobs({key: entries[key] for key in known.parts})), None)

    def archive_index(self, partition: int) -> dict[bytes, bytes]:
        return {key: self.mirrors[partition].entries[key] for key in self._index_keys[partition]}

    def listed(self, job: OpenJob, now: float) -> JobRow:
        assert job.row is not None
        if job.row.end is not None:
            return job.row
        return replace(job.row, activity=replace(job.activity), stuck=self.why_stuck(job, now))

    def why_stuck(self, job: OpenJob, now: float) -> str:
        if not job.attempts:
            return ""
        stranded, nodes, overdue, longest = 0, set(), 0, 0.0
        for attempt in job.running():
            if not self._unreachable.isdisjoint(attempt.nodes):
                stranded += 1
                nodes |= self._unreachable.intersection(attempt.nodes)
            allowed = job.req_time if attempt.req_time is None else attempt.req_time
            if allowed and now - attempt.since > allowed:
                overdue += 1
                longest = max(longest, now - attempt.since - allowed)
        causes = []
        if stranded:
            names = ", ".join(sorted(nodes)[:3]) + ", ..." * (len(nodes) > 3)
            causes.append(f"{counted(stranded, 'workunit')} on unreachable {names}")
        if overdue:
            causes.append(f"{counted(overdue, 'workunit')} past the requested time, by {duration(longest)}")
        return "; ".join(causes)

    def nodes(self) -> list[NodeRow]:
        """In natural order, so that node9 comes before node10."""
        rows = []
        for name in sorted(self._nodes.keys() | self._busy.keys(), key=natural):
            attempts, cores = self._busy.get(name, (0, 0.0))
            row = self._nodes.get(name) or NodeRow(
                node=name, state="unknown", reachable=True, cores=None, busy=0, attempts=0, reported=None
            )
            if attempts or row.state != "removed":
                rows.append(replace(row, busy=round(cores, 2), attempts=attempts))
        return rows

    def pools(self, counters: CounterValues) -> list[PoolRow]:
        queued: Counter[str] = Counter()
        for job in self.jobs.values():
            if job.activity.queued:
                queued[job.pool] += job.activity.queued
        nothing = {"guarantee": 0, "allocation": 0}
        return [
            PoolRow(
                pool=name, weight=self._weights.get(name), queued=queued[name], **counters.get(name, nothing)
            )
            for name in sorted({*counters, *self._weights, *queued} - {""}, key=natural)
        ]

    def _settle_part(self, partition: int, key: bytes, path: list[Any], value: bytes | None) -> Job | None:
        """Replace one entry's share of its job. Returns the entry if it is the job's own."""
        job = self.jobs.get(path[0]) or self.jobs.setdefault(path[0], OpenJob(partition))
        if key in job.parts:
            self._count(job, job.parts.pop(key), job.attempts.pop(key, []), -1)
        if value is None:
            return None
        head, part, works = None, _Part(), []
        if len(path) == 1:
            head, job.head = decode_job(value), key
            part.tasks = len(head.tasks)
            works = [work for task in head.tasks.values() for work in task.works.values()]
        elif len(path) == 2:
            part.tasks = 1
        else:
            works = [_decode_work(value)]
            place = (path[1], path[2], key)
            job.first_work = min(job.first_work or place, place)
        attempts = _summarise(works, part)
        job.parts[key] = part
        if attempts:
            job.attempts[key] = attempts
        self._count(job, part, attempts, 1)
        return head

    def _count(self, job: OpenJob, part: _Part, attempts: list[Running], sign: int) -> None:
        activity = job.activity
        job.tasks += sign * part.tasks
        activity.queued += sign * part.queued
        activity.running += sign * part.running
        activity.ended += sign * part.ended
        for attempt in attempts:
            activity.cores += sign * attempt.cores
            for node in attempt.nodes:
                count, cores = self._busy.pop(node, (0, 0.0))
                if count + sign:
                    self._busy[node] = (count + sign, cores + sign * attempt.cores / len(attempt.nodes))

    def _settle_job(self, job_id: str, head: Job | None, entries: Mapping[bytes, bytes]) -> None:
        job = self.jobs[job_id]
        if job.head not in job.parts:
            job.row = None
            if not job.parts:
                del self.jobs[job_id]
            return
        head = head or decode_job(entries[job.head])
        if not head.tasks and job.first_work is not None and job.first_work[2] in entries:
            name, rank, key = job.first_work
            head.tasks = {name: Task(works={rank: _decode_work(entries[key])})}
        attrs = job_attrs(head)
        job.pool = str(attrs.get("pool", ""))
        job.req_time = (head.submit.attrs or {}).get("req_time") if head.submit else None
        job.row = None if head.life == UNBORN else row_of_job(head, attrs, job.tasks)

    def _settle_report(self, kind: str, name: str, value: bytes | None) -> None:
        if kind == "pool":
            self._weights.pop(name, None)
        else:
            self._nodes.pop(name, None)
            self._unreachable.discard(name)
        if value is None:
            return
        timeline = decode_timeline(value)
        report, reported = timeline.runs[-1].report, timeline.runs[-1].last
        if isinstance(report, PoolReport):
            self._weights[name] = report.weight
        elif isinstance(report, NodeReport):
            reachable = report.reachable and not timeline.silent
            self._nodes[name] = NodeRow(
                node=name,
                state=report.state,
                reachable=reachable,
                cores=report.cores,
                busy=0,
                attempts=0,
                reported=reported,
            )
            if not reachable:
                self._unreachable.add(name)


def natural(name: str) -> tuple[list[str | int], str]:
    return [int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(name))], name


def _summarise(works: list[Work], part: _Part) -> list[Running]:
    """Count the workunits into `part`, and return their attempts that hold cores."""
    attempts = []
    for work in works:
        _, queued, start, end, _ = work.life
        if end is not None:
            part.ended += 1
        elif start is not None:
            part.running += 1
        elif queued is not None:
            part.queued += 1
        for attempt in work.attempts:
            if attempt.end is None and (taken := attempt.checkout) is not None:
                nodes = tuple(dict.fromkeys(taken.nodes)) or (taken.client_id,)
                attempts.append(
                    Running(nodes, taken.cores or 0, taken.time, (taken.attrs or {}).get("req_time"))
                )
    return attempts
