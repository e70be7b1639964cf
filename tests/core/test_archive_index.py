from streamperf.core.archive import PACK_BYTES, SEGMENT_JOBS, ArchiveIndex, Pack, pack_jobs, unpack_jobs
from streamperf.model.codec import encode_msgpack

SPAN = 10


def pack(*jobs):
    return Pack(jobs=dict.fromkeys(jobs, b""))


def reread(changes):
    return ArchiveIndex({key: value for key, value in changes.items() if value is not None})


def test_packs_hold_every_job_once_and_stay_near_their_size():
    jobs = {str(number): bytes(1000) for number in range(200)}
    packs = [encode_msgpack(pack) for pack in pack_jobs(jobs)]
    assert [item for data in packs for item in unpack_jobs(data).items()] == list(jobs.items())
    assert len(packs) == 4 and max(map(len, packs)) < 1.05 * PACK_BYTES


def test_a_job_sealed_twice_has_its_packs_in_order_also_for_the_next_owner():
    index, changes = ArchiveIndex({}), {}
    index.add([(3, pack("a", "b"))], 1, 0, SPAN, changes)
    index.add([(2**40, pack("a"))], 2, 99, SPAN, changes)
    for owner in (index, reread(dict(reversed(changes.items())))):
        assert ([owner.offsets(job) for job in "abc"], owner.next_record) == ([[3, 2**40], [3], []], 3)


def test_forgetting_drops_the_oldest_segment_and_keeps_a_later_sealing_of_its_jobs():
    index, changes = ArchiveIndex({}), {}
    index.add([(0, pack("a", "b"))], 2, 0, SPAN, changes)
    index.add([(5, pack("c"))], 1, 4, SPAN, changes)
    index.add([(9, pack("a"))], 1, 50, SPAN, changes)
    for owner in (index, reread(changes)):
        assert not owner.forget(4, changes)
        assert owner.forget(5, changes) == range(3)
        assert [owner.offsets(job) for job in "abc"] == [[9], [], []]
    assert not reread(changes).has_older(50)


def test_the_index_costs_about_ten_bytes_a_job_and_rewrites_one_segment_at_a_time():
    index, stored = ArchiveIndex({}), {}
    for offset in range(50):
        changes = {}
        index.add([(offset, pack(*(f"{offset}.{n}" for n in range(100))))], 1, 0, SPAN, changes)
        assert sum(map(len, changes.values())) < 11 * SEGMENT_JOBS
        stored |= changes
    assert sum(map(len, stored.values())) < 11 * 5000
    assert all(offset in reread(stored).offsets(f"{offset}.7") for offset in (0, 24, 49))
