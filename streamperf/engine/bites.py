"""Decoding a batch of input records a little at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord

from streamperf.model.events import Event
from streamperf.model.intake import Refusal, decode_events, decode_singles

# Few enough that the events are still in the processor's cache when they are filed.
BITE_EVENTS = 500


class Bite(NamedTuple):
    events: list[Event]
    # The record that each event came from.
    origins: Sequence[ConsumerRecord]
    # A record that has refusals, or no events, ends its bite.
    last: ConsumerRecord
    refusals: Sequence[Refusal] = ()


def bites(records: Sequence[ConsumerRecord]) -> Iterator[Bite]:
    for start in range(0, len(records), BITE_EVENTS):
        chunk = records[start : start + BITE_EVENTS]
        events = decode_singles([record.value or b"" for record in chunk], chunk[0].timestamp / 1000)
        yield from _record_by_record(chunk) if events is None else [Bite(events, chunk, chunk[-1])]


def _record_by_record(records: Sequence[ConsumerRecord]) -> Iterator[Bite]:
    events: list[Event] = []
    origins: list[ConsumerRecord] = []
    for record in records:
        decoded, refusals = decode_events(record.value or b"", record.timestamp / 1000)
        events += decoded
        origins += [record] * len(decoded)
        if len(events) >= BITE_EVENTS or refusals or not decoded or record is records[-1]:
            yield Bite(events, origins, record, refusals)
            events, origins = [], []
