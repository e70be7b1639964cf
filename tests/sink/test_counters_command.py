import csv
import json

import pytest
from click.testing import CliRunner

from streamperf.cli import cli
from streamperf.model.journal import JournalEntry
from tests.sink.entries import T0, write

POOL = "=x\n\x1b[2J\u2028"


@pytest.fixture
def counters(tmp_path):
    """Four cores are busy for 150 s from 22:14:30."""
    steps = [(T0, 4, 4 * 30, 1), (T0 + 180, -4, -4 * 60, 0)]
    series = ("cores.busy", "allocation:" + POOL)
    deltas = [
        (minute, name, net, area, 0, entered) for minute, net, area, entered in steps for name in series
    ]
    write(tmp_path, JournalEntry(deltas=deltas))
    return lambda *options: CliRunner().invoke(cli, ["counters", "--out", str(tmp_path), *map(str, options)])


def spans(result):
    return [
        (window["start"] - T0, window["end"] - T0) for window in map(json.loads, result.stdout.splitlines())
    ]


def test_json_csv_and_the_table_agree(counters):
    means = [2.0, 4.0, 4.0, 0.0]
    assert [
        json.loads(line)["mean"]["cores"]["busy"] for line in counters("--json").stdout.splitlines()
    ] == means
    assert [
        float(row["mean.cores.busy"]) for row in csv.DictReader(counters("--csv").stdout.splitlines())
    ] == means
    _, titles, *rows = counters("--measure", "mean", "--group", "cores").stdout.splitlines()
    assert [float(row.split()[titles.split().index("busy")]) for row in rows] == means
    assert rows[0].startswith("2023-11-14 22:14 ")


def test_a_bound_that_is_left_out_is_the_historys_on_a_whole_window(counters):
    assert spans(counters("--json", "--window", 300)) == [(-240, 60), (60, 360)]
    assert spans(counters("--json", "--window", 300, "--from", T0 + 120)) == [(120, 420)]
    assert spans(counters("--json", "--window", 300, "--to", T0 + 120)) == [(-180, 120)]
    assert len(spans(counters("--json", "--from", "2020-01-01T00:00Z"))) <= 101


def test_to_cuts_the_last_window_short(counters):
    assert spans(counters("--json", "--from", T0, "--to", T0 + 180, "--window", 120)) == [
        (0, 120),
        (120, 180),
    ]


@pytest.mark.parametrize("style", [["--group", "pools"], ["--csv"], ["--json"]])
def test_a_pools_name_stays_text(counters, style):
    text = counters(*style).stdout
    assert "=x" in text
    assert text.replace("\n", "").isprintable()
    assert ",=" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from", T0 + 1], f"such as {T0}"),
        (["--window", 90], "multiple of 60"),
        (["--from", T0, "--to", T0], "later than"),
        (["--json", "--csv"], "not both"),
        (["--measure", "entered", "--group", "cores"], "Only jobs"),
    ],
)
def test_a_wrong_question_is_a_usage_error(counters, options, message):
    result = counters(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_an_empty_history_says_so(tmp_path):
    write(tmp_path)
    result = CliRunner().invoke(cli, ["counters", "--out", str(tmp_path)])
    assert (result.exit_code, result.stdout, "no history" in result.stderr) == (0, "", True)
