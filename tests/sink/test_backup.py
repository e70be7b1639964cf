import os
import threading

import pytest

from streamperf.errors import StreamperfError
from streamperf.sink.backup import back_up
from streamperf.sink.files import FILES
from streamperf.sink.folder import Folder
from tests.sink.entries import contents, lines, whole_jobs, write
from tests.sink.test_folder import crash_in_second_batch, resume
from tests.support import streamperf


def test_backups_taken_while_the_sink_commits_each_stand_at_one_moment(tmp_path):
    done = threading.Event()

    def keep_committing(folder):
        while not done.wait(0.001):
            offset = folder.state.offsets.get(0, 0)
            folder.commit([whole_jobs(f"job{offset}")], {0: offset + 1})

    with Folder(tmp_path / "out") as folder:
        writer = threading.Thread(target=keep_committing, args=[folder])
        writer.start()
        try:
            backups = []
            while len(backups) < 8 or len(lines(folder.path / "accounting")) < 8:
                backups.append(tmp_path / f"backup{len(backups)}")
                back_up(folder.path, backups[-1])
        finally:
            done.set()
            writer.join()
    for backup in backups:
        offset = write(backup).offsets.get(0, 0)
        assert [len(lines(backup / name)) for name in FILES] == [offset] * 4


def test_the_backup_of_a_crashed_sink_recovers_as_the_sink_does(tmp_path):
    crash_in_second_batch(tmp_path / "out", "_append", 1, fraction=0.5)
    back_up(tmp_path / "out", tmp_path / "backup")
    resume(tmp_path / "out")
    resume(tmp_path / "backup")
    assert contents(tmp_path / "backup") == contents(tmp_path / "out")


def test_a_backup_is_as_private_as_the_folder(tmp_path):
    write(tmp_path / "out", whole_jobs("a"))
    modes = {".": 0o750, "accounting": 0o640, "sink.db": 0o600}
    for name, mode in modes.items():
        (tmp_path / "out" / name).chmod(mode)
    streamperf("backup", "--out", tmp_path / "out", tmp_path / "backup", check=True)
    assert {name: (tmp_path / "backup" / name).stat().st_mode & 0o777 for name in modes} == modes


def test_a_backup_overwrites_nothing_and_a_failed_one_leaves_nothing(tmp_path, monkeypatch):
    write(tmp_path / "out", whole_jobs("a"))
    with pytest.raises(StreamperfError, match="not empty"):
        back_up(tmp_path / "out", tmp_path / "out")
    with pytest.raises(StreamperfError, match="not a sink's folder"):
        back_up(tmp_path / "typo", tmp_path / "backup")
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError):
        back_up(tmp_path / "out", tmp_path / "backup")
    assert os.listdir(tmp_path) == ["out"]
