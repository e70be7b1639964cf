"""A compacted topic's partition as a map, whose values may be larger than a record.

A large value is stored as numbered parts, and its own key then holds their count. Both start with a byte that
MessagePack never uses.
"""

from collections.abc import Iterable, Iterator, Mapping

from aiokafka import ConsumerRecord

from streamperf.model.limits import MAX_VALUE_BYTES

_PARTED = b"\xc1"


class Changelog:
    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._part_counts: dict[bytes, int] = {}

    def replay(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            if record.value is None:
                self._records.pop(record.key, None)
            else:
                self._records[record.key] = record.value

    def entries(self) -> dict[bytes, bytes]:
        """The map that the replayed records amount to."""
        entries = {key: value for key, value in self._records.items() if not key.startswith(_PARTED)}
        self._part_counts = {k: int.from_bytes(v[1:]) for k, v in entries.items() if v.startswith(_PARTED)}
        for key, count in self._part_counts.items():
            entries[key] = b"".join(self._records.get(_part_key(key, part), b"") for part in range(count))
        return entries

    def take_entries(self) -> dict[bytes, bytes]:
        """As `entries`, for an owner that will only write from now on."""
        entries, self._records = self.entries(), {}
        return entries

    def records_for(self, changes: Mapping[bytes, bytes | None]) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys and values to append, in one transaction, for these changes. None deletes."""
        for key, value in changes.items():
            if key not in self._part_counts and (value is None or len(value) <= MAX_VALUE_BYTES):
                yield key, value
                continue
            former, count = self._part_counts.pop(key, 0), 0
            if value is not None and len(value) > MAX_VALUE_BYTES:
                starts = range(0, len(value), MAX_VALUE_BYTES)
                self._part_counts[key] = count = len(starts)
                for part, start in enumerate(starts):
                    yield _part_key(key, part), value[start : start + MAX_VALUE_BYTES]
                value = _PARTED + count.to_bytes(4)
            yield key, value
            yield from ((_part_key(key, part), None) for part in range(count, former))


def _part_key(key: bytes, part: int) -> bytes:
    return _PARTED + part.to_bytes(4) + key
