"""The workers' core over several partitions, in one process and without Kafka."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator

from streamperf.core.jobs import Waits
from streamperf.core.partition import Checkpoint, Partition
from streamperf.core.state import Job
from streamperf.core.timers import Clock
from streamperf.kafka.placement import partition_of
from streamperf.model.codec import ENCODERS
from streamperf.model.events import Event, event_key
from streamperf.model.rejects import rejected
from streamperf.settings import Settings

_KEYS_AT_ONCE = 500


class InProcessCluster:
    """Time passes only through `advance`."""

    def __init__(self, settings: Settings, now: float, only_journal: bool = False) -> None:
        """With `only_journal` it spares itself the topics' records, and the partitions, which change no result."""
        waits = Waits(settings.grace, settings.job_idle, settings.remember)
        self._source = settings.topic("events")
        self.partitions = [
            Partition(waits, Clock(arrival=now), ENCODERS[settings.encoding], {}, tables=not only_journal)
            for _ in range(1 if only_journal else settings.partitions)
        ]
        # A nameless database lives in a temporary file, so sealed jobs take no memory.
        self._archive = sqlite3.connect("")
        self._archive.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA page_size = 16384; PRAGMA cache_size = -24000;"
            "CREATE TABLE jobs (id TEXT PRIMARY KEY, job BLOB)"
        )

    def close(self) -> None:
        self._archive.close()

    def apply(self, events: Iterable[Event]) -> None:
        placed: defaultdict[int, list[Event]] = defaultdict(list)
        if len(self.partitions) == 1:
            placed[0] += events
        else:
            for event in events:
                placed[partition_of(event_key(event), len(self.partitions))].append(event)
        now = self.partitions[0].clock.arrival
        for number, own in placed.items():
            for lookup in self.partitions[number].ingest(
                own, lambda refusal, _: rejected(refusal, now, self._source)
            ):
                lookup.found = dict(self._fetch(lookup.keys))

    def _fetch(self, keys: list[str]) -> Iterator[tuple[str, bytes]]:
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            yield from self._archive.execute(
                f"SELECT * FROM jobs WHERE id IN ({','.join('?' * len(some))})", some
            )

    def open_jobs(self) -> Iterator[Job]:
        return (job for partition in self.partitions for job in partition.held_jobs())

    def advance(self, seconds: float) -> None:
        for partition in self.partitions:
            partition.clock.reading += seconds
            partition.clock.arrival += seconds

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Take checkpoints until no partition has anything due."""
        for partition in self.partitions:
            while partition.is_due():
                checkpoint = partition.checkpoint()
                self._archive.executemany("REPLACE INTO jobs VALUES (?, ?)", checkpoint.archive.items())
                yield checkpoint

    def end_input(self, now: float) -> Iterator[Checkpoint]:
        for partition in self.partitions:
            partition.end_input(now)
        return self.checkpoints()
