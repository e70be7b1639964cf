"""A simulated cluster with a fair-share scheduler. Pure: the same arguments give the same events."""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from streamperf.local.workload import POOL_WEIGHTS, WORKFLOWS, Stage, Workflow, measure, requests
from streamperf.model import events
from streamperf.model.events import Event, NodeState, Status

NODES = tuple(f"sim-node{number:02}" for number in range(1, 37))
CORES_PER_NODE = 16
GPUS = dict.fromkeys(NODES[-2:], 4)
DYING_NODE, SLOW_NODE, SERVICED_NODE = NODES[2], NODES[10], NODES[20]

MEAN_SECONDS_BETWEEN_JOBS = 3.5
LOAD_CYCLE_SECONDS = 1500
MAX_ATTEMPTS = 2
FAILURES = ((137, "out of memory"), (1, "input could not be read"))


def simulate(start: float, end: float, *, seed: int = 0, node_dies: float | None = None) -> Iterator[Event]:
    """The cluster's events from `start` to `end`, in order of time. Work that is open at `end` stays open.

    One node dies at the time `node_dies`, which is by default four fifths of the way through.
    """
    cluster = _Cluster(start, Random(seed))
    cluster.after((end - start) * 0.8 if node_dies is None else node_dies - start, cluster.lose_node)
    cluster.after((end - start) * 0.3, cluster.service_node, (end - start) * 0.1)
    return cluster.run_until(end)


@dataclass
class _Job:
    id: str
    workflow: Workflow
    stages: deque[Stage]
    failure_chance: float
    open_workunits: int = 0
    failed: bool = False
    events: int = 0


@dataclass(eq=False)
class _Workunit:
    job: _Job
    stage: Stage
    rank: int
    attempt: int = 0


@dataclass
class _Node:
    name: str
    accepts_work: bool = True
    running: list[_Workunit] = field(default_factory=list)
    free: int = CORES_PER_NODE

    def fits(self, stage: Stage) -> bool:
        """Nodes with GPUs take only work that needs one."""
        if not self.accepts_work or self.free < stage.cores or bool(stage.gpus) != (self.name in GPUS):
            return False
        return not stage.gpus or stage.gpus + sum(work.stage.gpus for work in self.running) <= GPUS[self.name]


def _resources(gpus: int) -> dict[str, float] | None:
    return {"gpu": gpus} if gpus else None


class _Cluster:
    def __init__(self, start: float, random: Random) -> None:
        self._start = self._now = start
        self._random = random
        self._agenda: list[tuple[float, int, partial[None]]] = []
        self._order = itertools.count()
        self._job_numbers = itertools.count(1001)
        self._nodes = {name: _Node(name) for name in NODES}
        # By pool. Work that needs GPUs waits apart, so that it holds up no other.
        self._lanes: list[dict[str, deque[_Workunit]]] = [
            {p: deque() for p in POOL_WEIGHTS} for _ in range(2)
        ]
        self._held_cores: Counter[str] = Counter()
        self._news: list[Event] = [
            events.PoolWeight(time=start, pool=pool, weight=weight) for pool, weight in POOL_WEIGHTS.items()
        ]
        for name in NODES:
            self._set_state(name, "online")
        self.after(0, self._submit)

    def after(self, seconds: float, action: Callable[..., None], *arguments: Any) -> None:
        entry = (round(self._now + round(seconds, 3), 3), next(self._order), partial(action, *arguments))
        heapq.heappush(self._agenda, entry)

    def run_until(self, end: float) -> Iterator[Event]:
        while self._agenda[0][0] <= end:
            due, _, action = heapq.heappop(self._agenda)
            self._now = max(self._now, due)
            action()
            for queues in self._lanes:
                self._dispatch(queues)
            yield from self._news
            self._news.clear()

    # Nodes

    def lose_node(self) -> None:
        self._set_state(DYING_NODE, "online", reachable=False)
        node = self._nodes[DYING_NODE]
        for work in list(node.running):
            self._release(work, node)
            self._requeue(work)

    def service_node(self, seconds: float) -> None:
        node = self._nodes[SERVICED_NODE]
        if node.running:
            if node.accepts_work:
                self._set_state(node.name, "draining")
            self.after(5, self.service_node, seconds)
        else:
            self._set_state(node.name, "offline")
            self.after(seconds, self._set_state, node.name, "online")

    def _set_state(self, name: str, state: NodeState, reachable: bool = True) -> None:
        self._nodes[name].accepts_work = reachable and state == "online"
        size: dict[str, Any] = {"cores": CORES_PER_NODE, "resources": _resources(GPUS.get(name, 0))}
        self._news.append(
            events.NodeStatus(time=self._now, node=name, state=state, reachable=reachable, **size)
        )

    # Jobs

    def _submit(self) -> None:
        random = self._random
        workflow = random.choice(WORKFLOWS)
        number = next(self._job_numbers)
        job = _Job(str(number), workflow, deque(workflow.stages), 0.4 if random.random() < 0.06 else 0.02)
        attrs = {
            "name": workflow.name,
            "job_number": number,
            "owner": random.choice(workflow.owners),
            "group": workflow.pool,
            "account": workflow.pool,
            "project": workflow.name,
            "queue": workflow.queue,
            "pool": workflow.pool,
            "site": "simulated",
        }
        held = random.random() < 0.1
        attrs["reason"] = "JobHeldUser" if held else "Resources"
        self._tell(events.JobSubmit, job, tasks=tuple(s.name for s in job.stages), held=held, attrs=attrs)
        if held:
            self.after(random.uniform(5, 40), self._end_hold, job)
        else:
            self._next_stage(job)
        load = 1 + 0.45 * math.sin((self._now - self._start) / LOAD_CYCLE_SECONDS * math.tau)
        self.after(random.expovariate(load / MEAN_SECONDS_BETWEEN_JOBS), self._submit)

    def _end_hold(self, job: _Job) -> None:
        if self._random.random() < 0.25:
            self._end_job(job, "canceled")
        else:
            self._tell(events.JobRelease, job)
            self._next_stage(job)

    def _next_stage(self, job: _Job) -> None:
        if job.failed or not job.stages:
            self._end_job(job, "failed" if job.failed else "finished")
            return
        stage = job.stages.popleft()
        job.open_workunits = self._random.randint(*stage.workunits)
        self._tell(events.TaskReady, job, task=stage.name, totalwork=job.open_workunits)
        for rank in range(job.open_workunits):
            self._tell(events.WorkQueued, job, task=stage.name, rank=rank)
            self._queue(job, stage).append(_Workunit(job, stage, rank))

    def _end_job(self, job: _Job, status: Status) -> None:
        self._tell(events.JobEnd, job, status=status, events=job.events + 1)

    # Workunits

    def _queue(self, job: _Job, stage: Stage) -> deque[_Workunit]:
        return self._lanes[bool(stage.gpus)][job.workflow.pool]

    def _dispatch(self, queues: dict[str, deque[_Workunit]]) -> None:
        """Serve the pool that is furthest below its share, until its next workunit fits nowhere."""
        while waiting := [pool for pool, queue in queues.items() if queue]:
            queue = queues[min(waiting, key=lambda pool: self._held_cores[pool] / POOL_WEIGHTS[pool])]
            node = next((node for node in self._nodes.values() if node.fits(queue[0].stage)), None)
            if node is None:
                return
            self._check_out(queue.popleft(), node)

    def _check_out(self, work: _Workunit, node: _Node) -> None:
        work.attempt += 1
        node.running.append(work)
        node.free -= work.stage.cores
        self._held_cores[work.job.workflow.pool] += work.stage.cores
        held = {"cores": work.stage.cores, "resources": _resources(work.stage.gpus)}
        self._tell_of(events.WorkCheckout, work, client_id=node.name, attrs=requests(work.stage), **held)
        measured = measure(work.stage, 2.0 if node.name == SLOW_NODE else 1.0, self._random)
        self.after(measured["wallclock"], self._deliver, work, node, measured)

    def _deliver(self, work: _Workunit, node: _Node, measured: dict[str, Any]) -> None:
        if work not in node.running:  # the node died under it
            return
        self._release(work, node)
        job = work.job
        failed = self._random.random() < job.failure_chance
        exit_status, reason = self._random.choice(FAILURES) if failed else (0, "")
        self._tell_of(events.WorkDeliver, work, exit_status=exit_status, reason=reason, **measured)
        if failed and work.attempt < MAX_ATTEMPTS:
            self._requeue(work)
            return
        job.failed |= failed
        job.open_workunits -= 1
        if not job.open_workunits:
            self._tell(events.TaskEnd, job, task=work.stage.name)
            self._next_stage(job)

    def _release(self, work: _Workunit, node: _Node) -> None:
        node.running.remove(work)
        node.free += work.stage.cores
        self._held_cores[work.job.workflow.pool] -= work.stage.cores

    def _requeue(self, work: _Workunit) -> None:
        self._tell_of(events.WorkRequeue, work)
        self._queue(work.job, work.stage).appendleft(work)

    def _tell_of(self, kind: Callable[..., Event], work: _Workunit, **fields: Any) -> None:
        self._tell(kind, work.job, task=work.stage.name, rank=work.rank, attempt=work.attempt, **fields)

    def _tell(self, kind: Callable[..., Event], job: _Job, **fields: Any) -> None:
        job.events += 1
        self._news.append(kind(time=self._now, job=job.id, **fields))
