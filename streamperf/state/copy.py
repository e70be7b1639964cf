"""A reader's copy of the workers' state, as typed values. It moves a whole checkpoint at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from aiokafka import ConsumerRecord

from streamperf.core.archive import search_index
from streamperf.core.fleet import decode_timeline
from streamperf.core.jobstore import decode_job, read_jobs
from streamperf.core.state import Job, Task, Work
from streamperf.core.timeline import NodeReport, PoolReport
from streamperf.kafka.placement import partition_of
from streamperf.state.archive_reader import ArchivePlace
from streamperf.state.mirror import Mirror

# A job's own entry has the empty path. A wide job also has (task,) and (task, rank).
_Path = tuple[Any, ...]
_decode_key = msgspec.msgpack.Decoder(_Path).decode
_decode_task = msgspec.msgpack.Decoder(Task).decode
_decode_work = msgspec.msgpack.Decoder(Work).decode


class JobChange(NamedTuple):
    """If `whole`, `tasks` and `works` are all that the job has. Else they changed, and None is gone."""

    id: str
    # None once the job has left the state. A wide job has only the workunit that lends it its attrs.
    head: Job | None
    whole: bool
    tasks: dict[str, Task | None]
    works: dict[tuple[str, int], Work | None]


class NodeChange(NamedTuple):
    name: str
    report: NodeReport | None
    reported: float = 0.0
    silent: bool = False


class PoolChange(NamedTuple):
    name: str
    weight: float | None


class StateCopy:
    def __init__(self, partitions: int) -> None:
        self._mirrors = [Mirror(partitions) for _ in range(partitions)]
        self._keys: dict[str, dict[_Path, bytes]] = {}
        # Of each wide job, the workunit that lends it its attrs.
        self._first_works: dict[str, _Path] = {}

    def add(self, partition: int, records: Sequence[ConsumerRecord]) -> None:
        """Take in the next records of the topic `state`. Raises NewerFormat."""
        self._mirrors[partition].add(records)

    @property
    def pending(self) -> int:
        return sum(len(mirror.changed) for mirror in self._mirrors)

    def take_changes(self) -> Iterator[JobChange | NodeChange | PoolChange]:
        """What changed since the last call. Exhaust it before calling anything else."""
        for mirror in self._mirrors:
            changed, mirror.changed = mirror.changed, set()
            jobs: defaultdict[str, dict[_Path, bytes]] = defaultdict(dict)
            for key in changed:
                kind, *path = _decode_key(key)
                if kind == "job":
                    jobs[path[0]][tuple(path[1:])] = key
                elif kind in ("node", "pool"):
                    yield _fleet_change(kind, path[0], mirror.entries.get(key))
            yield from (self._job_change(job_id, keys, mirror.entries) for job_id, keys in jobs.items())

    def job(self, job_id: str) -> Job | None:
        """All the facts of an open job."""
        entries = self._mirrors[partition_of(job_id, len(self._mirrors))].entries
        own = {key: entries[key] for key in self._keys.get(job_id, {}).values()}
        return next((job for job, _ in read_jobs(own)), None)

    def archive_place(self, job_id: str) -> ArchivePlace:
        """What `archived_job` needs. It stays valid while the copy moves on."""
        partition = partition_of(job_id, len(self._mirrors))
        return ArchivePlace(job_id, partition, search_index(self._mirrors[partition].entries, job_id))

    def _job_change(self, job_id: str, changed: dict[_Path, bytes], entries: dict[bytes, bytes]) -> JobChange:
        keys = self._keys.setdefault(job_id, {})
        whole = len(keys) <= 1
        keys |= changed
        gone = [path for path, key in changed.items() if key not in entries]
        for path in gone:
            del keys[path]
        if gone or whole:
            self._first_works.pop(job_id, None)
        if () not in keys:
            del self._keys[job_id]
            return JobChange(job_id, None, True, {}, {})
        head = decode_job(entries[keys[()]])
        if len(keys) == 1:
            works = ((name, *item) for name, task in head.tasks.items() for item in task.works.items())
            return JobChange(job_id, head, True, dict(head.tasks), {(n, r): work for n, r, work in works})
        change = JobChange(job_id, head, whole, {}, {})
        for path, key in changed.items():
            if len(path) == 1:
                change.tasks[path[0]] = _decode_task(entries[key]) if path in keys else None
            elif path:
                change.works[path[0], path[1]] = _decode_work(entries[key]) if path in keys else None
        known = self._first_works.get(job_id)
        if first := min((p for p in ((known, *changed) if known else keys) if len(p) == 2), default=None):
            self._first_works[job_id] = name, rank = first
            head.tasks = {name: Task(works={rank: _decode_work(entries[keys[first]])})}
        return change


def _fleet_change(kind: str, name: str, value: bytes | None) -> NodeChange | PoolChange:
    if value is None:
        return NodeChange(name, None) if kind == "node" else PoolChange(name, None)
    timeline = decode_timeline(value)
    latest = timeline.runs[-1]
    if isinstance(latest.report, PoolReport):
        return PoolChange(name, latest.report.weight)
    return NodeChange(name, latest.report, latest.last, timeline.silent)
