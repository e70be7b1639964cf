"""What each version stored must always open. The samples are never written again."""

import gzip
import subprocess

import msgspec
import pytest

from streamperf.errors import NewerFormat
from streamperf.kafka.pieces import Joiner
from streamperf.model.codec import decode_record, encode_msgpack
from streamperf.model.journal import JOURNAL_VERSION, JournalEntry
from streamperf.sink.database import Gap
from streamperf.sink.files import FILES
from streamperf.sink.progress import PROGRESS_VERSION, SinkProgress
from streamperf.sink.reader import FolderReader
from tests.export.test_files import export
from tests.sink.entries import T0, attempt, lines, write
from tests.support import ROOT

SAMPLES = ROOT / "tests/samples/v1"


def test_a_version_1_folder_that_stopped_in_a_commit_is_finished_and_continued(tmp_path):
    subprocess.run(["tar", "-xzf", SAMPLES / "sink-folder.tar.gz", "-C", tmp_path], check=True)
    state = write(tmp_path, JournalEntry(attempts=[attempt("b", revision=2, wallclock=30)]))
    assert (state.origin.cluster, state.offsets, state.corrected["accounting"]) == ("streamperf", {0: 3}, 2)
    assert [len(lines(tmp_path / name)) for name in FILES] == [2] * 4
    with FolderReader(tmp_path) as books:
        assert [job.job for job in books.jobs(owner="ana").jobs] == ["a", "b"]
        assert [record.wallclock for record in books.job("a").attempts] == [20]
        assert next(books.windows(T0, T0 + 60, 60)).mean["jobs"]["finished"] == 1.5


def test_a_version_2_folder_that_stopped_in_a_commit_has_the_books_of_its_journal(tmp_path):
    """40 jobs of 20 s, with j0 corrected to 50 s and j1 retracted; a lost attempt that spoke again; `last`."""
    old, new, samples = tmp_path / "old", tmp_path / "new", SAMPLES.with_name("v2")
    old.mkdir()
    subprocess.run(["tar", "-xJf", samples / "sink-folder.tar.xz", "-C", old], check=True)
    records = msgspec.msgpack.decode(gzip.decompress((samples / "journal.msgpack.gz").read_bytes()))
    journal = [decode_record(Joiner().add(record), JournalEntry, JOURNAL_VERSION) for record in records]
    assert [entry.follows for entry in journal] == [0, *(entry.mark for entry in journal[:-1])]
    assert write(old).marks == {0: journal[-1].mark}
    write(new, *journal)
    for folder in (old, new):
        state = write(folder, JournalEntry(attempts=[attempt("j2", revision=2, wallclock=25)]))
        assert (state.jobs, state.corrected["accounting"], state.altered) == (41, 4, [])
        assert [len(lines(folder / name)) for name in FILES] == [43, 42, 42, 1]
        with FolderReader(folder) as books:
            assert books.attempt_frame().collect()["wallclock"].sum() == 37 * 20 + 50 + 25 + 30
            assert [job.job for job in books.jobs(search="LAS").jobs] == ["last"]
            assert [record.size_infile for record in books.job("j3").attempts] == [(5, 6)]
            assert (
                next(books.windows(T0, T0 + 60, 60)).mean["cores"]["busy"] == (2 * (38 * 20 + 50) + 60) / 60
            )
    assert export(old, "csv") == export(new, "csv")


def test_version_1_progress_is_read_and_a_newer_one_refused():
    progress = decode_record((SAMPLES / "sink-progress.msgpack").read_bytes(), SinkProgress, PROGRESS_VERSION)
    assert (progress.offsets, progress.gaps, progress.live(T0 + 1)) == ({0: 3}, [Gap(1, 0, 5)], True)
    with pytest.raises(NewerFormat):
        decode_record(encode_msgpack({"v": PROGRESS_VERSION + 1}), SinkProgress, PROGRESS_VERSION)
