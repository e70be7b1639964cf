import gzip
import os
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamperf.errors import NewerFormat, StreamperfError
from streamperf.sink import files
from streamperf.sink.batch import HEADERS
from streamperf.sink.database import CannotWrite, Origin
from streamperf.sink.files import FILES
from streamperf.sink.folder import Folder
from streamperf.sink.reader import FolderReader
from tests.sink.entries import T0, contents, data_lines, lines, whole_jobs, write

BATCHES = [whole_jobs("a", "b"), whole_jobs("c", "d", "e"), whole_jobs("f")]


class Crash(BaseException):
    pass


@contextmanager
def crashing(step, call=0, after=False, fraction=0.0):
    """End the block at that call of a step. An append gets `fraction` of its text out first."""
    real, calls = getattr(Folder, step), iter(range(1000))

    def patched(self, *arguments):
        if next(calls) != call:
            return real(self, *arguments)
        if after:
            real(self, *arguments)
        elif step == "_append":
            file, append = arguments
            file.write(append.text[: int(len(append.text) * fraction)])
        raise Crash

    with pytest.MonkeyPatch.context() as patch, suppress(Crash):
        patch.setattr(Folder, step, patched)
        yield


def resume(path, until=None):
    """What a sink does: commit the batches from the folder's own offset on."""
    with Folder(path) as folder:
        for offset in range(folder.state.offsets.get(0, 0), until or len(BATCHES)):
            folder.commit([BATCHES[offset]], {0: offset + 1})


def crash_in_second_batch(path, *how, **more):
    resume(path, until=1)
    with crashing(*how, **more):
        resume(path, until=2)
        pytest.fail("the step was never reached")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean")
    resume(path)
    assert [len(lines(path / name)) for name in FILES] == [6] * 4
    return contents(path)


CRASHES = [(step, 0, after) for step in ("_stage", "_plan", "_unstage") for after in (False, True)]
CRASHES += [
    (step, call, after) for step in ("_append", "_sync") for call in range(4) for after in (False, True)
]


@pytest.mark.parametrize(("step", "call", "after"), CRASHES)
def test_a_crash_at_any_step_repeats_loses_and_takes_back_nothing(tmp_path, clean, step, call, after):
    crash_in_second_batch(tmp_path, step, call, after, fraction=0.5)
    seen = contents(tmp_path)
    resume(tmp_path)
    assert contents(tmp_path) == clean
    assert all(clean[name].startswith(seen[name]) for name in FILES)
    with FolderReader(tmp_path) as books:
        assert next(books.windows(T0, T0 + 60, 60)).value["jobs"]["finished"] == 6


STEPS = st.sampled_from(["_stage", "_plan", "_append", "_append", "_sync", "_unstage"])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(STEPS, st.integers(0, 6), st.booleans(), st.floats(0, 1)), max_size=6))
def test_crashes_while_starting_and_recovering_change_nothing_either(tmp_path_factory, clean, crashes):
    path = tmp_path_factory.mktemp("crashes")
    for crash in crashes:
        with crashing(*crash):
            resume(path)
    resume(path)
    assert contents(path) == clean


def test_zeros_left_by_a_power_cut_are_replaced(tmp_path, clean):
    crash_in_second_batch(tmp_path, "_append", 1, fraction=0.4)
    with (tmp_path / "accounting").open("ab") as file:
        file.write(bytes(100))
    resume(tmp_path)
    assert contents(tmp_path) == clean


def test_a_plain_copy_of_a_crashed_folder_recovers(tmp_path, clean):
    crash_in_second_batch(tmp_path / "old", "_append", 2, fraction=0.5)
    resume(shutil.copytree(tmp_path / "old", tmp_path / "new"))
    assert contents(tmp_path / "new") == clean


def rename(path):
    rotated = path.rename(f"{path}.1")
    return rotated.read_bytes


def copytruncate(path):
    rotated = shutil.copy(path, path.with_name(f"{path.name}-20260131"))
    os.truncate(path, 0)
    return rotated.read_bytes


def compress(path):
    text = path.read_bytes()
    path.with_name(f"{path.name}.1.gz").write_bytes(gzip.compress(text))
    path.unlink()
    return lambda: text[: text.rfind(b"\n") + 1]


@pytest.mark.parametrize("rotate", [rename, copytruncate, compress])
def test_files_rotated_under_a_running_sink_start_again_with_their_header(tmp_path, clean, rotate):
    with Folder(tmp_path) as folder:
        folder.commit(BATCHES[:1], {})
        rotated = {name: rotate(tmp_path / name) for name in FILES}
        folder.commit([], {})
        assert contents(tmp_path) == HEADERS
        folder.commit(BATCHES[1:], {})
    for name, text in contents(tmp_path).items():
        assert data_lines(rotated[name](), text) == data_lines(clean[name])


@pytest.mark.parametrize("rotate", [rename, copytruncate, compress])
@pytest.mark.parametrize("fraction", [0, 0.5, 1])
def test_files_rotated_after_a_crash_have_each_line_once(tmp_path, clean, rotate, fraction):
    crash_in_second_batch(tmp_path, "_append", 1, fraction=fraction)
    rotated = {name: rotate(tmp_path / name) for name in FILES}
    resume(tmp_path)
    for name, text in contents(tmp_path).items():
        assert text.startswith(HEADERS[name])
        assert data_lines(rotated[name](), text) == data_lines(clean[name])


def test_a_file_taken_away_after_a_crash_gets_the_whole_batch_and_a_warning(tmp_path, clean, caplog):
    crash_in_second_batch(tmp_path, "_append", 1, fraction=0.5)
    (tmp_path / "accounting").unlink()
    resume(tmp_path)
    assert lines(tmp_path / "accounting") == data_lines(clean["accounting"])[2:]
    assert "accounting was taken out" in caplog.text


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_database_that_cannot_grow_does_not_take_the_batch(tmp_path, clean):
    with Folder(tmp_path) as folder:
        with pytest.raises(CannotWrite, match="Nothing is lost"), file_size_limit(4096):
            folder.commit(BATCHES, {0: 3})
        assert folder.state.offsets == {}
        folder.commit(BATCHES, {0: 3})
    assert contents(tmp_path) == clean


def test_a_file_that_cannot_grow_is_finished_by_the_next_commit(tmp_path, clean):
    filler = b"#\n" * 1_000_000
    with Folder(tmp_path) as folder:
        (tmp_path / "accounting").write_bytes(filler)
        with pytest.raises(CannotWrite), file_size_limit(len(filler) + 50):
            folder.commit(BATCHES, {0: 3})
        assert folder.state.offsets == {0: 3}
        folder.commit([], {})
    assert contents(tmp_path) == clean | {
        "accounting": filler + clean["accounting"][len(HEADERS["accounting"]) :]
    }


def test_a_disk_that_is_nearly_full_gets_no_half_line(tmp_path, monkeypatch):
    with Folder(tmp_path) as folder:
        usage = shutil.disk_usage(tmp_path)._replace(free=1000)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
        with pytest.raises(CannotWrite, match="No space left"):
            folder.commit(BATCHES, {0: 3})
        assert (folder.state.entries, contents(tmp_path)) == (0, HEADERS)


def test_a_second_writer_is_refused_until_the_first_leaves(tmp_path):
    with Folder(tmp_path), pytest.raises(StreamperfError, match="another sink is writing"):
        write(tmp_path)
    assert write(tmp_path, BATCHES[0]).jobs == 2


def test_the_commit_lock_holds_the_sink_back(tmp_path):
    with Folder(tmp_path) as folder, files.open_lock(tmp_path / "commit.lock") as lock:
        with files.locked(lock):
            assert not folder.reserve_commit()
        assert folder.reserve_commit()
        folder.commit(BATCHES, {})
        assert files.try_lock(lock)


def test_files_without_their_database_are_left_alone(tmp_path):
    (tmp_path / "accounting").write_text("the site's own\n")
    with pytest.raises(StreamperfError, match=r"has accounting but no sink\.db"):
        write(tmp_path)
    assert os.listdir(tmp_path) == ["accounting"]


@pytest.mark.parametrize("opener", [Folder, FolderReader])
def test_a_newer_or_damaged_database_is_refused(tmp_path, opener):
    write(tmp_path)
    with closing(sqlite3.connect(tmp_path / "sink.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(NewerFormat), opener(tmp_path):
        pass
    (tmp_path / "sink.db").write_text("not a database" * 100)
    with pytest.raises(StreamperfError, match="from a backup"), opener(tmp_path):
        pass


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (Origin("other", "1"), "cluster other, not c"),
        (Origin("c", "2"), "topics are new"),
        (None, "in-process"),
    ],
)
def test_books_cannot_move_to_another_journal(tmp_path, first, message):
    with Folder(tmp_path) as folder:
        if first:
            folder.follow(first)
        folder.commit(BATCHES, {})
        with pytest.raises(StreamperfError, match=message):
            folder.follow(Origin("c", "1"))
        assert folder.state.origin == first


def test_a_folder_with_nothing_in_it_follows_any_journal_from_its_start(tmp_path):
    with Folder(tmp_path) as folder:
        folder.follow(Origin("mistyped", "1"))
        folder.commit([], {0: 5})
        folder.follow(Origin("c", "2"))
        assert (folder.state.origin, folder.state.offsets) == (Origin("c", "2"), {})


def test_a_stopped_sink_leaves_what_a_user_who_may_only_read_needs(tmp_path):
    write(tmp_path, *BATCHES)
    assert (tmp_path / "sink.db-wal").stat().st_size == 0
    assert (tmp_path / "sink.db-shm").exists()
