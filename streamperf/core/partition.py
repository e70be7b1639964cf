"""One partition of the stream: events in, checkpoints out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamperf.core.facts import file_event
from streamperf.core.fleet import Fleet
from streamperf.core.jobs import Jobs, Waits
from streamperf.core.jobstore import Changes
from streamperf.core.outputs import Message, Outputs
from streamperf.core.steps import CounterSteps
from streamperf.core.timers import Clock
from streamperf.model.codec import Encoder
from streamperf.model.events import Event, JobEvent
from streamperf.model.intake import Refusal
from streamperf.model.journal import JournalEntry
from streamperf.model.records import Rejected


class Checkpoint(NamedTuple):
    """All that follows from the events since the last checkpoint. It must be stored whole or not at all."""

    # Records for the derived topics, by the topic's name.
    messages: Mapping[str, list[Message]]
    journal: JournalEntry
    changes: Changes
    # The jobs that were sealed and let go, by key. Each replaces what the archive had under its key.
    archive: dict[str, bytes]


@dataclass
class Lookup:
    """Keys that a partition needs from the archive. The caller sets `found` to the latest value of each it has."""

    keys: list[str]
    found: Mapping[str, bytes] = field(default_factory=dict)


class Partition:
    """Events are only filed as they come. What follows from them is derived once per checkpoint."""

    def __init__(self, waits: Waits, clock: Clock, encode: Encoder, entries: Mapping[bytes, bytes]) -> None:
        """Start from `entries`: the changes of all earlier checkpoints, applied in order."""
        self.clock = clock
        self._steps = CounterSteps()
        self._outputs = Outputs(encode)
        self._jobs = Jobs(waits, clock, self._steps)
        self._fleet = Fleet(waits.remember, clock, self._steps)
        self._jobs.restore(entries)
        self._fleet.restore(entries)

    def open_jobs(self) -> int:
        return len(self._jobs.store)

    def ingest(self, events: Sequence[Event], report: Callable[[Refusal, int], Rejected]) -> Iterator[Lookup]:
        """Revive what the events name, file them, and reject the refused. Answer each lookup, to the last.

        `report` is given each refusal, and the position of the event that brought it about.
        """
        if (lookup := Lookup(self.unknown_jobs(events))).keys:
            yield lookup
        for archived in lookup.found.values():
            self._jobs.revive(archived)
        store, news = self._jobs.store, self._jobs.news
        for position, event in enumerate(events):
            if isinstance(event, JobEvent):
                refusal = file_event(store.decoded.get(event.job) or store.get(event.job), event, news)
            else:
                refusal = self._fleet.apply(event)  # type: ignore[arg-type]
            if refusal is not None:
                self.reject(report(refusal, position))

    def unknown_jobs(self, events: Iterable[Event]) -> list[str]:
        """The jobs that these events name and that are not held."""
        named = {event.job for event in events if isinstance(event, JobEvent)}
        return [job_id for job_id in named if job_id not in self._jobs.store]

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
        outputs, self._outputs = self._outputs, Outputs(self._outputs.encode)
        changes: Changes = {}
        archive: dict[str, bytes] = {}
        self._jobs.checkpoint(outputs, changes, archive)
        self._fleet.checkpoint(changes)
        if self.clock.ending and not self._jobs.is_due():
            self.clock.ending = False
        outputs.journal.deltas = self._steps.drain()
        return Checkpoint(outputs.messages, outputs.journal, changes, archive)
