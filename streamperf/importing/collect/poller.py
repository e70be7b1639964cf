"""One poll: ask the scheduler, and give the events for what changed. No Kafka."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from streamperf.importing.collect.books import Books
from streamperf.importing.collect.jobs import OpenJobs
from streamperf.importing.collect.scheduler import Node, Scheduler, SchedulerError
from streamperf.model.collectors import node_name
from streamperf.model.events import Event, NodeStatus, PoolWeight

WEIGHTS_SECONDS = 60.0
# The most of a scheduler's records that is asked for at once.
PIECE_SECONDS = 6 * 3600.0
_REMOVED = Node("removed", 0)

Batches = Iterator[Sequence[Event]]


class Poller:
    """It takes all that it yields for published. If that fails, start again with a new one."""

    def __init__(self, scheduler: Scheduler[Any], through: float, seen: float = 0.0) -> None:
        self.scheduler = scheduler
        # What failed in the last poll.
        self.errors: list[str] = []
        self.now = 0.0
        self._through = through
        self._seen = seen
        self._jobs = OpenJobs(scheduler.patience)
        self._nodes: dict[str, Node] = {}
        self._weights: dict[str, float] = {}
        self._weighed = 0.0

    @property
    def through(self) -> float:
        """The runs that ended before this have been published."""
        return min(self._through, self._jobs.missing.since() or self._through)

    @property
    def is_behind(self) -> bool:
        return self._through < self.now

    def adopt(self, books: Books) -> None:
        self._jobs.adopt(books.jobs)
        theirs = {host: node for host, node in books.nodes.items() if node.state != "removed"}
        # What the books have otherwise, or alone, is published at the next poll.
        self._nodes = dict.fromkeys(theirs, _REMOVED) | {
            host: node if theirs.get(host) == node._replace(gpus=0) else _REMOVED
            for host, node in self._nodes.items()
        }

    def poll(self) -> Batches:
        """A part that fails holds up no other, and nothing is concluded from its silence."""
        self.errors = []
        self.now = self.scheduler.now()
        for part in (self._poll_nodes, self._poll_weights, self._poll_queue, self._poll_records):
            yield from self._trying(part)
        if not self.errors and not self.is_behind:
            yield from self._trying(self._reconcile)

    def backfill(self) -> Batches:
        """The next piece of the records."""
        self.errors = []
        self.now = self.scheduler.now()
        yield from self._trying(self._poll_records)

    def _trying(self, part: Callable[[], Batches]) -> Batches:
        try:
            yield from filter(None, part())
        except SchedulerError as error:
            self.errors.append(str(error))

    def _poll_nodes(self) -> Batches:
        nodes = dict(self.scheduler.nodes())
        if self._nodes and not nodes:
            raise SchedulerError("the scheduler lists no node at all")
        changed = dict.fromkeys(self._nodes.keys() - nodes.keys(), _REMOVED)
        changed |= {host: node for host, node in nodes.items() if self._nodes.get(host) != node}
        self._nodes = nodes
        yield [
            NodeStatus(
                time=self.now,
                node=node_name(self.scheduler.source, host),
                state=node.state,
                cores=node.cores,
                reachable=node.reachable,
                resources={"gpu": float(node.gpus)} if node.gpus else None,
            )
            for host, node in changed.items()
        ]

    def _poll_weights(self) -> Batches:
        if self.now - self._weighed < WEIGHTS_SECONDS:
            return
        weights = dict(self.scheduler.weights())
        changed = dict.fromkeys(self._weights.keys() - weights.keys(), 0.0)
        changed |= {pool: weight for pool, weight in weights.items() if self._weights.get(pool) != weight}
        self._weights, self._weighed = weights, self.now
        yield [PoolWeight(time=self.now, pool=pool, weight=weight) for pool, weight in changed.items()]

    def _poll_queue(self) -> Batches:
        queue, jobs = self.scheduler.queue(), self._jobs
        for name, rows in queue.items():
            digest = hash(frozenset(rows))
            if (job := jobs.listed.get(name)) is None or job.rows != digest:
                yield jobs.update(name, digest, self.scheduler.describe(name, rows), self.now, self._seen)
        for name in jobs.listed.keys() - queue.keys():
            jobs.drop(name, self.now, self._seen)
        jobs.seen_queue()
        self._seen = self.now

    def _poll_records(self) -> Batches:
        end = min(self.now, self._through + PIECE_SECONDS)
        yield from self._observed(self.scheduler.records(min(self._through, end), end))
        self._through = end

    def _reconcile(self) -> Batches:
        missing, listed = self._jobs.missing, self._jobs.listed
        if due := missing.due(self.now):
            found = self.scheduler.look_up(due)
            yield from self._observed([sorted(found.events, key=attrgetter("time"))])
            for name in due:
                yield list(missing.give_up(name, found, name in listed, self.now))
        missing.tidy(self.now)

    def _observed(self, batches: Iterable[Sequence[Event]]) -> Batches:
        for events in batches:
            yield [*events, *self._jobs.observe(events, self.now)]
