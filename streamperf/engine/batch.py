"""What the consumer hands to an agent, and what it knows of a partition's end."""

from collections.abc import Sequence
from typing import NamedTuple

from streamperf.kafka.bundles import BareRecord


class Batch(NamedTuple):
    """All the committed records of one partition from offset `start` up to `end`. There may be none."""

    topic: str
    partition: int
    start: int
    end: int
    records: Sequence[BareRecord]

    def since(self, offset: int) -> "Batch":
        if offset == self.start:
            return self
        return self._replace(start=offset, records=[r for r in self.records if r.offset >= offset])


class LogEnd(NamedTuple):
    """At `time`, the broker said that a partition ended at `offset`."""

    offset: int
    time: float
