import msgpack
from aiokafka.partitioner import DefaultPartitioner

from streamperf.kafka.placement import RECORD_TARGET_BYTES, pack_events, partition_of


def test_keys_of_every_length_go_where_the_java_compatible_partitioner_puts_them():
    keys = [("jöb-€7" * 4)[:length] for length in range(1, 24)]
    for count in (1, 7, 1024):
        partitions = list(range(count))
        expected = [DefaultPartitioner()(key.encode(), partitions, partitions) for key in keys]
        assert [partition_of(key, count) for key in keys] == expected


def test_packed_events_keep_their_order_and_a_large_one_travels_alone():
    events = [*({"job": str(number) * 300} for number in range(200)), {"job": "x" * 10**5}, {"job": "last"}]
    records = list(pack_events(map(msgpack.packb, events)))
    lists = [msgpack.unpackb(record) for record in records]
    assert [event for listed in lists for event in listed] == events
    assert [len(msgpack.unpackb(record)) for record in records if len(record) > RECORD_TARGET_BYTES + 5] == [
        1
    ]
    assert len(records) == 5


def test_no_events_make_no_record():
    assert list(pack_events([])) == []
