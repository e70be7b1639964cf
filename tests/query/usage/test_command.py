"""`streamperf usage` and `job` on dumps of a real Slurm 22.05, against what its sreport said."""

import csv
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamperf.cli import cli
from tests.query.books import write_books
from tests.web.scenario import NASTY, attempt

SLURM = Path(__file__).with_name("slurm")
TRES = {"cpu": "core_seconds", "gres/gpu": "gpu_seconds", "billing": "billing_seconds"}


def run(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def imported(out, name):
    run("run", "--in-process", SLURM / name, "--timezone", "UTC", "--out", out)
    return out


def rows(out, *arguments):
    return list(map(json.loads, run("usage", "--out", out, "--json", *arguments).stdout.splitlines()))


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("workload") / "out", "sacct-wide.txt")


@pytest.fixture(scope="module")
def month_end(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("month") / "out", "month-end.sacct")


def test_accounts_and_users_equal_sreport(workload):
    lines = (SLURM / "sreport-account-user.txt").read_text().splitlines()[4:]
    expected = {
        (row["Account"], row["Login"], row["TRES Name"]): int(row["Used"])
        for row in csv.DictReader(lines, delimiter="|")
        if row["Account"] != "science"
    }
    found = {
        (row.get("account", "root"), row.get("owner", ""), tres): row[figure]
        for by in ("", "account", "account,owner")
        for row in rows(workload, "--by", by)
        for tres, figure in TRES.items()
        if row["core_seconds"]
    }
    assert found == expected


def test_the_months_equal_sreport_but_for_the_suspension_whose_place_is_not_known(month_end):
    sreport = {
        ("bio", "2026-11"): (316, 124, 1556),
        ("bio", "2026-12"): (42, 28, 322),
        ("ops", "2026-11"): (71, 0, 71),
        ("ops", "2026-12"): (49, 0, 49),
        ("physics", "2026-11"): (264, 10, 420),
        ("physics", "2026-12"): (40, 0, 52),
    }
    found = {
        (row["account"], row["month"]): tuple(row[name] for name in TRES.values())
        for row in rows(month_end, "--by", "account,month", "--timezone", "UTC")
    }
    # Job 10 ran on two cores for 19 of its 53 s, of which 14 were in December.
    moved = found["physics", "2026-11"][0] - 264
    assert abs(moved) <= 2 * 14
    assert found == sreport | {
        ("physics", "2026-11"): pytest.approx((264 + moved, 10, 420)),
        ("physics", "2026-12"): pytest.approx((40 - moved, 0, 52)),
    }


def test_a_time_without_a_zone_is_in_the_reports(month_end):
    november = ("--to", "2026-12-01", "--where", "account=ops", "--timezone")
    assert [row["core_seconds"] for row in rows(month_end, *november, "UTC")] == [71]
    assert [row["core_seconds"] for row in rows(month_end, *november, "America/New_York")] == [120]
    assert rows(month_end, *november, "Europe/Berlin") == []


def test_the_table_has_hours_and_a_total_and_the_csv_neither(workload, tmp_path):
    (rates := tmp_path / "rates.toml").write_text('currency = "EUR"\ncore_hour = 36')
    asked = ("usage", "--out", workload, "--by", "account", "--rates", rates, "--top", 2)
    heading, *body, note = run(*asked).stdout.splitlines()
    assert heading.endswith("COST EUR") and note == "The total includes 1 more row."
    assert [(cells[0], cells[3], cells[-1]) for cells in map(str.split, body)] == [
        *(("bio", "0.09", "3.40"), ("physics", "0.08", "2.75"), ("TOTAL", "0.20", "7.34"))
    ]
    table = list(csv.DictReader(run(*asked, "--csv", "--sort", "cost:asc").stdout.splitlines()))
    assert [(row["core_seconds"], row["cost"]) for row in table] == [("119", "1.19"), ("275", "2.75")]
    assert list(table[0])[:13] == [
        *("account", "jobs", "attempts", "core_seconds", "gpu_seconds", "billing_seconds", "cpu_seconds"),
        *("cpu_efficiency", "memory_efficiency", "wasted_core_seconds", "wait_p50", "wait_p95", "cost"),
    ]


def test_users_text_stays_text(tmp_path):
    odd = {"attrs": {"owner": "=cmd()", "name": NASTY, "x_^a.*$": "é"}}
    write_books(tmp_path, attempt("j", 0, 9, checkout=odd))
    keys = ("--by", "owner,name,x_^a.*$")
    assert list(rows(tmp_path, *keys)[0].values())[:3] == ["=cmd()", NASTY, "é"]
    for options, count in (((), 3), (("--csv",), 2)):
        lines = run("usage", "--out", tmp_path, *keys, *options).stdout.splitlines()
        assert len(lines) == count and all(map(str.isprintable, lines))
    assert lines[1].startswith("'=cmd()")


def test_missing_work_is_told_loudly_after_the_rows(tmp_path):
    write_books(tmp_path, attempt("done", 0, 9) + attempt("on", 0, None))
    (tmp_path / "running.json").unlink()
    result = run("usage", "--out", tmp_path, "--json", status=3)
    assert json.loads(result.stdout)["core_seconds"] == 9
    assert result.stderr.startswith("INCOMPLETE: ") and "1 running workunit" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--by user", "Did you mean owner?"),
        ("--where account", "a filter is KEY=VALUE"),
        ("--where month=2026-1", "such as"),
        ("--sort cost", "without rates"),
        ("--timezone Mars/Olympus", "there is no time zone"),
        ("--from 2026-02-01 --to 2026-01-01", "must run forward"),
        ("--from yesterweek", "--from"),
        ("--utilisation --by owner", "one period"),
        ("--utilisation --from 61", "whole minutes"),
    ],
)
def test_a_wrong_question_is_explained(workload, arguments, message):
    assert message in run("usage", "--out", workload, *arguments.split(), status=2).stderr


@pytest.mark.parametrize(("name", "number", "task", "rank"), [("14_3", "14", "0", 3), ("23+1", "23", "1", 0)])
def test_job_finds_an_element_by_slurms_name_and_by_its_raw_id(workload, name, number, task, rank):
    dump = csv.DictReader((SLURM / "sacct-wide.txt").read_text().splitlines(), delimiter="|")
    raw_id = next(row["JobIDRaw"] for row in dump if row["JobID"] == name)
    for asked in (name, raw_id, f"alpha:{name}"):
        job = json.loads(run("job", asked, "--out", workload, "--json").stdout)
        assert (job["job"]["job_number"], job["element"]["task"], job["element"]["rank"]) == (
            number,
            task,
            rank,
        )
