"""A reader's copy of the `state` topic, which moves a whole checkpoint at a time."""

from collections.abc import Sequence

from aiokafka import ConsumerRecord

from streamperf.core.progress import PROGRESS_KEY, read_progress
from streamperf.kafka.changelog import Changelog


class Mirror:
    """One partition. Values stay encoded, so that following costs little more than the fetch."""

    def __init__(self, partitions: int) -> None:
        self.entries: dict[bytes, bytes] = {}
        # The keys that were written or deleted since their reader last cleared this.
        self.changed: set[bytes] = set()
        self._partitions = partitions
        self._unfinished = Changelog()
        self._deleted: list[bytes] = []

    def add(self, records: Sequence[ConsumerRecord]) -> None:
        # A fetch may end in the middle of a checkpoint, whose last record is its progress.
        whole = next((at for at in range(len(records), 0, -1) if records[at - 1].key == PROGRESS_KEY), 0)
        if whole:
            self._hold(records[:whole])
            self._apply()
        self._hold(records[whole:])

    def _hold(self, records: Sequence[ConsumerRecord]) -> None:
        self._unfinished.replay(records)
        self._deleted += [record.key for record in records if record.value is None]

    def _apply(self) -> None:
        written = self._unfinished.take_entries()
        read_progress(written, self._partitions)
        self.changed.update(
            [key for key in self._deleted if self.entries.pop(key, None) is not None], written
        )
        self.entries.update(written)
        self._deleted.clear()
