"""Counters as additive steps in event time. A corrected fact takes its old steps back and adds new ones."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, repeat
from math import floor
from operator import mul

from streamperf.core.attempts import every_attempt
from streamperf.core.state import UNBORN, Backlog, Hold, Job, Life, Retry, Work
from streamperf.model.counters import ALLOCATION, MICRO, QUEUE_SERIES, DeltaRow

_MINUTE = 60 * MICRO

# What a step does to one series: by how much it changes it, and how many entries it counts.
Effect = tuple[str, int, int]
# The group, the queue, the old state, the new state, and whether added (1) or taken back (-1).
_Move = tuple[str, str | None, str | None, str | None, int]
# The pool, the queue, the cores, the GPUs, whether taken (1) or let go (-1), and the change in the pool's uses.
_Grip = tuple[str | None, str | None, int, int, int, int]
# The pool, the queue, the cores, the GPUs and the status.
_Run = tuple[str | None, str | None, int, int, str | None]
# The times of three stages: queued, running and ended.
_Stages = tuple[list[float], list[float], list[float]]
# A minute, how many steps fall in it, and the time that they leave of it: whole seconds, and microseconds over.
_Cell = tuple[int, int, int, int]
# Larger steps are always summed, so that those which cancel do so before their area can overflow.
_LARGE_STEP = 10**9


class CounterSteps:
    """Steps of one kind are only listed by their times, and summed together once per checkpoint."""

    def __init__(self) -> None:
        self._moves: defaultdict[_Move, list[float]] = defaultdict(list)
        self._holds: defaultdict[_Grip, list[float]] = defaultdict(list)
        self._steps: defaultdict[Effect, list[float]] = defaultdict(list)
        # When workunits of one attempt were queued, took what the key says, and let go of it to end with its status.
        self.runs: defaultdict[_Run, _Stages] = defaultdict(lambda: ([], [], []))
        self._lives: defaultdict[tuple[str, str | None], _Stages] = defaultdict(lambda: ([], [], []))

    def count_job(self, job: Job, sign: int) -> None:
        """Add (1) or take back (-1) all that was last derived for a job."""
        self._walk("jobs", None, job.life, 0, sign)
        for task in job.tasks.values():
            self._walk("tasks", None, task.life, 0, sign)
            self._count_backlog(task.unnamed, sign)
            for work in task.works.values():
                self._count_work(work.life, work.queue, work.retries, sign)
                for attempt in every_attempt(work):
                    self._count_hold(attempt.hold, sign)

    def change_life(self, group: str, old: Life, new: Life, queue: str | None = None) -> None:
        """Move one job, task or workunit from its old way through the states to its new one."""
        queued, start = old.queued, old.start
        if old.end is None and old.configured is None and new.configured is None:
            # The usual case: it has only gone further, so there is nothing to take back.
            if start is None and queued is None:
                return self._walk(group, queue, new, 0, 1)
            if queued == new.queued and (start is None or start == new.start):
                return self._walk(group, queue, new, 2 if start is None else 3, 1)
        self._walk(group, queue, old, 0, -1)
        return self._walk(group, queue, new, 0, 1)

    def add_life(self, group: str, life: Life) -> None:
        """Count a new job or task that was queued, started and has ended, and was never configuring."""
        queued, start, end = life.queued or 0.0, life.start or 0.0, life.end or 0.0
        waits, starts, ends = self._lives[group, life.status]
        start = start if start > queued else queued
        waits.append(queued)
        starts.append(start)
        ends.append(end if end > start else start)

    def change_work(self, work: Work, life: Life, queue: str | None, retries: tuple[Retry, ...]) -> None:
        """Move a workunit from what it has to what is given."""
        if (queue == work.queue or work.life is UNBORN) and not (retries or work.retries):
            self.change_life("work", work.life, life, queue)
        else:
            self._count_work(work.life, work.queue, work.retries, -1)
            self._count_work(life, queue, retries, 1)

    def change_hold(self, old: Hold | None, new: Hold | None) -> None:
        """Move the cores and GPUs of one attempt."""
        if (
            old is not None
            and new is not None
            and new.end is not None
            and not new.pauses
            and old == Hold(new.start, None, new.cores, new.pool, new.queue, new.gpus)
        ):
            self._holds[new.pool, new.queue, new.cores, new.gpus, -1, 0].append(new.end)
        else:
            self._count_hold(old, -1)
            self._count_hold(new, 1)

    def change_backlog(self, old: Backlog | None, new: Backlog | None) -> None:
        self._count_backlog(old, -1)
        self._count_backlog(new, 1)

    def step(self, series: str, time: float, amount: int, entries: int = 0) -> None:
        self._steps[series, amount, entries].append(time)

    def drain(self) -> list[DeltaRow]:
        """The deltas since the last call. A series may have several for one minute."""
        sources: defaultdict[str, list[tuple[list[_Cell], int, int]]] = defaultdict(list)
        for effects, times in self._kinds():
            if times:
                cells = _by_minute(times)
                for series, amount, entries in effects:
                    if amount or entries:
                        sources[series].append((cells, amount, entries))
        for steps in (self._moves, self._holds, self._steps, self._lives, self.runs):
            steps.clear()
        deltas: list[DeltaRow] = []
        for series, parts in sources.items():
            deltas += _listed(series, parts) if _are_sparse(parts) else _summed(series, parts)
        return deltas

    def _kinds(self) -> Iterator[tuple[list[Effect], list[float]]]:
        for (group, queue, left, entered, sign), times in self._moves.items():
            yield _move(group, queue, left, entered, sign), times
        for grip, times in self._holds.items():
            yield _grip(*grip), times
        for (pool, queue, cores, gpus, status), (waits, starts, ends) in self.runs.items():
            yield _move("work", queue, None, "queued", 1), waits
            yield _move("work", queue, "queued", "running", 1) + _grip(pool, queue, cores, gpus, 1, 1), starts
            yield _move("work", queue, "running", status, 1) + _grip(pool, queue, cores, gpus, -1, 0), ends
        for (group, status), (waits, starts, ends) in self._lives.items():
            yield _move(group, None, None, "queued", 1), waits
            yield _move(group, None, "queued", "running", 1), starts
            yield _move(group, None, "running", status, 1), ends
        for effect, times in self._steps.items():
            yield [effect], times

    def _count_hold(self, hold: Hold | None, sign: int) -> None:
        if hold is None:
            return
        held = hold.pool, hold.queue, hold.cores, hold.gpus
        self._holds[*held, sign, sign].append(hold.start)
        if hold.end is not None:
            self._holds[*held, -sign, 0].append(hold.end)
        for since, until in hold.pauses:
            self._holds[*held, -sign, 0].append(since)
            if until is not None:
                self._holds[*held, sign, 0].append(until)

    def _count_backlog(self, backlog: Backlog | None, sign: int) -> None:
        if backlog is not None:
            self._stay("queued", backlog.queue, backlog.start, backlog.end, sign * backlog.count)

    def _count_work(self, life: Life, queue: str | None, retries: tuple[Retry, ...], sign: int) -> None:
        if not retries:
            return self._walk("work", queue, life, 0, sign)
        stages: list[tuple[float | None, str | None, str | None]]
        stages = [(life.queued, "queued", queue), (life.start, "running", queue)]
        for retry in retries:
            stages += [(retry.queued, "queued", retry.queue), (retry.start, "running", retry.queue)]
        stages = [stage for stage in (*stages, (life.end, life.status, None)) if stage[0] is not None]
        times = list(accumulate((time or 0.0 for time, _, _ in stages), max))
        for (_, state, place), since, until in zip(stages, times, [*times[1:], None], strict=True):
            self._stay(state, place, since, until, sign)
        return None

    def _stay(
        self, state: str | None, queue: str | None, since: float, until: float | None, count: int
    ) -> None:
        for series, _, _ in _in_state("work", queue, state, 0, 0):
            self.step(series, since, count, count)
            if until is not None:
                self.step(series, until, -count)

    def _walk(self, group: str, queue: str | None, life: Life, first: int, sign: int) -> None:
        """List the moves of a life from its stage `first` on.

        With skewed clocks, a state that would begin before the previous one begins with it.
        """
        configured, queued, start, end = life.configured, life.queued, life.start, life.end
        left: str | None = None
        latest = 0.0
        if configured is not None:
            self._moves[group, queue, left, "configuring", sign].append(configured)
            left, latest = "configuring", configured
        if queued is not None:
            latest = queued if queued > latest else latest
            if first <= 1:
                self._moves[group, queue, left, "queued", sign].append(latest)
            left = "queued"
        if start is not None:
            latest = start if start > latest else latest
            if first <= 2:
                self._moves[group, queue, left, "running", sign].append(latest)
            left = "running"
        if end is not None:
            self._moves[group, queue, left, life.status, sign].append(end if end > latest else latest)


def _in_state(group: str, queue: str | None, state: str | None, amount: int, entries: int) -> list[Effect]:
    if state is None:
        return []
    own = [(QUEUE_SERIES[state] + queue, amount, entries)] if queue and state in QUEUE_SERIES else []
    return [(f"{group}.{state}", amount, entries), *own]


def _move(group: str, queue: str | None, left: str | None, entered: str | None, sign: int) -> list[Effect]:
    return _in_state(group, queue, left, -sign, 0) + _in_state(group, queue, entered, sign, sign)


def _grip(pool: str | None, queue: str | None, cores: int, gpus: int, sign: int, uses: int) -> list[Effect]:
    effects = [("cores.busy", sign * cores, 0), ("gpus.busy", sign * gpus, 0)]
    if pool:
        effects.append((ALLOCATION + pool, sign * cores, uses))
    if queue:
        effects += [
            (QUEUE_SERIES["cores"] + queue, sign * cores, 0),
            (QUEUE_SERIES["gpus"] + queue, sign * gpus, 0),
        ]
    return effects


def _by_minute(times: list[float]) -> list[_Cell]:
    times.sort()
    micros = list(map(floor, map(mul, times, repeat(1e6))))
    cells = []
    start, total = 0, len(micros)
    while start < total:
        first, stop = micros[start], start + 1
        end = first - first % _MINUTE + _MINUTE
        if stop < total and micros[stop] < end:
            stop = bisect_left(micros, end, stop)
            left = end * (stop - start) - sum(micros[start:stop])
        else:
            left = end - first
        cells.append((end // MICRO - 60, stop - start, left // MICRO, left % MICRO))
        start = stop
    return cells


def _are_sparse(parts: list[tuple[list[_Cell], int, int]]) -> bool:
    """Whether few of one series' steps share a minute, as in a backfill. Summing them would then not pay."""
    span = max([cells[-1][0] for cells, _, _ in parts]) - min([cells[0][0] for cells, _, _ in parts])
    count = sum([len(cells) for cells, _, _ in parts])
    return 100 < count < span // 120 and all(abs(amount) < _LARGE_STEP for _, amount, _ in parts)


def _listed(series: str, parts: list[tuple[list[_Cell], int, int]]) -> list[DeltaRow]:
    return [
        (minute, series, amount * count, amount * seconds, amount * micros, entries * count)
        for cells, amount, entries in parts
        for minute, count, seconds, micros in cells
    ]


def _summed(series: str, parts: list[tuple[list[_Cell], int, int]]) -> list[DeltaRow]:
    sums: dict[int, tuple[int, int, int]] = {}
    for cells, amount, entries in parts:
        for minute, count, seconds, micros in cells:
            net, area, entered = sums.get(minute, (0, 0, 0))
            sums[minute] = (
                net + amount * count,
                area + amount * (seconds * MICRO + micros),
                entered + entries * count,
            )
    return [
        (minute, series, net, area // MICRO, area % MICRO, entered)
        for minute, (net, area, entered) in sums.items()
        if net or area or entered
    ]
