"""Folders that release 05851cc made, beside what it exported from them."""

import csv
import io
import json
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing

import msgspec
import polars as pl
import pytest

from streamperf.sink import files
from streamperf.sink.reader import FolderReader
from tests.export.test_files import export
from tests.sink.entries import contents, whole_jobs, write
from tests.support import ROOT


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ROOT / "tests/samples/v1/sink-exports.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def version(folder):
    with closing(sqlite3.connect(folder / "sink.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def old_columns(text, width):
    """The last is JSON, whose keys may come in another order."""
    rows = list(csv.reader(io.StringIO(text)))
    return [rows[0][:width], *([*row[: width - 1], json.loads(row[width - 1] or "{}")] for row in rows[1:])]


def assert_exports_the_same(old, kind="export", formats=("accounting", "gwf", "swf", "csv")):
    for name in formats:
        before = (old / f"{kind}.{name}").read_bytes().decode()
        after = export(old / "folder", name, anonymise=kind == "anonymous").decode()
        if name == "csv":
            width = before.partition("\n")[0].count(",") + 1
            before, after = old_columns(before, width), old_columns(after, width)
        else:
            before, after = before.splitlines(), after.splitlines()
        assert len(before) > 50
        for line, expected in zip(after, before, strict=True):
            assert line == expected


def test_a_folder_upgrades_when_it_is_read_and_gives_the_same_answers(old, caplog):
    folder = old / "folder"
    before = contents(folder)
    assert_exports_the_same(old)
    assert_exports_the_same(old, "anonymous")
    assert (version(folder), contents(folder), "upgrading" in caplog.text) == (2, before, True)
    expected = json.loads((old / "windows.json").read_text())
    with FolderReader(folder) as books:
        found = msgspec.to_builtins(list(books.windows(expected[0]["start"], expected[-1]["end"], 7 * 3600)))
    for window, known in zip(found, expected, strict=True):
        for measure in ("value", "mean", "entered"):
            assert known[measure].items() <= window[measure].items()
    assert write(folder, whole_jobs("new")).altered == []


def test_attempts_gain_the_stage_times_and_sizes_of_their_workunits(old):
    rows = pl.read_parquet(export(old / "folder", "parquet")).filter(pl.col("time_data_in") > 0)
    assert set(rows.select("time_data_in", "size_infile", "size_outfile").rows()) == {(12, "[5,6]", "[9]")}
    assert (rows["runtime"] == rows["deliver"] - rows["checkout"] - 12).all()


def test_a_folder_whose_old_sink_still_runs_is_read_and_left_as_it_is(old):
    with files.open_lock(old / "folder/sink.lock") as lock, files.locked(lock):
        assert_exports_the_same(old, formats=["gwf"])
    assert version(old / "folder") == 1


KILLED = """
import os, sqlite3, sys
from streamperf.sink.folder import Folder
from streamperf.sink.store import segments

def connect(*arguments, real=sqlite3.connect, **options):
    db = real(*arguments, **options)
    db.set_trace_callback(lambda statement: statement.strip().startswith(sys.argv[2]) and os._exit(9))
    return db

sqlite3.connect, segments.FILE_BYTES = connect, 1
Folder(sys.argv[1]).__enter__()
"""


def test_an_upgrade_that_is_killed_at_one_step_after_another_loses_nothing(old):
    folder = old / "folder"
    for step in ("INSERT INTO segments", "DELETE FROM history", "COMMIT", "VACUUM"):
        assert (
            subprocess.run([sys.executable, "-c", KILLED, folder, step], capture_output=True).returncode == 9
        )
        assert version(folder) == (2 if step == "VACUUM" else 1)
    size = (folder / "sink.db").stat().st_size
    write(folder)
    assert_exports_the_same(old, formats=["accounting"])
    assert len(list(folder.glob("store/*"))) == 3
    assert (folder / "sink.db").stat().st_size < size


@pytest.mark.parametrize("name", ["accounting", "gwf", "swf", "csv", "parquet"])
def test_a_stored_submit_time_that_is_no_date_breaks_no_export(old, name):
    exported = export(old / "far", name, since=1_700_000_000, until=1_700_000_001)
    if name == "parquet":
        assert pl.read_parquet(exported).select("submit", "wallclock").rows() == [(1_700_000_000, 9)]
    else:
        assert (b"\t1e+19\t" if name == "gwf" else b"1700000000") in exported
