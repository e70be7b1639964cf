import pytest

from streamperf.kafka.pieces import Joiner, split
from streamperf.model.limits import MAX_VALUE_BYTES


@pytest.mark.parametrize(("size", "count"), [(0, 1), (MAX_VALUE_BYTES, 1), (2 * MAX_VALUE_BYTES + 1, 3)])
def test_a_value_comes_out_whole_at_its_last_piece_and_not_before(size, count):
    value, joiner = (b"\x01bc" * size)[:size], Joiner()
    seen = [(joiner.add(piece), joiner.midway) for piece in split(value) * 2]
    assert seen == ([(None, True)] * (count - 1) + [(value, False)]) * 2


def test_the_version_1_marks_are_read():
    joiner = Joiner()
    assert [joiner.add(b"\x01a"), joiner.add(b"\x00b")] == [None, b"ab"]
