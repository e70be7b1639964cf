"""One partition of the stream: events in, checkpoints out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from streamperf.core.facts import file_event, file_usual
from streamperf.core.fleet import Fleet
from streamperf.core.generations import Generations
from streamperf.core.jobs import Jobs, Waits
from streamperf.core.outputs import Checkpoint, Outputs
from streamperf.core.state import Job
from streamperf.core.steps import CounterSteps
from streamperf.core.timers import Clock
from streamperf.model.codec import Encoder
from streamperf.model.events import Event, FleetEvent, JobEvent, JobRetract
from streamperf.model.intake import Refusal
from streamperf.model.records import Rejected

__all__ = ["Checkpoint", "Lookup", "Partition"]

_job_of = attrgetter("job")


@dataclass
class Lookup:
    """Keys that a partition needs from the archive. The caller sets `found` to the latest value of each it has."""

    keys: list[str]
    found: Mapping[str, bytes] = field(default_factory=dict)


class Partition:
    """Events are only filed as they come. What follows from them is derived once per checkpoint."""

    def __init__(
        self, waits: Waits, clock: Clock, encode: Encoder, entries: Mapping[bytes, bytes], tables: bool = True
    ) -> None:
        """Start from `entries`: the changes of all earlier checkpoints, applied in order.

        Without `tables`, it makes only what the sink needs.
        """
        self.clock = clock
        self._remember = waits.remember
        self._steps = CounterSteps()
        self._outputs = Outputs(encode, tables)
        self._jobs = Jobs(waits, clock, self._steps, self._outputs)
        self._generations = Generations(waits.remember, self._jobs, self._steps, self._outputs)
        self._fleet = Fleet(waits.remember, clock, self._steps, self._outputs)
        self._jobs.restore(entries)
        self._fleet.restore(entries)

    def open_jobs(self) -> int:
        return len(self._jobs.store)

    def held_jobs(self) -> Iterator[Job]:
        return iter(self._jobs.store)

    def ingest(
        self,
        events: Sequence[Event],
        report: Callable[[Refusal, int], Rejected],
        unknown: list[str] | None = None,
    ) -> Iterator[Lookup]:
        """Revive what the events name, file them, and reject the refused. Answer each lookup, to the last.

        `report` is given each refusal, and the position of the event that brought it about. A caller that has
        asked for the events' `unknown_jobs` may pass them.
        """
        yield from self._revive(self.unknown_jobs(events) if unknown is None else unknown)
        store, news = self._jobs.store, self._jobs.news
        # Those that may need more of the archive. Once one of a job's events is here, so are all that follow.
        reused: dict[int, JobEvent] = {}
        of_fleet: dict[int, FleetEvent] = {}
        decoded = store.decoded
        for position in file_usual(events, decoded, news):
            event = events[position]
            if not isinstance(event, JobEvent):
                of_fleet[position] = event
                continue
            job = decoded.get(event.job)
            if job is None:
                job = store.get(event.job, event.time + self._remember)
            if job.earlier:
                reused[position] = event
                continue
            if event.time > job.horizon or type(event) is JobRetract:
                refusal = self._generations.file(job, event)
            else:
                refusal = file_event(job, event, news)
            if refusal is not None:
                self.reject(report(refusal, position))

        yield from self._revive(self._generations.missing(reused.values()))
        for position, job_event in reused.items():
            if refusal := self._generations.file(store.get(job_event.job), job_event):
                self.reject(report(refusal, position))

        while missing := self._fleet.missing(of_fleet.values()):
            yield (lookup := Lookup(list(missing)))
            for key, place in missing.items():
                self._fleet.revive(*place, lookup.found.get(key))
        for position, fleet_event in of_fleet.items():
            if refusal := self._fleet.apply(fleet_event):
                self.reject(report(refusal, position))

    def _revive(self, keys: list[str]) -> Iterator[Lookup]:
        if keys:
            yield (lookup := Lookup(keys))
            for archived in lookup.found.values():
                self._jobs.revive(archived)

    def unknown_jobs(self, events: Sequence[Event]) -> list[str]:
        """The jobs that these events name and that are not held."""
        try:
            named = set(map(_job_of, events))
        except AttributeError:
            named = {event.job for event in events if isinstance(event, JobEvent)}
        return self._jobs.store.lacking(named)

    def reject(self, rejected: Rejected) -> None:
        self._outputs.journal.rejected.append(rejected)
        self._outputs.messages["rejected"].append((None, self._outputs.encode(rejected)))

    def end_input(self, arrival: float) -> None:
        """Wait for no more stragglers. Take checkpoints while `clock.ending`, and apply nothing meanwhile."""
        self.clock.ending, self.clock.arrival = True, max(self.clock.arrival, arrival)
        self._jobs.expedite()
        self._fleet.expedite()

    def is_due(self) -> bool:
        """Whether a checkpoint would have anything to do."""
        return (
            self.clock.ending or bool(self._outputs.messages) or self._jobs.is_due() or self._fleet.is_due()
        )

    def checkpoint(self) -> Checkpoint:
        """Derive the news and fire the timers. If the result cannot be stored, throw this partition away."""
        self._jobs.checkpoint()
        self._fleet.checkpoint()
        if self.clock.ending and not self._jobs.is_due():
            self.clock.ending = False
        self._outputs.journal.deltas = self._steps.drain()
        return self._outputs.take()
