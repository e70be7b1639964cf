"""What version 1 stored must always open."""

import subprocess

import pytest

from streamperf.errors import NewerFormat
from streamperf.model.codec import decode_record, encode_msgpack
from streamperf.model.journal import JournalEntry
from streamperf.sink.database import Gap
from streamperf.sink.files import FILES
from streamperf.sink.progress import PROGRESS_VERSION, SinkProgress
from streamperf.sink.reader import FolderReader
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


def test_version_1_progress_is_read_and_a_newer_one_refused():
    progress = decode_record((SAMPLES / "sink-progress.msgpack").read_bytes(), SinkProgress, PROGRESS_VERSION)
    assert (progress.offsets, progress.gaps, progress.live(T0 + 1)) == ({0: 3}, [Gap(1, 0, 5)], True)
    with pytest.raises(NewerFormat):
        decode_record(encode_msgpack({"v": PROGRESS_VERSION + 1}), SinkProgress, PROGRESS_VERSION)
