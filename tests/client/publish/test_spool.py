import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
from msgspec.structs import replace

from streamperf import NewerFormat, Settings
from streamperf.client.publish.spool import Spool
from streamperf.model.intake import decode_events
from tests.support import ROOT

PARCELS = [("events", f"job-{number}", msgpack.packb({"n": number})) for number in range(5)]


@pytest.fixture
def local(tmp_path):
    return Settings(spool_dir=str(tmp_path))


def take(spool):
    with spool.claim() as claim:
        return claim.parcels


def test_events_come_back_in_order_and_only_once(local):
    spool = Spool(local)
    assert spool.keep(PARCELS[:2]) + spool.keep(PARCELS[2:]) == 5
    assert stat.S_IMODE(spool.folder.stat().st_mode) == 0o700
    assert take(Spool(replace(local, cluster="other"))) == []
    assert take(Spool(local)) == PARCELS
    assert take(spool) == []


def test_events_stay_if_sending_them_fails(local):
    spool = Spool(local)
    spool.keep(PARCELS)
    with pytest.raises(OSError), spool.claim():
        raise OSError
    assert take(spool) == PARCELS


@pytest.mark.parametrize("filler", [b"", b"\0"])
def test_a_segment_cut_at_any_byte_loses_only_its_torn_record(local, filler):
    """After a power cut, some file systems have zeros in place of the last write."""
    spool, ends = Spool(local), []
    for parcel in PARCELS:
        spool.keep([parcel])
        [path] = spool.segments()
        ends.append(path.stat().st_size)
    whole = path.read_bytes()
    for cut in range(len(whole) + 1):
        path.write_bytes(whole[:cut] + filler * (len(whole) - cut))
        assert take(Spool(local)) == PARCELS[: sum(end <= cut for end in ends)]
        assert not path.exists()


def test_a_damaged_record_costs_only_itself_and_the_file_is_kept(local, caplog):
    spool = Spool(local)
    spool.keep(PARCELS)
    [path] = spool.segments()
    damaged = path.read_bytes().replace(PARCELS[2][2], PARCELS[0][2])
    path.write_bytes(damaged)
    assert take(spool) == PARCELS[:2] + PARCELS[3:]
    assert path.with_suffix(".damaged").read_bytes() == damaged
    assert "only 4 events" in caplog.text


def test_a_segment_being_sent_is_neither_claimed_again_nor_appended_to(local):
    writer = Spool(local)
    writer.keep(PARCELS[:2])
    with Spool(local).claim() as claim:
        assert take(Spool(local)) == []
        writer.keep(PARCELS[2:])
    assert claim.parcels + take(writer) == PARCELS


def test_writers_and_senders_at_once_lose_and_repeat_nothing(local):
    def work(worker):
        spool, taken = Spool(local), []
        for number in range(60):
            spool.keep([("events", f"{worker}-{number}", b"x")])
            if number % 3 == worker % 3:
                taken += take(spool)
        return taken

    with ThreadPoolExecutor(4) as pool:
        taken = [parcel for parcels in pool.map(work, range(4)) for parcel in parcels] + take(Spool(local))
    assert sorted(key for _, key, _ in taken) == sorted(f"{w}-{n}" for w in range(4) for n in range(60))


def test_the_limit_is_shared_and_sending_frees_it(local):
    small = replace(local, spool_limit=5000)
    big = [("events", "j", b"x" * 3000)]
    assert Spool(small).keep(big) == 1
    late = Spool(small)
    assert late.keep(big * 2) == 0
    assert (late.take_dropped(), late.take_dropped()) == (2, 0)
    take(late)
    assert late.keep(big) == 1


def test_a_newer_segment_is_left_alone(local):
    spool = Spool(local)
    spool.keep(PARCELS)
    newer = spool.folder / "0.msgpack"
    newer.write_bytes(msgpack.packb({"v": 2}) + b"\xc1")
    assert take(spool) == PARCELS
    assert newer.exists() and isinstance(spool.refused[newer], NewerFormat)


def test_a_version_1_segment_still_opens(local):
    spool = Spool(local)
    spool.folder.mkdir()
    shutil.copy(ROOT / "tests/samples/v1/spool.msgpack", spool.folder)
    parcels = take(spool)
    assert [(topic, key) for topic, key, _ in parcels] == [("events", "j"), ("events", "j"), ("nodes", "bio")]
    assert [decode_events(event, 2000)[0][0].time for _, _, event in parcels] == [1000, 1060, 1100]


def test_refused_events_stay_and_are_passed_over(local):
    spool = Spool(local)
    spool.keep(PARCELS[:3])
    with spool.claim() as claim:
        claim.unsent.add(PARCELS[1])
    spool.keep(PARCELS[3:])
    assert take(spool) == PARCELS[3:]
    assert take(Spool(local)) == [PARCELS[1]]
