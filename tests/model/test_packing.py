import random

import msgpack

from streamperf.model.events import JobEnd
from streamperf.model.intake import decode_events
from streamperf.model.packing import RECORD_TARGET_BYTES, pack_events


def test_packs_keep_the_order_and_only_a_lone_event_passes_the_target():
    for seed in range(10):
        sizes = random.Random(seed).choices([1, 300, 30_000, 10**5], [300, 100, 2, 1], k=1000)
        events = [{"job": "x" * size, "rank": rank} for rank, size in enumerate(sizes)]
        packs = list(pack_events([msgpack.packb(event) for event in events]))
        assert [event for pack in packs for event in msgpack.unpackb(pack.value)] == events
        for value, span in packs:
            assert msgpack.unpackb(value) == events[span]
            assert len(value) <= RECORD_TARGET_BYTES or len(events[span]) == 1


def test_events_that_are_alike_fill_their_records():
    events = [JobEnd(time=1.0, job=f"{number:05}") for number in range(20_000)]
    values = [pack.value for pack in pack_events(events)]
    assert [event for value in values for event in decode_events(value, 1.0)[0]] == events
    assert min(map(len, values[1:-1])) > 0.9 * RECORD_TARGET_BYTES


def test_no_events_make_no_record():
    assert list(pack_events([])) == []
