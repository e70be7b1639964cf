import csv
import fcntl
import io
import json
import random
import subprocess
import sys

import platformdirs
import polars as pl
import pytest

from streamperf.cli.commands.export import FORMATS
from streamperf.export import table as export_table
from streamperf.export.files import Selection, open_export
from streamperf.importing.importer import Importer
from streamperf.local.run import run_in_process
from streamperf.model.attrs import Attrs
from streamperf.model.codec import encode_json
from streamperf.model.journal import JournalEntry
from streamperf.settings import Settings
from streamperf.sink.store import ordered
from tests.sink.entries import T0, attempt, contents, data_lines, lost, write
from tests.support import shared, streamperf


def export(folder, format_name, **selection):
    file = io.BytesIO()
    with open_export(folder, Selection(**selection)) as sorted_records:
        sorted_records.write(format_name, file)
    return file.getvalue()


def table(folder, **selection):
    return list(csv.DictReader(io.StringIO(export(folder, "csv", **selection).decode())))


def folder_of(path, *records):
    write(path, *(JournalEntry(attempts=[record]) for record in records))
    return path


def run(path, source):
    run_in_process(Settings(), Importer([source]), path)
    return path


@pytest.mark.parametrize("anonymise", [False, True])
@pytest.mark.parametrize("format_name", FORMATS)
def test_an_export_depends_on_the_set_of_records_alone(tmp_path, format_name, anonymise):
    attrs = {"owner": "bo", "queue": "q", "x_b": 1, "x_a": 2}
    ties = [attempt(job, rank=rank, attrs={"owner": job}) for job in "abc" for rank in (0, 1)]
    ties += [attempt("reused", wallclock=1), attempt("reused", wallclock=2), lost("d")]
    folder_of(tmp_path / "plain", *ties, attempt("e", attrs=attrs))

    random.Random(1).shuffle(ties)
    final = attempt("e", encode_json, revision=2, attrs=dict(reversed(attrs.items())))
    folder_of(tmp_path / "winding", lost("e"), lost("gone"), *ties, final)
    write(tmp_path / "winding", JournalEntry(withdrawn=[("gone", "0", 0, 1)]))
    plain, winding = (
        export(tmp_path / name, format_name, anonymise=anonymise) for name in ("plain", "winding")
    )
    assert plain == winding


@pytest.mark.parametrize("format_name", ["accounting", "gwf", "swf", "csv"])
def test_an_export_is_the_same_in_whatever_ranges_it_is_sorted(tmp_path, monkeypatch, format_name):
    rng = random.Random(1)
    records = [rng.choice([attempt, lost])(f"job{n}", queued=T0 - rng.randrange(9) * 500) for n in range(30)]
    write(tmp_path, JournalEntry(attempts=records[:20]), JournalEntry(attempts=records[20:]))
    at_once = export(tmp_path, format_name)
    monkeypatch.setattr(ordered, "RANGE_ROWS", 10)
    monkeypatch.setattr(ordered, "BATCH_ROWS", 7)
    assert export(tmp_path, format_name) == at_once


def test_the_table_has_stage_times_sizes_suspensions_and_gpus(tmp_path):
    stages = {"time_data_in": 3, "time_data_out": 1, "size_infile": (5, 6), "suspended": ((T0 + 6, T0 + 8),)}
    attrs = {"qos": "high", "billing": 4, "gpu_type": "a100"}
    folder_of(tmp_path, attempt(resources={"gpu": 2}, attrs=attrs, **stages), lost("b", queued=T0 + 9))
    names = ["wait", "runtime", "time_data_in", "size_infile", "suspended_seconds", "gpus", *attrs]
    assert [[row[name] for name in names] for row in table(tmp_path)] == [
        ["5", "6", "3", "[5,6]", "2", "2.0", "high", "4", "a100"],
        [""] * 9,
    ]


def test_rows_are_in_order_of_submit_time_within_the_range(tmp_path):
    folder_of(tmp_path, *(attempt(f"job{-n}", queued=T0 - n) for n in (2, 0, 4, 1, 3)))
    within = {"since": T0 - 3, "until": T0}
    expected = [str(T0 - n) for n in (3, 2, 1)]
    assert [row["submit"] for row in table(tmp_path, **within)] == expected
    assert [line.split(":")[8] for line in data_lines(export(tmp_path, "accounting", **within))] == expected
    rows = [line.split("\t")[:2] for line in data_lines(export(tmp_path, "gwf", **within))]
    assert rows == [[str(number), submit] for number, submit in enumerate(expected, 1)]


@pytest.mark.parametrize("anonymise", [False, True])
@pytest.mark.parametrize("format_name", ["accounting", "gwf", "swf"])
@pytest.mark.parametrize("source", ["example/events.jsonl", "data/gridengine-run/accounting"])
def test_importing_an_export_gives_the_same_export(tmp_path, source, format_name, anonymise):
    first = export(run(tmp_path / "first", shared(source)), format_name, anonymise=anonymise)
    (tmp_path / "exported").write_bytes(first)
    assert len(first.splitlines()) >= 10
    assert export(run(tmp_path / "second", tmp_path / "exported"), format_name).decode() == first.decode()


@pytest.mark.parametrize("format_name", FORMATS)
def test_anonymising_leaves_no_text_of_any_field(tmp_path, format_name):
    texts = {key: "SECRET" for key, kind in Attrs.__annotations__.items() if "str" in str(kind)}
    gwf = dict.fromkeys(["LastRunSiteID", "JobStructure", "JobStructureParams", "ReqPlatform"], "SECRET")
    fields = dict.fromkeys(["task", "owner", "client_id", "reason"], "SECRET")
    attrs = texts | {"gwf": gwf | {"WaitTime": -7}, "x_SECRET": "SECRET", "added_later": "SECRET"}
    folder_of(
        tmp_path,
        attempt("SECRET", bag=True, nodes=("SECRET",), resources={"SECRET": 1}, attrs=attrs, **fields),
    )
    exported = export(tmp_path, format_name, anonymise=True)
    if format_name == "parquet":
        exported = pl.read_parquet(exported).write_csv().encode()
    assert b"SECRET" not in exported
    assert (b"-7" if format_name != "accounting" else b":user1:") in exported


def test_anonymising_keeps_who_is_who_and_every_measurement(tmp_path):
    people = [("a", "zoe", 0), ("b", "ana", 0), ("c", "zoe", 0), ("c", "zoe", 1)]
    folder_of(
        tmp_path, *(attempt(job, rank=rank, attrs={"owner": who, "req_time": 9}) for job, who, rank in people)
    )
    plain, hidden = table(tmp_path), table(tmp_path, anonymise=True)
    assert [f"{row['job']} {row['owner']}" for row in hidden] == [
        "job1 user1",
        "job2 user2",
        *["job3 user1"] * 2,
    ]
    changed = {key for old, new in zip(plain, hidden, strict=True) for key in old if old[key] != new[key]}
    assert changed == {"job", "job_number", "owner", "client_id"}


@pytest.mark.parametrize(
    "name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "a\n=1", 'a",=1']
)
def test_no_csv_cell_becomes_a_formula(tmp_path, name):
    text = export(folder_of(tmp_path, attempt(name, exit_status=-9, attrs={"name": name})), "csv").decode()
    assert len(text.splitlines()) == 2
    cells = list(csv.reader(text.splitlines()))[1]
    assert cells.pop(list(export_table.COLUMNS).index("exit_status")) == "-9"
    assert not [part for cell in cells for part in cell.split(";") if part.strip().startswith(tuple("=+-@"))]


def test_parquet_has_the_csvs_values_with_fixed_types_and_exact_text(tmp_path, monkeypatch):
    monkeypatch.setattr(ordered, "BATCH_ROWS", 2)
    usage = {"ru_utime": 1.5, "ru_stime": 1, "failed": 25}
    attrs = {"req_time": 60, "req_memory": 2**63 - 1, "x_tag": [1], "job_number": 7}
    folder_of(
        tmp_path, lost("a"), lost("b"), attempt("c", attempt=None), attempt("=d", usage=usage, attrs=attrs)
    )
    frame = pl.read_parquet(export(tmp_path, "parquet"))
    assert frame.schema == pl.read_parquet(export(tmp_path, "parquet", until=1)).schema
    assert frame["job"].to_list() == ["a", "b", "c", "=d"]
    as_csv = pl.read_csv(export(tmp_path, "csv"), schema=frame.schema)
    assert frame.drop("job").equals(as_csv.drop("job"))
    assert frame.select("wait", "cpu", "attrs").row(-1) == (5, 2.5, '{"x_tag":[1]}')


def test_the_real_qacct_bills_the_corrected_wall_time(tmp_path, real_qacct):
    folder_of(tmp_path / "out", attempt(), attempt("b"), attempt(revision=2, wallclock=767))
    streamperf(
        "export", "accounting", "--out", tmp_path / "out", "--file", tmp_path / "corrected", check=True
    )
    report = subprocess.run([real_qacct, "-f", tmp_path / "corrected", "-o"], capture_output=True, text=True)
    assert report.stdout.splitlines()[-1].split()[:2] == ["ana", "777"]


@pytest.fixture
def swfutils():
    """A Python with SWFUtils. Its own pins are too old to build, and would clash with the project's."""
    folder = platformdirs.user_cache_path("streamperf") / "swfutils"
    folder.mkdir(parents=True, exist_ok=True)
    python = folder / "env/bin/python"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(["env", python, "-c", "import SWFUtils"], capture_output=True).returncode:
            install = [python, "-m", "pip", "install", "--retries", "1"]
            venv = [sys.executable, "-m", "venv", "--clear", folder / "env"]
            for step in (venv, [*install, "pandas>=2.2,<3"], [*install, "--no-deps", "SWFUtils==0.1.0"]):
                if (result := subprocess.run(step, capture_output=True, text=True)).returncode:
                    pytest.skip(f"cannot install SWFUtils: {result.stderr[-200:]}")
    return python


def test_an_independent_reader_opens_the_swf(tmp_path, swfutils):
    (tmp_path / "example.swf").write_bytes(
        export(run(tmp_path / "out", shared("example/events.jsonl")), "swf")
    )
    script = (
        "import json, SWFUtils; trace = SWFUtils.Reader('example.swf').read();"
        "print(json.dumps([trace.meta, trace.jobs.to_dict('list')]))"
    )
    meta, jobs = json.loads(subprocess.check_output([swfutils, "-W", "ignore", "-c", script], cwd=tmp_path))
    assert meta == {"UnixStartTime": 1700000047, "TimeZoneString": "UTC", "MaxJobs": 7, "MaxProcs": 28}
    assert jobs["job_number"] == [1, 2, 3, 4, 5, 6, 7]
    assert jobs["submit_time"] == sorted(jobs["submit_time"])
    assert sum(run_time for run_time in jobs["run_time"] if run_time > 0) == 158 + 45
    assert (set(jobs["user_id"]), set(jobs["think_time_from_preceding_job"])) == ({1, 2, 3}, {-1})


def test_the_command_never_writes_over_the_sinks_own_files(tmp_path):
    before = contents(folder_of(tmp_path, attempt()))
    result = streamperf("export", "accounting", "--out", tmp_path, "--file", tmp_path / "accounting")
    assert (result.returncode, contents(tmp_path)) == (2, before)


def test_the_command_says_when_nothing_is_in_range(tmp_path):
    result = streamperf(
        "export", "csv", "--out", folder_of(tmp_path, attempt()), "--from", "2030-01-01", check=True
    )
    assert (len(result.stdout.splitlines()), "no rows" in result.stderr) == (1, True)
