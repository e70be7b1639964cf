"""What lists need of a job that is not sealed, kept small and updated part by part."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from streamperf.core.join import is_suspended, work_state
from streamperf.core.perf import job_attrs
from streamperf.core.state import UNBORN, Job, Task, Work
from streamperf.model.collectors import node_name
from streamperf.model.counters import GPU_PARTS
from streamperf.query.summaries import Activity, JobRow, checkout_attrs, row_of_job

WorkKey = tuple[str, int]


class Running(Struct, gc=False):
    """An attempt that has not ended. `req_time` is its own, and `paused` the length of its past suspensions."""

    source: str
    hosts: tuple[str, ...]
    cores: int
    gpu_parts: int
    since: float
    paused: float
    suspended: bool
    req_time: float | None

    def names(self) -> Iterator[str]:
        """What its nodes may be called: a collector puts the source in front."""
        yield from self.hosts
        if self.source:
            yield from (node_name(self.source, host) for host in self.hosts)


class OpenJob(Struct, gc=False):
    """It may have ended. One that was retracted, or is in no state yet, has no `row`."""

    id: str = ""
    generation: int = 0
    row: JobRow | None = None
    pool: str = ""
    req_time: float | None = None
    raw_id: str = ""
    activity: Activity = msgspec.field(default_factory=Activity)
    # By task, the workunits of its `totalwork` that no event has named. They count as queued.
    unnamed: dict[str, int] = {}
    unnamed_total: int = 0
    # By workunit: the field of `activity` that counts it, its attempts that have not ended, and its raw id.
    states: dict[WorkKey, str] = {}
    attempts: dict[WorkKey, list[Running]] = {}
    raw_ids: dict[WorkKey, str] = {}

    def running(self) -> Iterator[Running]:
        return (attempt for attempts in self.attempts.values() for attempt in attempts)

    def has_raw_id(self, raw_id: str) -> bool:
        return raw_id == self.raw_id or raw_id in self.raw_ids.values()

    def is_waiting(self) -> bool:
        return self.row is not None and (self.activity.queued > 0 or self.row.start is None)

    def set_head(self, head: Job) -> None:
        attrs = job_attrs(head)
        self.id, self.generation = head.id, head.generation
        self.pool, self.raw_id = str(attrs.get("pool", "")), str(attrs.get("raw_id", ""))
        self.req_time = (head.submit.attrs or {}).get("req_time") if head.submit else None
        self.row = None if head.life == UNBORN else row_of_job(head, attrs, len(self.unnamed))

    def set_task(self, name: str, task: Task | None) -> None:
        change = -self.unnamed.pop(name, 0)
        if task is not None:
            self.unnamed[name] = task.unnamed.count if task.unnamed and task.unnamed.end is None else 0
            change += self.unnamed[name]
        self.unnamed_total += change
        self.activity.queued += change

    def add_work(self, key: WorkKey, work: Work, source: str) -> list[Running]:
        if (state := work_state(work)[0]) is None:
            return []
        self.states[key] = state if state in ("queued", "running") else "ended"
        if attempts := list(_running(work, source)):
            self.attempts[key] = attempts
        if raw_id := str(checkout_attrs(work).get("raw_id", "")):
            self.raw_ids[key] = raw_id
        return self._count(self.states[key], attempts, 1)

    def remove_work(self, key: WorkKey) -> list[Running]:
        self.raw_ids.pop(key, None)
        return self._count(self.states.pop(key), self.attempts.pop(key, []), -1)

    def _count(self, state: str, attempts: list[Running], sign: int) -> list[Running]:
        """Returns the attempts that hold something."""
        activity, holding = self.activity, [attempt for attempt in attempts if not attempt.suspended]
        setattr(activity, state, getattr(activity, state) + sign)
        activity.suspended += sign * (state == "running" and bool(attempts) and not holding)
        for attempt in holding:
            activity.cores += sign * attempt.cores
            if attempt.gpu_parts:
                activity.gpus = (round(activity.gpus * GPU_PARTS) + sign * attempt.gpu_parts) / GPU_PARTS
        return holding


def _running(work: Work, source: str) -> Iterator[Running]:
    for attempt in work.attempts:
        if attempt.end is None and (taken := attempt.checkout) is not None and (hold := attempt.hold):
            own = taken.attrs or {}
            yield Running(
                source=str(own.get("source", source)),
                hosts=tuple(dict.fromkeys(taken.nodes)) or (taken.client_id,),
                cores=hold.cores,
                gpu_parts=hold.gpus,
                since=taken.time,
                paused=sum(end - start for start, end in hold.pauses if end is not None),
                suspended=is_suspended(attempt),
                req_time=own.get("req_time"),
            )
