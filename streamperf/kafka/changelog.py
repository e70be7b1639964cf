"""A compacted topic's partition as a map, whose values may be larger than a record."""

from collections.abc import Iterable, Iterator, Mapping

from xxhash import xxh3_64_intdigest, xxh32_intdigest

from streamperf.kafka.bundles import BareRecord
from streamperf.kafka.pieces import join_keyed, piece_keys, split_keyed
from streamperf.model.limits import MAX_VALUE_BYTES

# A stamp is a value's size, above a digest of it and its key. So one number an entry serves for both.
_DIGEST_BITS = 32
_SIZE_SHIFT = 64
_DIGESTS = (1 << _SIZE_SHIFT) - 1


class Changelog:
    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._stamps: dict[bytes, int] = {}
        self._total = 0

    def replay(self, records: Iterable[BareRecord]) -> None:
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
        self._stamps = {key: _stamp(key, value) for key, value in entries.items()}
        self._total = sum(self._stamps.values())
        return entries

    def size(self) -> int:
        """The bytes of an owner's values."""
        return self._total >> _SIZE_SHIFT

    def checksum(self, without: bytes) -> int:
        """Of an owner's entries but one, which can therefore hold it."""
        return (self._total - self._stamps.get(without, 0)) & _DIGESTS

    def records_for(self, changes: Mapping[bytes, bytes | None]) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys and values to append, in one transaction, for these changes. None deletes."""
        for key, value in changes.items():
            former, stamp = self._stamps.pop(key, 0), 0
            if value is not None:
                self._stamps[key] = stamp = _stamp(key, value)
            self._total += stamp - former
            if value is None or len(value) <= MAX_VALUE_BYTES:
                yield key, value
            else:
                yield from split_keyed(key, value).items()
            if former >> _SIZE_SHIFT > MAX_VALUE_BYTES:
                used = len(piece_keys(key, stamp >> _SIZE_SHIFT))
                yield from ((unused, None) for unused in piece_keys(key, former >> _SIZE_SHIFT)[used:])


def checksum(entries: Mapping[bytes, bytes], without: bytes) -> int:
    """As `Changelog.checksum`, for a reader."""
    return sum(_stamp(key, value) for key, value in entries.items() if key != without) & _DIGESTS


def _stamp(key: bytes, value: bytes) -> int:
    return len(value) << _SIZE_SHIFT | xxh3_64_intdigest(value, xxh32_intdigest(key)) >> _DIGEST_BITS
