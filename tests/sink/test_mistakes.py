"""An operator's mistakes with the folder. The books stay right, or it is said how to mend them."""

import errno
import fcntl
import os
import shutil
from types import SimpleNamespace

import psutil
import pytest

from streamperf.errors import StreamperfError
from streamperf.model.journal import AttemptKey, JournalEntry
from streamperf.sink import rebuild
from streamperf.sink.backup import back_up
from streamperf.sink.files import FILES
from streamperf.sink.folder import Folder
from streamperf.sink.problems import problems_of
from streamperf.sink.reader import FolderReader
from tests.sink.entries import attempt, contents, lines, lost, perf, whole_jobs, write
from tests.sink.test_folder import Crash, crash_in_second_batch, resume
from tests.support import streamperf


def rewrite(path):
    return rebuild.rewrite_files(path, lambda done, total: None)


def problems(path):
    return [problem.code for problem in problems_of(write(path), path)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    path = tmp_path_factory.mktemp("made")
    resume(path / "out", until=1)
    back_up(path / "out", path / "older")
    resume(path / "out")
    return path


@pytest.fixture
def out(made, tmp_path):
    return shutil.copytree(made / "out", tmp_path / "out")


@pytest.mark.parametrize("removed", [["sink.lock"], ["sink.lock", "commit.lock"]])
def test_of_two_sinks_that_a_removed_lock_let_in_only_one_writes(tmp_path, removed):
    with Folder(tmp_path) as first:
        for name in removed:
            (tmp_path / name).unlink()
        write(tmp_path, whole_jobs("a"))
        with pytest.raises(StreamperfError, match="another sink"):
            first.commit([whole_jobs("a")], {})
    assert [len(lines(tmp_path / name)) for name in FILES] == [1] * 4
    assert write(tmp_path).jobs == 1


def test_a_sink_makes_its_removed_lock_again(tmp_path):
    with Folder(tmp_path) as folder:
        (tmp_path / "sink.lock").unlink()
        folder.commit([], {})
        with pytest.raises(StreamperfError, match="another sink"):
            write(tmp_path)


def test_an_older_database_alone_is_refused_until_the_files_are_written_again(made, out):
    shutil.copy(made / "older/sink.db", out)
    with pytest.raises(StreamperfError, match=r"could write them twice.*rebuild --files"):
        resume(out)
    assert contents(out) == contents(made / "out")
    assert "Wrote perf.jsonl" in streamperf("rebuild", "--files", "--out", out, check=True).stderr
    resume(out)
    assert (contents(out), problems(out)) == (contents(made / "out"), [])


@pytest.mark.parametrize("name", ["accounting", "workload.gwf", "perf.jsonl"])
def test_an_older_file_alone_is_a_problem_until_it_is_written_again(made, out, name):
    shutil.copy(made / "older" / name, out)
    assert problems(out) == problems(out) == ["files_altered"]
    aside = rewrite(out)
    assert (contents(out), problems(out)) == (contents(made / "out"), [])
    assert (aside / name).read_bytes() == (made / "older" / name).read_bytes()


def test_a_line_taken_out_of_the_middle_is_noticed(out):
    text = (out / "accounting").read_text().splitlines(keepends=True)
    (out / "accounting").write_text("".join(text[:5] + text[6:]))
    assert problems(out) == ["files_altered"]


def test_an_older_file_is_noticed_after_a_crash_too(made, tmp_path):
    crash_in_second_batch(tmp_path, "_append", 1, fraction=0.5)
    (tmp_path / "accounting").write_text(
        "".join((made / "older/accounting").read_text().splitlines(True)[:-1])
    )
    assert problems(tmp_path) == ["files_altered"]


def empty(path):
    os.truncate(path, 0)


@pytest.mark.parametrize("damage", [os.unlink, empty])
@pytest.mark.parametrize("opener", [Folder, FolderReader])
def test_a_database_that_is_gone_is_never_taken_for_empty_books(made, out, damage, opener):
    damage(out / "sink.db")
    with pytest.raises(StreamperfError, match="streamperf rebuild"), opener(out):
        pass
    assert contents(out) == contents(made / "out")


@pytest.mark.parametrize("damage", ["delete", "empty", "overwrite", "move the folder"])
def test_a_running_sink_stops_when_its_database_is_taken_from_it(made, out, damage):
    with Folder(out) as folder:
        match damage:
            case "delete":
                os.unlink(out / "sink.db")
            case "empty":
                empty(out / "sink.db")
            case "overwrite":
                shutil.copy(made / "older/sink.db", out)
            case _:
                out = out.rename(out.with_name("moved"))
        with pytest.raises(StreamperfError, match=r"under the running sink|is damaged"):
            folder.commit([whole_jobs("late")], {})
    assert contents(out) == contents(made / "out")


def test_files_written_again_have_the_latest_revisions_and_count_corrections_anew(tmp_path):
    write(
        tmp_path,
        JournalEntry(
            attempts=[attempt("a"), lost("b"), attempt("c"), lost("d")], jobs=[perf("a"), perf("c")]
        ),
        JournalEntry(
            attempts=[attempt("a", revision=2, wallclock=7)],
            jobs=[perf("a", revision=2)],
            withdrawn=[AttemptKey("b", "0", 0, 1)],
            retracted=["c"],
        ),
    )
    rewrite(tmp_path)
    late = [attempt("a", revision=3), attempt("b", revision=2), attempt("d", revision=2)]
    assert write(tmp_path).corrected == {}
    assert write(tmp_path, JournalEntry(attempts=late)).corrected == {"accounting": 1, "workload.gwf": 1}
    billed = [
        (fields[4], int(fields[13]))
        for fields in (line.split(":") for line in lines(tmp_path / "accounting"))
    ]
    assert billed == [("a", 7), ("d", 0), ("b", 10), ("d", 10)]
    assert [row.split("\t")[0] for row in lines(tmp_path / "workload.gwf")] == ["1", "2", "3", "4"]
    assert len(lines(tmp_path / "perf.jsonl")) == 1


def test_files_that_were_being_written_again_at_a_kill_are_not_trusted(made, out):
    def killed(done, total):
        raise Crash

    with pytest.raises(Crash):
        rebuild.rewrite_files(out, killed)
    assert problems(out) == ["files_altered"]
    rewrite(out)
    assert contents(out) == contents(made / "out")


def test_nothing_is_rebuilt_under_a_running_sink_or_where_no_kafka_has_the_books(out):
    with Folder(out):
        for mend in (rewrite, rebuild.empty_for_refill):
            with pytest.raises(StreamperfError, match="another sink"):
                mend(out)
    with pytest.raises(StreamperfError, match="in-process"):
        rebuild.empty_for_refill(out)
    with pytest.raises(StreamperfError, match="not a sink's folder"):
        rebuild.empty_for_refill(out.parent)


def test_a_folder_works_by_the_rules_of_nfs(tmp_path, monkeypatch):
    """There an exclusive lock needs a file that is open for writing, and machines share no memory."""

    def flock(file, operation, real=fcntl.flock):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        real(file, operation)

    mounts = [
        SimpleNamespace(mountpoint=at, fstype=kind) for at, kind in (("/", "ext4"), (str(tmp_path), "nfs4"))
    ]
    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    with Folder(tmp_path / "out") as folder:
        folder.commit([whole_jobs("a")], {})
        back_up(tmp_path / "out", tmp_path / "copy")
        assert not list(tmp_path.glob("out/sink.db-*"))
    with FolderReader(tmp_path / "copy") as books:
        assert books.job_count() == 1


def test_a_file_system_without_locks_is_refused_with_what_to_do(tmp_path, monkeypatch):
    def flock(file, operation):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(StreamperfError, match="on a local disk"):
        write(tmp_path)
