from aiokafka.partitioner import DefaultPartitioner

from streamperf.kafka.placement import partition_of


def test_keys_of_every_length_go_where_the_java_compatible_partitioner_puts_them():
    keys = [("jöb-€7" * 4)[:length] for length in range(1, 24)]
    for count in (1, 7, 1024):
        partitions = list(range(count))
        expected = [DefaultPartitioner()(key.encode(), partitions, partitions) for key in keys]
        assert [partition_of(key, count) for key in keys] == expected
