"""Decoding a batch of input records a little at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamperf.kafka.bundles import BareRecord
from streamperf.model.events import Event
from streamperf.model.intake import Refusal, decode_events, decode_singles

# Few enough that the events are still in the processor's cache when they are filed.
CHUNK_EVENTS = 500


class Chunk(NamedTuple):
    events: list[Event]
    # The record that each event came from.
    origins: Sequence[BareRecord]
    # A record that has refusals, or no events, ends its chunk.
    last: BareRecord
    refusals: Sequence[Refusal] = ()


def chunks(records: Sequence[BareRecord]) -> Iterator[Chunk]:
    for start in range(0, len(records), CHUNK_EVENTS):
        part = records[start : start + CHUNK_EVENTS]
        events = decode_singles([record.value or b"" for record in part], part[0].timestamp / 1000)
        yield from _record_by_record(part) if events is None else [Chunk(events, part, part[-1])]


def _record_by_record(records: Sequence[BareRecord]) -> Iterator[Chunk]:
    events: list[Event] = []
    origins: list[BareRecord] = []
    for record in records:
        decoded, refusals = decode_events(record.value or b"", record.timestamp / 1000)
        events += decoded
        origins += [record] * len(decoded)
        if len(events) >= CHUNK_EVENTS or refusals or not decoded or record is records[-1]:
            yield Chunk(events, origins, record, refusals)
            events, origins = [], []
