from random import Random
from types import SimpleNamespace

from streamperf.kafka.changelog import Changelog
from streamperf.model.limits import MAX_VALUE_BYTES

SIZES = (None, 1, MAX_VALUE_BYTES, MAX_VALUE_BYTES + 1, 3 * MAX_VALUE_BYTES + 7)


def test_values_of_any_size_outlast_compaction_and_new_owners_and_leave_no_parts_behind():
    random, owner, expected, compacted = Random(1), Changelog(), {}, {}
    for _ in range(60):
        key, size = random.choice((b"a", b"b")), random.choice(SIZES)
        expected[key] = size and (b"x" + random.randbytes(12) * (size // 12 + 1))[:size]
        compacted.update(owner.records_for({key: expected[key]}))
        assert all(len(value or b"") <= MAX_VALUE_BYTES for value in compacted.values())
        if random.random() < 0.5:
            owner = Changelog()
            owner.replay(SimpleNamespace(key=key, value=value) for key, value in compacted.items())
            assert owner.take_entries() == {key: value for key, value in expected.items() if value}
    compacted.update(owner.records_for(dict.fromkeys(expected)))
    assert not any(compacted.values())


def test_the_version_1_layout_of_a_parted_value_is_read():
    records = {b"k": b"\xc1\0\0\0\2", b"\xc1\0\0\0\1k": b"second", b"\xc1\0\0\0\0k": b"first "}
    changelog = Changelog()
    changelog.replay(SimpleNamespace(key=key, value=value) for key, value in records.items())
    assert changelog.entries() == {b"k": b"first second"}
