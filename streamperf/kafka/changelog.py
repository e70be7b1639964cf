"""A compacted topic's partition as a map, whose values may be larger than a record."""

from collections.abc import Iterable, Iterator, Mapping

from aiokafka import ConsumerRecord

from streamperf.kafka.pieces import join_keyed, piece_keys, split_keyed
from streamperf.model.limits import MAX_VALUE_BYTES


class Changelog:
    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._sizes: dict[bytes, int] = {}

    def replay(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            if record.value is None:
                self._records.pop(record.key, None)
            else:
                self._records[record.key] = record.value

    def entries(self) -> dict[bytes, bytes]:
        """The map that the replayed records amount to."""
        return join_keyed(self._records)

    def take_entries(self) -> dict[bytes, bytes]:
        """As `entries`, for an owner that will only write from now on."""
        entries, self._records = self.entries(), {}
        self._sizes = {key: len(value) for key, value in entries.items()}
        return entries

    def size(self) -> int:
        """The bytes of an owner's values."""
        return sum(self._sizes.copy().values())  # a copy, since another thread asks

    def records_for(self, changes: Mapping[bytes, bytes | None]) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys and values to append, in one transaction, for these changes. None deletes."""
        for key, value in changes.items():
            former, size = self._sizes.pop(key, 0), 0
            if value is not None:
                self._sizes[key] = size = len(value)
            if value is None or size <= MAX_VALUE_BYTES:
                yield key, value
            else:
                yield from split_keyed(key, value).items()
            if former > MAX_VALUE_BYTES:
                yield from (
                    (unused, None) for unused in piece_keys(key, former)[len(piece_keys(key, size)) :]
                )
