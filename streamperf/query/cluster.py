"""The open jobs, the nodes and the pools, kept up to date from what changed in the `state` topic."""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamperf.core.perf import job_attrs
from streamperf.core.state import UNBORN, Work
from streamperf.model.records import CounterValues
from streamperf.query.summaries import Activity, JobRow, NodeRow, PoolRow, row_of_job, state_of
from streamperf.state.copy import JobChange, NodeChange, StateCopy
from streamperf.text import counted
from streamperf.units import duration

_DIGITS = re.compile("([0-9]+)")


class Running(Struct, gc=False):
    """An attempt that holds cores. `req_time` is its own, without the job's."""

    nodes: tuple[str, ...]
    cores: int
    since: float
    req_time: float | None


class OpenJob(Struct, gc=False):
    """A job that is not sealed yet. It may have ended."""

    row: JobRow | None = None
    pool: str = ""
    req_time: float | None = None
    tasks: set[str] = set()
    activity: Activity = msgspec.field(default_factory=Activity)
    # By task and rank: the field of `activity` that counts the workunit, and its attempts that hold cores.
    states: dict[tuple[str, int], str] = {}
    attempts: dict[tuple[str, int], list[Running]] = {}

    def running(self) -> Iterator[Running]:
        return (attempt for attempts in self.attempts.values() for attempt in attempts)


class LiveCluster:
    """Give records to `state`, and call `settle` before asking anything."""

    def __init__(self, partitions: int) -> None:
        self.state = StateCopy(partitions)
        self.jobs: dict[str, OpenJob] = {}
        self._nodes: dict[str, NodeRow] = {}
        self._unreachable: set[str] = set()
        self._weights: dict[str, float] = {}
        self._busy: dict[str, tuple[int, float]] = {}

    def settle(self) -> None:
        for change in self.state.take_changes():
            if isinstance(change, JobChange):
                self._settle_job(change)
            elif isinstance(change, NodeChange):
                self._settle_node(change)
            elif change.weight is None:
                self._weights.pop(change.name, None)
            else:
                self._weights[change.name] = change.weight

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
                node=name, state="unknown", reachable=True, cores=None, reported=None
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

    def _settle_job(self, change: JobChange) -> None:
        job = self.jobs.get(change.id) or self.jobs.setdefault(change.id, OpenJob())
        for key in list(job.states) if change.whole else change.works.keys() & job.states.keys():
            self._count(job, job.states.pop(key), job.attempts.pop(key, []), -1)
        if (head := change.head) is None:
            del self.jobs[change.id]
            return
        for key, work in change.works.items():
            if work is not None and (state := state_of(work.life)) != "configuring":
                job.states[key] = state if state in ("queued", "running") else "ended"
                if attempts := list(_running(work)):
                    job.attempts[key] = attempts
                self._count(job, job.states[key], attempts, 1)
        job.tasks -= set(job.tasks if change.whole else change.tasks)
        job.tasks |= {name for name, task in change.tasks.items() if task is not None}
        attrs = job_attrs(head)
        job.pool = str(attrs.get("pool", ""))
        job.req_time = (head.submit.attrs or {}).get("req_time") if head.submit else None
        job.row = None if head.life == UNBORN else row_of_job(head, attrs, len(job.tasks))

    def _count(self, job: OpenJob, state: str, attempts: list[Running], sign: int) -> None:
        setattr(job.activity, state, getattr(job.activity, state) + sign)
        for attempt in attempts:
            job.activity.cores += sign * attempt.cores
            for node in attempt.nodes:
                count, cores = self._busy.pop(node, (0, 0.0))
                if count + sign:
                    self._busy[node] = (count + sign, cores + sign * attempt.cores / len(attempt.nodes))

    def _settle_node(self, change: NodeChange) -> None:
        self._nodes.pop(change.name, None)
        self._unreachable.discard(change.name)
        if (report := change.report) is not None:
            reachable = report.reachable and not change.silent
            self._nodes[change.name] = NodeRow(
                node=change.name,
                state=report.state,
                reachable=reachable,
                cores=report.cores,
                reported=change.reported,
            )
            if not reachable:
                self._unreachable.add(change.name)


def natural(name: str) -> tuple[list[str | int], str]:
    return [int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(name))], name


def _running(work: Work) -> Iterator[Running]:
    for attempt in work.attempts:
        if attempt.end is None and (taken := attempt.checkout) is not None:
            nodes = tuple(dict.fromkeys(taken.nodes)) or (taken.client_id,)
            yield Running(nodes, taken.cores or 0, taken.time, (taken.attrs or {}).get("req_time"))
