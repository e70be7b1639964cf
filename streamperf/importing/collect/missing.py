"""The workunits that left the queue, and the runs that they left behind, until their records are found."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from streamperf.importing.collect import conclusions
from streamperf.importing.collect.scheduler import Found, Unit
from streamperf.model import events as ev

# A record is asked for ever more rarely, and not after this long.
RECORD_WAIT = 3600.0


class Running(NamedTuple):
    attempt: int
    start: float
    is_suspended: bool = False
    # When it was last suspended or resumed.
    turned: float = 0.0
    # Of the checkout that was published. 0 for one that was found in the books.
    digest: int = 0


class Gone(Struct, gc=False):
    since: float
    last_seen: float
    # Whether the books still have it open.
    is_open: bool
    # None if it was pending, and then `after` is the end of the run before that.
    run: Running | None = None
    after: float = -1.0
    # The queue still has it, and cannot tell yet how it ends.
    is_ending: bool = False
    # When the records were first and last asked for it, and answered.
    first_asked: float = 0.0
    asked: float = 0.0

    def is_due(self, now: float) -> bool:
        return (self.is_open and not self.is_ending) or now - self.asked >= (
            self.asked - self.first_asked
        ) / 2


def began_after(deliver: ev.WorkDeliver, requeue: float) -> bool:
    """Its end does not tell, since a run may end on its host after the queue has it pending again."""
    start = deliver.time - (deliver.wallclock or 0) - deliver.suspended
    return int(deliver.time) > requeue and start >= int(requeue)


class Missing:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._jobs: dict[str, dict[Unit, Gone]] = {}
        self._canceled: dict[str, dict[Unit, Gone]] = {}

    def add(self, job: str, unit: Unit, gone: Gone) -> None:
        self._jobs.setdefault(job, {})[unit] = gone

    def listed_again(self, job: str, units: Iterable[Unit]) -> dict[Unit, Running]:
        """Returns the runs among them that the books still have open."""
        runs = {}
        for unit in units if job in self._jobs else ():
            if (gone := self._jobs.get(job, {}).get(unit)) and gone.is_open:
                self._forget(job, unit)
                if gone.run:
                    runs[unit] = gone.run
        return runs

    def has(self, job: str, unit: Unit) -> bool:
        return unit in self._jobs.get(job, ())

    def delivered(self, deliver: ev.WorkDeliver) -> Iterator[ev.Event]:
        """The records have this run. Gives what that proves us wrong in."""
        job, unit = deliver.job, Unit(deliver.task, deliver.rank)
        if (canceled := self._canceled.get(job, {}).get(unit)) and began_after(deliver, canceled.after):
            yield conclusions.not_canceled(deliver)
        if (gone := self._jobs.get(job, {}).get(unit)) is None:
            return
        if (run := gone.run) is None:
            if began_after(deliver, gone.after):
                self._forget(job, unit)
        elif deliver.attempt >= run.attempt or deliver.time > run.start:
            self._forget(job, unit)
            # It may have gone on between two polls.
            if run.is_suspended and run.turned < (resumed := run.turned + deliver.suspended) < deliver.time:
                yield conclusions.turned(job, unit, deliver.attempt, max(resumed, run.turned + 1), False)

    def requeued(self, job: str, unit: Unit, time: float, now: float) -> None:
        """The records have it pending again, and the queue did not. The next poll tells who is right."""
        if not self.has(job, unit) and unit not in self._canceled.get(job, ()):
            self.add(job, unit, Gone(now, 0.0, is_open=True, after=time, is_ending=True))

    def seen_queue(self, ending: Callable[[str], Collection[Unit]]) -> None:
        for job, units in self._jobs.items():
            listed = set(ending(job))
            for unit, gone in units.items():
                gone.is_ending = unit in listed

    def ended(self, job: str, unit: Unit | None) -> None:
        """The records have the end of a workunit, or of the whole job. A run needs its own record."""
        for one, gone in list(self._jobs.get(job, {}).items()) if unit is None else self._one(job, unit):
            if gone.run is None:
                self._forget(job, one)

    def due(self, now: float) -> dict[str, Collection[Unit]]:
        return {
            job: list(units)
            for job, units in self._jobs.items()
            if any(gone.is_due(now) for gone in units.values())
        }

    def give_up(self, job: str, found: Found, is_listed: bool, now: float) -> Iterator[ev.Event]:
        """After a look-up that succeeded: end what has no record, and will not get one."""
        for unit, gone in list(self._jobs.get(job, {}).items()):
            if job in found.hidden:
                self._forget(job, unit)
                continue
            gone.first_asked, gone.asked = gone.first_asked or now, now
            # The records of a job that is still listed may go on naming elements that were canceled.
            has_none = gone.run is None and (is_listed or job not in found.unfinished)
            has_none = has_none and gone.since <= found.whole_until and not gone.is_ending
            is_overdue = not gone.is_ending and now - gone.first_asked >= self._patience
            if gone.is_open and (has_none or is_overdue):
                gone.is_open = False
                if gone.run is not None:
                    yield conclusions.vanished(
                        job, unit, gone.run.attempt, max(gone.last_seen, gone.run.start)
                    )
                else:
                    self._canceled.setdefault(job, {})[unit] = gone
                    yield conclusions.canceled(job, unit, gone.since)
            if not gone.is_open and (has_none or now - gone.first_asked > RECORD_WAIT):
                self._forget(job, unit)

    def tidy(self, now: float) -> None:
        for job, units in list(self._canceled.items()):
            if now - next(reversed(units.values())).asked > RECORD_WAIT:
                del self._canceled[job]

    def since(self) -> float | None:
        """From when on the records are not known to be whole."""
        times = (gone.last_seen for units in self._jobs.values() for gone in units.values())
        return min(filter(None, times), default=None)

    def _one(self, job: str, unit: Unit) -> list[tuple[Unit, Gone]]:
        return [(unit, self._jobs[job][unit])] if self.has(job, unit) else []

    def _forget(self, job: str, unit: Unit) -> None:
        del self._jobs[job][unit]
        if not self._jobs[job]:
            del self._jobs[job]
