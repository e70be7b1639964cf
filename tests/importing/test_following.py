import gzip
import os
import shutil

import pytest

from streamperf.errors import NewerFormat
from streamperf.importing import streams
from streamperf.importing.bookmarks import Bookmark
from streamperf.importing.importer import Importer
from streamperf.importing.options import ImportOptions
from streamperf.model.codec import decode_record
from streamperf.model.events import JobSubmit
from tests.formats.traces import SWF_HEADER, swf_row
from tests.support import ROOT, wait_for

T = 1_600_000_000
HEADER = "\n".join(SWF_HEADER) + "\n"


def rows(*numbers):
    return "".join(swf_row(number) + "\n" for number in numbers)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


class Follower:
    """Follows a file as `import --follow` does, and keeps what it would have published."""

    def __init__(self, path):
        self.path, self.bookmarks = path, {}
        self.start()

    def start(self):
        self.submits, self.rejected = [], []
        self.batches = Importer([self.path], ImportOptions(follow=True)).batches(dict(self.bookmarks))

    def stop(self):
        self.batches.close()

    def jobs_until(self, last):
        """The numbers of the jobs since the start, once `last` has come and the file is quiet."""

        def has_come():
            batch = next(self.batches)
            self.submits += [event for event in batch.events if isinstance(event, JobSubmit)]
            self.rejected += batch.rejected
            self.bookmarks |= batch.bookmarks
            return last in numbers() and self.bookmarks and not batch.events

        def numbers():
            return [int(submit.attrs["job_number"]) for submit in self.submits]

        wait_for(has_come, timeout=30, interval=0)
        return numbers()


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "ROTATION_QUIET_SECONDS", 0.1)
    (tmp_path / "log").write_text(HEADER + rows(1, 2))
    return tmp_path / "log"


@pytest.fixture
def follower(log):
    follower = Follower(log)
    assert follower.jobs_until(2) == [1, 2]
    yield follower
    follower.stop()


def test_a_half_written_line_waits_for_its_end(log, follower):
    append(log, rows(3) + rows(4)[:-4])
    assert follower.jobs_until(3) == [1, 2, 3]
    append(log, rows(4)[-4:])
    assert follower.jobs_until(4) == [1, 2, 3, 4] and not follower.rejected


def test_a_renamed_file_is_read_until_its_writer_moves_on(log, follower):
    old = log.rename(log.with_name("log.1"))
    log.touch()
    append(old, rows(3))
    assert follower.jobs_until(3) == [1, 2, 3]
    append(old, rows(4))
    append(log, HEADER + rows(5))
    assert follower.jobs_until(5) == [1, 2, 3, 4, 5] and not follower.rejected


@pytest.mark.parametrize("numbers", [(3,), (3, 4, 5, 6)], ids=["shorter", "longer"])
def test_a_truncated_file_is_read_from_its_start(log, follower, numbers):
    log.write_text(HEADER + rows(*numbers))
    assert follower.jobs_until(numbers[-1]) == [1, 2, *numbers] and not follower.rejected


def test_rows_that_only_the_copy_of_a_truncated_file_holds_are_not_lost(log, follower):
    append(shutil.copy(log, log.with_name("log.1")), rows(3))
    log.write_text(rows(4))
    assert follower.jobs_until(4) == [1, 2, 3, 4]


def test_a_line_cut_by_a_truncation_is_reported_and_not_read(log, follower):
    append(log, rows(3) + rows(4)[:-2] + "5")
    follower.jobs_until(3)
    log.write_text(rows(5))
    assert follower.jobs_until(5) == [1, 2, 3, 5]
    assert [(bad.line, "half written" in bad.reason) for bad in follower.rejected] == [(7, True)]


def test_a_successor_borrows_the_header_only_if_it_has_none(log, follower):
    log.write_text(rows(3) + "4 oops\n" + rows(5))
    follower.jobs_until(5)
    log.write_text(f"; UnixStartTime: {T + 1000}\n" + rows(6))
    follower.jobs_until(6)
    assert [submit.time - T for submit in follower.submits] == [10, 20, 30, 50, 1060]
    assert [bad.line for bad in follower.rejected] == [2]


def test_a_file_replaced_by_a_longer_copy_gives_only_its_new_rows(log, follower):
    append(copy := shutil.copy(log, log.with_name("download")), rows(3))
    copy.replace(log)
    assert follower.jobs_until(3) == [1, 2, 3]


def test_a_restart_sends_only_new_rows_and_still_knows_the_header(log, follower):
    log.write_text(rows(3) + "4 oops\n" + rows(5))
    follower.jobs_until(5)
    follower.stop()
    append(log, rows(6))
    follower.start()
    assert follower.jobs_until(6) == [6]
    assert (follower.submits[0].time, follower.rejected) == (T + 60, [])


def test_a_restart_catches_up_on_the_rotations_that_it_missed(log, follower):
    follower.stop()
    generations = {
        "log.3": (HEADER + rows(9)).encode(),
        "log.2.gz": gzip.compress((log.read_text() + rows(3)).encode()),
        "log.1": rows(4).encode(),
        "log.bak": rows(8).encode(),
        "log": rows(5).encode(),
    }
    log.unlink()
    for age, (name, data) in enumerate(generations.items()):
        log.with_name(name).write_bytes(data)
        os.utime(log.with_name(name), (T + age, T + age))
    follower.start()
    assert follower.jobs_until(5) == [3, 4, 5]


@pytest.mark.parametrize("restart", [False, True])
def test_what_a_cut_leaves_of_a_row_is_not_taken_for_another_job(log, follower, restart):
    append(log, rows(123, 124))
    follower.jobs_until(124)
    if restart:
        follower.stop()
        follower.start()
    log.write_text(rows(123, 124, 125)[1:])
    assert follower.jobs_until(125)[-2:] == [124, 125]
    assert {submit.attrs["job_number"] for submit in follower.submits} <= {1, 2, 123, 124, 125}
    assert follower.submits[-1].time == T + 1250 and not follower.rejected


def test_a_folder_is_followed_from_day_to_day_and_resumed(tmp_path):
    (tmp_path / "20251231.gz").write_bytes(gzip.compress((HEADER + rows(1)).encode()))
    (tmp_path / "20260101").write_text(HEADER + rows(2))
    (tmp_path / "README").write_text("no log")
    follower = Follower(tmp_path)
    assert follower.jobs_until(2) == [1, 2]
    append(tmp_path / "20260103", rows(4))
    append(tmp_path / "20260101", rows(3))
    assert follower.jobs_until(4) == [1, 2, 3, 4]
    follower.stop()
    append(tmp_path / "20260103", rows(5))
    (tmp_path / "20260103.gz").write_bytes(gzip.compress((tmp_path / "20260103").read_bytes()))
    (tmp_path / "20260103").unlink()
    append(tmp_path / "20260104", rows(6))
    follower.start()
    assert follower.jobs_until(6) == [5, 6] and not follower.rejected
    follower.stop()


def test_a_folder_of_two_logs_is_refused_and_not_half_followed(tmp_path):
    for name in ("a-20260101", "b-20260101"):
        (tmp_path / name).write_text(HEADER + rows(1))
    batches = Importer([tmp_path], ImportOptions(follow=True)).batches()
    (bad,) = (bad for batch in batches for bad in batch.rejected)
    assert "a-* and b-*" in bad.reason


def test_a_file_that_is_not_there_yet_is_waited_for(tmp_path):
    follower = Follower(tmp_path / "later")
    next(follower.batches)
    append(tmp_path / "later", HEADER + rows(1))
    assert follower.jobs_until(1) == [1]
    follower.stop()


def test_a_file_that_cannot_be_read_on_is_given_up_once(log, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE_CHARACTERS", 1000)
    append(log, "1" * 2000)
    batches = Importer([log], ImportOptions(follow=True)).batches()
    assert [bad.line for batch in batches for bad in batch.rejected] == [6, None]


def test_column_titles_carry_over_a_rotation(tmp_path):
    def row(number):
        return f"{number}|ana|2024-01-01T10:00:00|2024-01-01T10:01:00|2024-01-01T10:02:00|COMPLETED|2\n"

    (log := tmp_path / "log").write_text(
        "JobID|User|Submit|Start|End|State|NCPUS\n" + row(1) + row(2) + row(3)
    )
    follower = Follower(log)
    follower.jobs_until(1)
    log.write_text(row(4) + row(5) + row(6))
    assert follower.jobs_until(4)[:4] == [1, 2, 3, 4] and not follower.rejected
    follower.stop()


def test_a_version_1_bookmark_still_finds_its_place(log):
    sample = (ROOT / "tests/samples/v1/bookmark.json").read_bytes()
    append(log, rows(3))
    follower = Follower(log)
    follower.bookmarks[str(log)] = decode_record(sample, Bookmark)
    follower.start()
    assert follower.jobs_until(3) == [3]
    follower.stop()
    with pytest.raises(NewerFormat):
        decode_record(sample.replace(b'"v":1', b'"v":2'), Bookmark)
