"""What Grid Engine's qacct cannot give."""

import csv
import json

import pytest

from streamperf.formats.sge.record import FIELDS
from streamperf.qacct import frames, totals, usage_report
from tests.formats.sge.lines import T, line, write

SUMMARY_RECORD = {
    *("host", "queue", "group", "owner", "project", "department", "ru_wallclock", "ru_utime", "ru_stime"),
    *(
        "ru_maxrss",
        "ru_inblock",
        "granted_pe",
        "slots",
        "cpu",
        "mem",
        "io",
        "iow",
        "maxvmem",
        "arid",
        "account",
    ),
}
YEAR = 365 * 86400


@pytest.fixture(params=[100, 2**20], ids=["a block a line", "one block"])
def accounting(request, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(totals, "FOLD_ROWS", 1)
    hour = {"end": T + 3610, "slots": 4, "granted_pe": "mpi"}
    return write(
        tmp_path / "accounting",
        [
            line(**hour, cpu=6000, ru_maxrss=500, maxvmem=9, ru_inblock=10, pe_taskid="1.node01"),
            line(**hour, cpu=1200, ru_maxrss=20, maxvmem=70, ru_inblock=5),
            line(0, 0, 0, owner="bo", failed=25, cpu=0),
            line(owner="bo", task_number=1, cpu=30),
            line(owner="bo", task_number=2, cpu=30),
            line(T + YEAR, T + YEAR, T + YEAR + 60, owner="bo", cpu=30),
        ],
    )


def picked(result, *names):
    return [tuple(json.loads(text)[name] for name in names) for text in result.stdout.splitlines()]


def test_json_has_the_twenty_fields_with_maxima_and_the_blocks_read(qacct, accounting):
    result = qacct("-f", accounting, "-o", "-P", "alpha", "--json")
    assert json.loads(result.stdout.splitlines()[0]).keys() >= SUMMARY_RECORD
    assert picked(result, "owner", "project", "host", "ru_maxrss", "maxvmem", "ru_inblock")[0] == (
        *("ana", "alpha", None),
        *(500, 70, 15),
    )


def test_parallel_tasks_add_cpu_time_but_no_core_hours(qacct, accounting):
    result = qacct("-f", accounting, "-o", "--json")
    assert picked(result, "ru_wallclock", "core_hours", "cpu_efficiency") == [
        (7200, 4, 0.5),
        (180, 0.05, 0.5),
    ]


def test_an_array_or_a_retried_job_is_one_job_and_a_reused_number_another(qacct, accounting):
    assert picked(qacct("-f", accounting, "-o", "--json"), "jobs", "records") == [(1, 2), (2, 4)]
    assert picked(qacct("-f", accounting, "--json"), "jobs", "records") == [(3, 6)]


def test_days_and_months_are_local_and_follow_the_chosen_clock(qacct, zone, tmp_path):
    # 23:59:30 on the last of November in Kathmandu.
    start = 1_701_368_070
    path = write(tmp_path / "a", [line(start, start, start + 60), line(T, 0, 0), line(0, 0, 0)])
    zone("<+0545>-5:45")
    assert picked(qacct("-f", path, "--by", "day", "--json"), "period", "ru_wallclock") == [
        ("2023-11-15", 0),
        ("2023-11-30", 60),
        ("NONE", 0),
    ]
    table = qacct("-f", path, "--by", "month", "-E", "-o").stdout.splitlines()
    assert [row.split()[:3] for row in (table[0], table[3])] == [
        ["MONTH", "OWNER", "WALLCLOCK"],
        ["2023-12", "ana", "60"],
    ]


@pytest.mark.parametrize("flags", [[], ["-o"], ["-h", "-q", "--by", "day"], ["-j"]])
def test_nothing_selected_gives_no_rows(flags, qacct, accounting):
    result = qacct("-f", accounting, "-P", "other", *flags, "--json")
    assert (result.status, result.stdout, result.stderr) == (0, "", "")


def test_a_job_is_listed_with_its_45_fields(qacct, accounting):
    listed = list(csv.DictReader(qacct("-f", accounting, "-j", 1, "-t", 2, "--csv").stdout.splitlines()))
    assert [(tuple(row), row["cpu"], row["start_time"]) for row in listed] == [(FIELDS, "30", str(T + 10))]


def test_users_text_is_neither_a_formula_nor_a_terminal_command(qacct, tmp_path):
    path = write(tmp_path / "a", [line(owner='=1+1,"x"', project="\x1b[2J", ru_utime=-1)])
    (row,) = csv.DictReader(qacct("-f", path, "-o", "-P", "--csv").stdout.splitlines())
    assert (row["owner"], row["project"], row["ru_utime"]) == ('\'=1+1,"x"', "\\x1b[2J", "-1")
    assert "\x1b" not in qacct("-f", path, "-j", "-P").stdout


def test_the_extended_table_and_the_usage_report_show_the_extras(qacct, accounting):
    assert qacct("-f", accounting, "-o", "--extended").stdout.splitlines()[2].split()[-3:] == [
        *("1", "4.000", "50.0%")
    ]
    title, _, ana, _ = map(str.split, usage_report(accounting).splitlines())
    assert title == ["OWNER", "WALLCLOCK", "CPU", "JOBS", "CORE_HOURS", "CPU_EFFICIENCY"]
    assert ana == ["ana", "7200", "7200.000", "1", "4.000", "50.0%"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-l", "h_rt=60"], "-l needs a qmaster"),
        (["-q", "*@@allhosts"], "the host group @allhosts needs a qmaster"),
        (["-b", "2023-11-15"], "-b takes a local time"),
        (["-d"], "-d needs a value"),
        (["-t", "1"], "-t option requires -j"),
    ],
)
def test_a_refusal_names_its_cause(flags, message, qacct, accounting):
    result = qacct("-f", accounting, *flags)
    assert (result.status, result.stdout) == (1, "")
    assert message in result.stderr


def test_a_spreadsheet_that_splits_at_semicolons_finds_no_formula_either(qacct, tmp_path):
    path = write(tmp_path / "a", [line(owner="ada;=1+1")])
    (row,) = csv.DictReader(qacct("-f", path, "-o", "--csv").stdout.splitlines())
    assert row["owner"] == "ada;'=1+1"
