import pytest

from streamperf.errors import NewerFormat, StreamperfError
from streamperf.model.codec import ENCODERS, decode_record
from streamperf.model.intake import Refusal
from streamperf.model.limits import MAX_RECORD_BYTES, MAX_VALUE_BYTES
from streamperf.model.records import Rejected, Window
from streamperf.model.rejects import rejected


@pytest.mark.parametrize("data", [b"", b"[]", b'{"v": 1}', b"\x81\xa1v"])
def test_a_damaged_record_is_not_taken_for_a_newer_one(data):
    with pytest.raises(StreamperfError, match="cannot read a Window record") as caught:
        decode_record(data, Window)
    assert not isinstance(caught.value, NewerFormat)


@pytest.mark.parametrize("encode", ENCODERS.values())
def test_the_largest_reject_is_cut_to_fit_and_says_so(encode):
    data = encode(rejected(Refusal("limit", "too large", b"\xff" * 2 * MAX_RECORD_BYTES), 0, "events"))
    assert len(data) <= MAX_VALUE_BYTES
    assert decode_record(data, Rejected).truncated
