"""The open jobs, the nodes and the pools, kept up to date from what changed in the `state` topic."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from streamperf.core.state import Job
from streamperf.model.collectors import node_name
from streamperf.model.counters import GPU_PARTS
from streamperf.model.records import CounterValues
from streamperf.query.open_job import OpenJob, Running
from streamperf.query.summaries import JobRow, NodeRow, PoolRow
from streamperf.state.copy import JobChange, NodeChange, StateCopy
from streamperf.text import counted
from streamperf.units import duration

_DIGITS = re.compile("([0-9]+)")


class _Load(NamedTuple):
    attempts: int = 0
    cores: float = 0.0
    gpus: float = 0.0


class LiveCluster:
    """Give records to `state`, and call `settle` before asking anything."""

    def __init__(self, partitions: int) -> None:
        self.state = StateCopy(partitions)
        self.jobs: dict[str, OpenJob] = {}
        self._nodes: dict[str, NodeRow] = {}
        self._unreachable: set[str] = set()
        self._weights: dict[str, float] = {}
        self._busy: dict[tuple[str, str], _Load] = {}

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
        return replace(
            job.row,
            activity=replace(job.activity),
            stuck=self.why_stuck(job, now),
            total_work=job.row.workunits + job.unnamed_total,
            suspended=0 < job.activity.suspended == job.activity.running,
            reason=job.row.reason if job.is_waiting() else "",
        )

    def why_stuck(self, job: OpenJob, now: float) -> str:
        if not job.attempts:
            return ""
        stranded, nodes, overdue, longest = 0, set(), 0, 0.0
        for attempt in job.running():
            if self._unreachable and (
                dead := self._unreachable & {self._node_of(attempt.source, host) for host in attempt.hosts}
            ):
                stranded += 1
                nodes |= dead
            allowed = job.req_time if attempt.req_time is None else attempt.req_time
            if allowed and not attempt.suspended and (ran := now - attempt.since - attempt.paused) > allowed:
                overdue += 1
                longest = max(longest, ran - allowed)
        causes = []
        if stranded:
            names = ", ".join(sorted(nodes)[:3]) + ", ..." * (len(nodes) > 3)
            causes.append(f"{counted(stranded, 'workunit')} on unreachable {names}")
        if overdue:
            causes.append(f"{counted(overdue, 'workunit')} past the requested time, by {duration(longest)}")
        return "; ".join(causes)

    def nodes(self) -> list[NodeRow]:
        """In natural order, so that node9 comes before node10."""
        rows = {name: replace(row) for name, row in self._nodes.items()}
        for place, load in self._busy.items():
            if (row := rows.get(name := self._node_of(*place))) is None:
                row = rows[name] = NodeRow(
                    node=name, state="unknown", reachable=True, cores=None, reported=None
                )
            row.attempts += load.attempts
            row.busy, row.gpus_busy = round(row.busy + load.cores, 2), round(row.gpus_busy + load.gpus, 3)
        listed = (row for row in rows.values() if row.attempts or row.state != "removed")
        return sorted(listed, key=lambda row: natural(row.node))

    def started_jobs(self) -> Iterator[Job]:
        """All the facts of each job that may have an attempt."""
        for key, job in self.jobs.items():
            if (
                job.row
                and (job.row.start is not None or job.activity.ended)
                and (facts := self.state.job(key))
            ):
                yield facts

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
            self._load(job.remove_work(key), -1)
        if (head := change.head) is None:
            del self.jobs[change.id]
            return
        for name, task in (dict.fromkeys(job.unnamed if change.whole else ()) | change.tasks).items():
            job.set_task(name, task)
        job.set_head(head)
        for key, work in change.works.items():
            if work is not None:
                self._load(job.add_work(key, work, job.row.source if job.row else ""), 1)

    def _load(self, attempts: list[Running], sign: int) -> None:
        for attempt in attempts:
            share = sign / len(attempt.hosts)
            for host in attempt.hosts:
                count, cores, gpus = self._busy.pop((attempt.source, host), _Load())
                if count + sign:
                    self._busy[attempt.source, host] = _Load(
                        count + sign,
                        cores + share * attempt.cores,
                        gpus + share * attempt.gpu_parts / GPU_PARTS,
                    )

    def _node_of(self, source: str, host: str) -> str:
        """A collector names its nodes with their source, and `streamperf node` does not."""
        collected = node_name(source, host)
        return collected if source and collected in self._nodes else host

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
                gpus=(report.resources or {}).get("gpu", 0),
            )
            if not reachable:
                self._unreachable.add(change.name)


def natural(name: str) -> tuple[list[str | int], str]:
    return [int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(name))], name
