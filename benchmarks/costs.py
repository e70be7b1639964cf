"""Whether the core's cost follows the size of the job, for the inputs that once made it grow faster."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import click

from benchmarks.workload import START
from streamperf.local.in_process import InProcessCluster
from streamperf.model import events as ev
from streamperf.model.limits import MAX_REPEATED
from streamperf.settings import Settings

# Each batch is followed by a checkpoint. Only those after the first are timed.
Batches = Iterator[list[Any]]


def _ran(rank: int) -> list[ev.Event]:
    return [
        ev.WorkCheckout(time=START + 1, job="j", rank=rank, client_id="n"),
        ev.WorkDeliver(time=START + 9, job="j", rank=rank),
    ]


def varying_submits(size: int) -> Batches:
    """An array whose every row has a submit of another priority."""
    yield []
    for start in range(0, size, 1000):
        yield [
            event
            for rank in range(start, start + 1000)
            for event in (ev.JobSubmit(time=START, job="j", attrs={"priority": size - rank}), *_ran(rank))
        ]


def ended_task(size: int) -> Batches:
    """One workunit at a time for a task that stands ended, in an open job."""
    yield [ev.TaskReady(time=START, job="j", task="open"), *(e for rank in range(size) for e in _ran(rank))]
    yield from (_ran(rank) for rank in range(size, size + 500))


def many_attempts(size: int) -> Batches:
    """A backfill of one workunit that ran again and again."""
    yield []
    yield [
        event
        for at in range(min(size, MAX_REPEATED))
        for event in (
            ev.WorkCheckout(time=START + at, job="j", attempt=at, client_id="n"),
            ev.WorkDeliver(time=START + at, job="j", attempt=at),
        )
    ]


def flapping_node(size: int) -> Batches:
    """One report at a time from a node that has changed its state with each."""
    states: tuple[ev.NodeState, ...] = ("online", "offline")
    reports = [
        ev.NodeStatus(time=START + at, node="n", state=states[at % 2], cores=8) for at in range(size + 500)
    ]
    yield reports[:size]
    yield from ([report] for report in reports[size:])


def microseconds_an_event(batches: Batches) -> float:
    spent, events = 0.0, 0
    with closing(InProcessCluster(Settings(partitions=1), time.time())) as cluster:
        for number, batch in enumerate(batches):
            started = time.process_time()
            cluster.apply(batch)
            for _ in cluster.checkpoints():
                pass
            if number:
                spent, events = spent + time.process_time() - started, events + len(batch)
    return spent / events * 1e6


@click.command()
@click.option("--size", "sizes", multiple=True, default=(1000, 20_000), show_default=True)
def main(sizes: tuple[int, ...]) -> None:
    cases: tuple[Callable[[int], Batches], ...] = (varying_submits, ended_task, many_attempts, flapping_node)
    for case in cases:
        costs = ", ".join(f"{microseconds_an_event(case(size)):.0f} us at {size:,}" for size in sizes)
        print(f"{case.__name__}: an event takes {costs}")


if __name__ == "__main__":
    main()
