"""Columns, separators and stray delimiters."""

import csv
import io
import json

import pytest

from streamperf.formats.reading import UnreadableFile
from streamperf.formats.registry import recognise_format
from streamperf.formats.slurm import sacct
from streamperf.formats.slurm.sacct.schema import COLUMNS
from tests.formats.books import books, clean, read
from tests.formats.slurm.sacct.dumps import DEFAULTS, dump, events
from tests.support import ROOT, streamperf

ROWS = [{"JobID": "6"}, {}, {"JobID": "8"}]
TEXT = dump(*ROWS)


def saved(text, **dialect):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", **dialect).writerows(line.split("|") for line in text.splitlines())
    return out.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        dump(*ROWS, columns=tuple(reversed(DEFAULTS))),
        TEXT.replace("\n", "|\n"),
        TEXT.replace("|", " | "),
        TEXT.replace("\n", "\n\n"),
        TEXT.replace("JobID", "jobid").replace("COMPLETED", "completed"),
        TEXT.replace("2024-03-05T", "2024/3/5 "),
        TEXT.replace("2024-03-05T", "05.03.2024 "),
        TEXT.replace("2024-03-05T", "5 Mar 2024 "),
        "Usage in March\n\n" + TEXT,
        dump(ROWS[0]) + dump(*ROWS[1:], columns=tuple(reversed(DEFAULTS))),
        saved(TEXT, delimiter=";"),
        saved(TEXT, delimiter="\t"),
        saved(TEXT, quoting=csv.QUOTE_ALL),
    ],
)
def test_a_dump_reads_alike_however_it_was_saved(text):
    assert recognise_format(text.splitlines()) == "sacct"
    assert clean(sacct, text) == events(*ROWS)


def test_columns_name_the_fields_of_a_dump_without_a_header():
    body = TEXT.partition("\n")[2]
    assert clean(sacct, body, columns=[f"{name.lower()}%20" for name in DEFAULTS]) == events(*ROWS)
    assert recognise_format(body.splitlines()) == "sacct"
    with pytest.raises(UnreadableFile, match="--columns"):
        read(sacct, body)


@pytest.mark.parametrize(("dropped", "named"), [({"JobID"}, "JobID"), ({"Start", "End"}, "Start, End")])
def test_a_column_that_is_needed_is_named(dropped, named):
    columns = [name for name in DEFAULTS if name not in dropped]
    with pytest.raises(UnreadableFile, match=f"no column {named}\\."):
        read(sacct, dump({}, columns=columns))


@pytest.mark.parametrize("dropped", ["Start", "End", "Elapsed", "State", "Submit"])
def test_a_column_that_can_be_done_without_is_named(dropped):
    result = read(sacct, dump({}, columns=[name for name in DEFAULTS if name != dropped]))
    assert f"no column {dropped}," in result.notes[0]
    (attempt,) = books(result.events).attempts
    assert (attempt.status, attempt.wallclock, attempt.deliver - attempt.checkout) == ("finished", 600, 600)


@pytest.mark.parametrize(
    "name", ["a|b", "|", "a|COMPLETED|0:0", 'say "hi', '"a"', "a:b", "a\nb", "a|b\n\nc|d\ne", "None"]
)
def test_a_delimiter_in_a_name_shifts_nothing(name):
    result = books(events(ROWS[0], {"JobName": name}, ROWS[2]))
    assert [job.attrs["name"] for job in result.jobs] == ["sim", name, "sim"]
    assert {(a.attrs["partition"], a.cores, a.wallclock) for a in result.attempts} == {("short", 4, 600)}


def test_a_row_that_can_be_realigned_in_two_ways_is_reported():
    columns = ("JobID", "Start", "End", "JobName", "User", "WorkDir")
    result = read(sacct, dump({"JobName": "a|b", "WorkDir": "/w"}, columns=columns))
    assert result.events == []
    assert "cannot be told what belongs to JobName, User" in result.problems[0].reason


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("7|hpc|ana|si", "4 fields for 16 columns"),
        (dump({"Elapsed": "soon"}).splitlines()[1], "Elapsed is 'soon'"),
        (dump({"Start": "05/03/2024 10:01:00"}).splitlines()[1], "put the year first"),
        (dump({"User": "a|b|c", "Partition": "x|y", "NCPUS": "4|4"}).splitlines()[1], "no realignment fits"),
    ],
)
def test_a_bad_row_is_reported_and_its_neighbours_are_read(bad, reason):
    header, first, _, last = TEXT.splitlines()
    result = read(sacct, "\n".join([header, first, bad, last]))
    assert [(problem.line, problem.text) for problem in result.problems] == [(3, bad)]
    assert reason in result.problems[0].reason
    assert result.events == events(ROWS[0], ROWS[2])


def test_names_outside_ascii_and_the_local_zone_under_lang_c(tmp_path):
    (tmp_path / "dump").write_text(dump({"JobName": "aàb 計算", "User": "jörg"}), encoding="utf-8")
    env = {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "TZ": "Asia/Tokyo"}
    result = streamperf(
        "run", "--in-process", tmp_path / "dump", "--out", tmp_path / "out", env=env, check=True
    )
    job = json.loads((tmp_path / "out/perf.jsonl").read_bytes())
    assert (job["attrs"]["name"], job["owner"], job["queued"]) == ("aàb 計算", "jörg", 1709600400)
    assert "local one (JST)" in result.stderr


def test_the_manual_gives_the_command_that_errors_give():
    assert f"columns={COLUMNS}\n" in (ROOT / "docs/formats/slurm.md").read_text(encoding="utf-8")
