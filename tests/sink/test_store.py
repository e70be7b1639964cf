"""The store against a dictionary, with segments small enough to be merged, filed and written again."""

import random

import pytest

from streamperf.errors import StreamperfError
from streamperf.model.journal import AttemptKey, JournalEntry
from streamperf.sink.backup import back_up
from streamperf.sink.folder import Folder
from streamperf.sink.reader import FolderReader
from streamperf.sink.store import segments
from tests.sink.entries import T0, attempt, lines, perf, whole_jobs, write


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(segments, "FILE_BYTES", 60_000)
    monkeypatch.setattr(segments, "MERGE_WIDTH", 3)


class Model:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.revisions, self.standing, self.written, self.jobs = {}, {}, {}, set()
        self.lines = self.retracted_lines = 0

    def entry(self):
        rng, entry = self.rng, JournalEntry()
        for job in rng.sample(sorted(self.jobs), min(len(self.jobs), rng.randrange(3))):
            entry.retracted.append(job)
            self.jobs.remove(job)
            for key in [key for key in self.revisions if key[0] == job]:
                self.retracted_lines += 1
                for known in (self.revisions, self.standing, self.written):
                    known.pop(key, None)
        for key in rng.sample(sorted(self.standing), min(len(self.standing), rng.randrange(3))):
            entry.withdrawn.append(AttemptKey(key[0], "0", 0, 1, key[1]))
            del self.standing[key]
        old = rng.sample(sorted(self.revisions), min(len(self.revisions), rng.randrange(4)))
        new = [(f"job{rng.randrange(3000)}", rng.randrange(2)) for _ in range(rng.choice([0, 3, 40]))]
        for key in dict.fromkeys(old + new):
            self.lines += key not in self.revisions
            self.jobs.add(key[0])
            revision = self.revisions[key] = self.revisions.get(key, 0) + 1
            seconds = self.standing[key] = rng.randrange(3)
            self.written.setdefault(key, seconds)
            common = {"generation": key[1], "revision": revision, "end": T0 + rng.randrange(10**6)}
            entry.attempts.append(attempt(key[0], wallclock=seconds, **common | {"end": T0 + 15}))
            entry.jobs.append(perf(key[0], **common))
        return entry


@pytest.mark.parametrize("seed", range(2))
def test_revisions_withdrawals_and_retractions_leave_the_latest_records(tmp_path, seed):
    model = Model(seed)
    with Folder(tmp_path) as folder:
        for _ in range(14):
            folder.commit([model.entry() for _ in range(model.rng.choice([1, 3]))], {})
            with FolderReader(tmp_path) as books:
                rows = books.attempt_frame().select("job", "generation", "wallclock").collect().rows()
            assert sorted(rows) == sorted((*key, seconds) for key, seconds in model.standing.items())
    assert len(list(tmp_path.glob("store/attempts-*"))) >= 1
    with FolderReader(tmp_path) as books:
        listed = {(job.job, job.generation): job.revision for job in books.jobs(limit=10**6).jobs}
        assert (listed, books.job_count()) == (model.revisions, len(model.revisions))
        outdated = sum(model.standing.get(key) != seconds for key, seconds in model.written.items())
        assert set(books.state.corrected.values()) == {outdated + model.retracted_lines}
    assert len(lines(tmp_path / "accounting")) == model.lines


def filed(path):
    write(path, whole_jobs(*(f"job{n}" for n in range(400))))
    return next(path.glob("store/attempts-*"))


def test_a_frame_outlasts_the_replacing_of_its_files_which_go_later(tmp_path, monkeypatch):
    file = filed(tmp_path)
    with FolderReader(tmp_path) as books:
        before = books.attempt_frame()
    write(tmp_path, JournalEntry(retracted=[f"job{n}" for n in range(100)]), JournalEntry())
    write(tmp_path)
    assert before.collect().height == 400
    monkeypatch.setattr(segments, "KEEP_REPLACED_SECONDS", 0)
    write(tmp_path)
    with FolderReader(tmp_path) as books:
        assert (file.exists(), books.attempt_frame().collect().height) == (False, 300)


def test_a_backup_has_the_stores_files(tmp_path):
    filed(tmp_path / "out")
    back_up(tmp_path / "out", tmp_path / "copy")
    with FolderReader(tmp_path / "copy") as books:
        assert len(list(books.attempts())) == 400


def overwrite_middle(path):
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xaa" * (len(data) // 2) + data[4 + len(data) // 2 :])


@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b""), overwrite_middle]
)
def test_a_damaged_segment_is_named_with_the_way_to_mend_it(tmp_path, damage):
    damage(filed(tmp_path))
    with (
        pytest.raises(StreamperfError, match=r"is damaged.*streamperf rebuild"),
        FolderReader(tmp_path) as books,
    ):
        books.attempt_frame().collect()


def test_a_changed_byte_is_found_by_the_sink_and_by_a_backup_until_the_file_is_put_back(tmp_path):
    file = filed(tmp_path / "out")
    whole = file.read_bytes()
    file.write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    with pytest.raises(StreamperfError, match=file.name):
        back_up(tmp_path / "out", tmp_path / "copy")
    write(tmp_path / "out")
    with FolderReader(tmp_path / "out") as books:
        assert file.name in books.caveat
    file.write_bytes(whole)
    assert write(tmp_path / "out").rotten == []
