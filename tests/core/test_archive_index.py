from random import Random

from streamperf.core import archive
from streamperf.core.archive import (
    PACK_BYTES,
    SEGMENT_JOBS,
    ArchiveIndex,
    pack_jobs,
    search_index,
    unpack_jobs,
)
from streamperf.kafka.pieces import join_keyed
from streamperf.model.codec import encode_msgpack


def reread(changes):
    return ArchiveIndex({key: value for key, value in changes.items() if value is not None})


def test_packs_hold_every_job_once_and_stay_near_their_size():
    jobs = {str(number): bytes(1000) for number in range(200)}
    packs = [encode_msgpack(pack) for pack in pack_jobs(jobs)]
    assert [item for data in packs for item in unpack_jobs(data).items()] == list(jobs.items())
    assert len(packs) == 4 and max(map(len, packs)) < 1.05 * PACK_BYTES


def test_a_job_sealed_twice_has_its_packs_in_order_also_for_the_next_owner():
    index, changes = ArchiveIndex({}), {}
    index.add([(3, "ab")], [], 1, changes)
    index.add([(2**40, "a")], [], 2, changes)
    for owner in (index, reread(dict(reversed(changes.items())))):
        assert ([owner.offsets(job) for job in "abc"], owner.next_record) == ([[3, 2**40], [3], []], 3)
        assert (owner.packs(), owner.offset_range()) == ({3, 2**40}, range(3, 2**40 + 1))


def test_only_the_last_revision_stays_through_any_paging_and_takeovers(monkeypatch):
    monkeypatch.setattr(archive, "TAIL_JOBS", 700)
    random, index, stored, last = Random(1), ArchiveIndex({}), {}, {}
    for offset in range(60):
        jobs = {str(random.randrange(2000)) for _ in range(80)}
        index.add([(offset, jobs)], [(last[job], job) for job in jobs if job in last], 1, stored)
        last |= dict.fromkeys(jobs, offset)
        if random.random() < 0.3:
            index = reread(stored)
        assert (len(index), index.next_record) == (len(last), offset + 1)
    entries = {key: value for key, value in stored.items() if value is not None}
    assert join_keyed(entries) == entries, "a changelog would take some page for a count of pieces"
    assert all(index.offsets(job) == [offset] for job, offset in last.items())
    assert all(search_index(entries, job) == [last[job]] for job in list(last)[::50])


def test_the_index_costs_about_ten_bytes_a_job_and_rewrites_one_segment_at_a_time():
    index, stored = ArchiveIndex({}), {}
    for offset in range(50):
        changes = {}
        index.add([(offset, [f"{offset}.{n}" for n in range(100)])], [], 1, changes)
        assert sum(map(len, changes.values())) < 11 * SEGMENT_JOBS
        stored |= changes
    assert sum(map(len, stored.values())) < 11 * 5000
    assert all(offset in reread(stored).offsets(f"{offset}.7") for offset in (0, 24, 49))
