"""Reading a topic by whole record batches. aiokafka spends microseconds on wrapping each record."""

from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Protocol

from aiokafka import ConsumerRecord
from aiokafka.consumer import fetcher


class BareRecord(Protocol):
    """A record as it is parsed. It does not know its topic or partition."""

    offset: int
    timestamp: int
    key: Any
    value: Any
    headers: Sequence[tuple[str, bytes]]


def bundled(records: list[BareRecord]) -> list[BareRecord]:
    """A consumer with this as its `value_deserializer` gets one record for each batch. Pass those to `unbundle`."""
    return records


def unbundle(bundles: Iterable[ConsumerRecord], start: int) -> list[BareRecord]:
    """The records from offset `start` on, which may lie inside a batch."""
    records: list[BareRecord] = []
    for bundle in bundles:
        records += bundle.value
    if records and records[0].offset < start:
        return [record for record in records if record.offset >= start]
    return records


class _Bundle:
    """aiokafka still checks the batch, and skips it if it was aborted."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[SimpleNamespace]:
        if records := list(self._batch):
            unused = dict.fromkeys(("timestamp", "timestamp_type", "key", "checksum"))
            yield SimpleNamespace(offset=records[-1].offset, value=records, headers=(), **unused)


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self._value_deserializer is bundled:
            batches: Any = self._records  # type: ignore[has-type]
            self._records = SimpleNamespace(
                has_next=batches.has_next, next_batch=lambda: _bundle(batches.next_batch())
            )


def _bundle(batch: Any) -> Any:
    return batch if batch.is_control_batch else _Bundle(batch)


fetcher.PartitionRecords = _PartitionRecords
