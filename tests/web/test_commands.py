import json
import subprocess

import pytest
from msgspec.structs import replace

from streamperf.local.ports import free_port
from tests.support import streamperf, wait_for
from tests.web.scenario import ENDED, JOBS, NASTY, ODD_ID, OPEN, T, attempt, publish


@pytest.fixture
def run(server):
    def run(*arguments, status=0, **changes):
        result = streamperf(*arguments, settings=replace(server.settings, **changes))
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()
        return result

    return run


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def no_kafka():
    return {"broker": f"127.0.0.1:{free_port()}"}


def test_tail_prints_a_header_and_aligned_values(run):
    titles, headings, row = run("tail", "--group", "jobs", "--pool", NASTY, "--count", 1).stdout.splitlines()
    assert len(titles) == len(headings) == len(row)
    assert headings.split()[1:10] == [
        "conf",
        "queue",
        "run",
        "done",
        "fail",
        "canc",
        "total",
        "guar",
        "alloc",
    ]
    assert list(map(int, row.split()[1:10])) == [*JOBS.values(), 8, 0]


def test_tail_gives_new_values_on_each_line(run):
    first, *rest = objects(run("tail", "--json", "--count", 3))
    assert first["value"]["jobs"] == JOBS and NASTY in first["value"]["pools"]
    assert all(line["time"] > first["time"] or line["stale"] for line in rest)


def test_tail_shows_the_last_closed_window_at_once(run):
    [window] = objects(run("tail", "--windows", "--json", "--pool", "bio", "--count", 1))
    assert window["end"] - window["start"] == 60 and set(window["value"]["pools"]) <= {"bio"}


def test_jobs_lists_from_kafka_alone(run):
    assert [row["job"] for row in objects(run("jobs", "--json"))] == OPEN + ENDED
    table = run("jobs", "--state", "ended", "--limit", 2)
    assert len(table.stdout.splitlines()) == 3 and "<script>" in table.stdout
    assert "--limit 0" in table.stderr


def test_stuck_jobs_say_why(run):
    _, overdue, stranded = run("jobs", "--stuck").stdout.splitlines()
    assert overdue.startswith("overdue") and "1 workunit past the requested time" in overdue
    assert stranded.startswith("stranded") and stranded.endswith("1 workunit on unreachable n2")


def test_a_sealed_job_is_explained_by_its_number_alike_from_kafka_and_from_the_folder(server, run):
    text = run("job", 4711).stdout
    assert text == run("job", 4711, "--out", server.out, **no_kafka()).stdout
    words = [line.split() for line in text.splitlines()]
    assert [
        "map",
        "finished",
        "4",
        "45s",
        "8s",
        "2m28s",
        "4s",
        "5s",
        "20s",
        "1m40s",
        "75%",
        "1",
        "GiB",
    ] in words
    assert ["map", "2", "1", "n1", "5s", "yes", "out", "of", "memory", "(exit", "137)"] in words
    assert "Stragglers: 1, on n10 (1 of its 1)" in text
    assert "25% of the 4 GiB requested" in text


def test_any_text_in_a_job_stays_text(run):
    assert run("job", ODD_ID).stdout.count("<script>") >= 5
    assert objects(run("job", ODD_ID, "--json"))[0]["job"]["name"] == NASTY


def test_a_running_job_is_explained_and_has_no_perf_record_yet(run):
    assert "1 queued, 1 running on 4 cores" in run("job", "healthy").stdout
    assert "is running" in run("job", "healthy", "--perf", status=1).stderr
    assert objects(run("job", "mr", "--dialect", "awe"))[0]["work_stats"]["mr_map_0"]["done"] == T + 30


def test_the_folder_alone_lists_sealed_jobs(server, run):
    listed = objects(run("jobs", "--out", server.out, "--json", **no_kafka()))
    assert [row["job"] for row in listed] == [ODD_ID, "mr"]
    assert "Leave out --out" in run("jobs", "--out", server.out, "--stuck", status=2, **no_kafka()).stderr


def test_mistakes_are_explained(run):
    assert "has no job nothing" in run("job", "nothing\udcff", status=1).stderr
    assert "no cluster named other" in run("jobs", status=1, cluster="other").stderr
    assert "Kafka" in run("tail", status=1, **no_kafka()).stderr


def test_a_job_whose_end_is_undone_is_no_longer_listed_as_ended(server, run):
    """This and the next change the scenario."""
    publish(server.settings, attempt("unsealed", T + 180, None, attempt=2))
    wait_for(lambda: "unsealed" in server.job_ids(state="running"))
    assert [row["job"] for row in objects(run("jobs", "--state", "ended", "--json"))] == [ODD_ID, "mr"]


def test_stale_values_are_said_to_be_so_and_are_not_repeated(server, run, spawn):
    tail = spawn("tail", "--json", settings=server.settings, stdout=subprocess.PIPE)
    assert tail.stdout.readline()
    server.roles.roles[0].child.stop(30)
    wait_for(lambda: "No worker has published" in tail.log.read_text())
    late = run("tail", "--json", "--count", 3)
    assert [line["stale"] for line in objects(late)] == [True]
    assert late.stderr.count("stale:") == 1
    assert "stale:" in run("jobs", "--state", "running").stderr
    tail.terminate()
    times = [json.loads(line)["time"] for line in tail.stdout]
    assert len(times) == len(set(times))
