import json
import time
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from streamperf.formats import pbs
from streamperf.formats.reading import ReadOptions
from streamperf.formats.registry import recognise_format
from streamperf.model.events import WorkCheckout
from tests.formats.books import books, clean, read
from tests.formats.pbs.logs import T, ended, entry, message, started
from tests.support import streamperf, wait_for


def of(*lines, **options):
    return books(clean(pbs, "\n".join(lines), **options))


@pytest.mark.parametrize(
    ("fields", "cores", "gpus"),
    [
        ({"exec_host": "n1/0*8+n2/0*8"}, 16, 0),
        ({"exec_host": "n1/3+n1/2+n2/0", "R_ncpus": 1}, 3, 0),
        ({"exec_host": "n1/0-3,7+n2/1", "exec_gpus": "n1-gpu/0-1+n2-gpu/3"}, 6, 3),
        ({"exec_host": "n1/0*0", "R_ncpus": 48, "R_ngpus": 4}, 48, 4),
        ({"exec_host": None, "R_nodes": "2:ppn=8:gpus=1+n7:ppn=4"}, 20, 2),
        ({"exec_host": None, "R_select": "2:ncpus=8:ngpus=2+ncpus=1"}, 17, 4),
        ({"used_ncpus": 4, "R_gpu": "a100"}, 4, 0),
    ],
)
def test_cores_and_gpus_in_each_dialect(fields, cores, gpus):
    (attempt,) = of(ended(**fields)).attempts
    assert (attempt.cores, (attempt.resources or {}).get("gpu", 0)) == (cores, gpus)


def test_requests_and_usage():
    asks = {"R_walltime": "1:00:00", "R_mem": "2gb", "etime": T + 4, "account": '"lab b"', "project": "alpha"}
    (attempt,) = of(ended(**asks, used_cput="00:01:30", used_mem="12.5M", used_vmem="2kw")).attempts
    assert attempt.attrs.items() >= {"req_time": 3600, "req_memory": 2**31, "eligible": T + 4}.items()
    assert (
        attempt.attrs.items()
        >= {"account": "lab b", "project": "alpha", "source": "pbs", "job_number": 7}.items()
    )
    assert (attempt.max_mem_usage, attempt.usage) == (12.5 * 2**20, {"cpu": 90, "maxvmem": 16384})


@pytest.mark.parametrize("name", ["a b", "x user=bo", "it's", 'say "hi', "a;b", "x start=5 Exit_status=9"])
def test_a_jobs_name_cannot_change_who_is_billed_or_for_what(name):
    (attempt,) = of(ended(jobname=name)).attempts
    assert (attempt.owner, attempt.checkout, attempt.wallclock, attempt.status) == (
        "ana",
        T + 10,
        60,
        "finished",
    )


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"Exit_status": 3}, ("failed", 3, "")),
        ({"Exit_status": 271, "R_walltime": "00:01:00"}, ("failed", 143, "timeout")),
        ({"Exit_status": -27}, ("failed", -27, "out of memory")),
    ],
)
def test_outcomes(fields, outcome):
    (attempt,) = of(ended(**fields)).attempts
    assert (attempt.status, attempt.exit_status, attempt.reason) == outcome


def test_a_job_deleted_while_it_runs_is_canceled_and_billed_even_over_midnight():
    first, second = [started(), entry(T + 65, "D", 7, "requestor=ana@login")], ended(Exit_status=271)
    memory = {}
    for result in (
        of(*first, second),
        books(clean(pbs, "\n".join(first), memory=memory), clean(pbs, second, memory=memory)),
    ):
        assert [(one.status, one.wallclock) for one in result.attempts] == [("canceled", 60)]
        assert result.statuses == {"canceled": 1}


def test_a_rerun_that_torque_logs_without_usage_is_a_lost_attempt_and_a_note():
    lines = [started(), entry(T + 30, "R", 7), started(start=T + 40), ended(start=T + 40)]
    result = read(pbs, "\n".join(lines))
    assert [(one.status, one.end) for one in books(result.events).attempts] == [
        ("lost", T + 30),
        ("finished", T + 70),
    ]
    assert "no usage for a run that is rerun" in result.notes[0]


def test_runs_that_a_file_leaves_open_are_told_once():
    memory = {}
    first, second = (read(pbs, f"{started(n)}\n{started(9)}\n{ended(9)}", memory=memory) for n in (1, 2))
    assert first.notes[0].startswith("1 job: running at the file's end") and second.notes == []


def test_a_suspended_job_holds_nothing_meanwhile():
    lines = [started(), entry(T + 20, "z", 7), entry(T + 50, "r", 7), ended(used_walltime="00:00:30")]
    assert [(one.wallclock, one.suspended) for one in of(*lines).attempts] == [(30, ((T + 20, T + 50),))]


def test_an_array_is_one_job_and_its_deleted_elements_end():
    result = of(
        entry(T, "Q", "7[]", message(array_indices="1-4")),
        ended("7[1]"),
        entry(T + 80, "D", "7[2-4]", "requestor=ana@login"),
        ended("7[]", end=T + 80, exec_host=None),
    )
    (job,) = result.jobs
    assert sorted(work.status for work in job.work_stats.values()) == ["canceled"] * 3 + ["finished"]
    assert result.wall == 60


def test_two_servers_and_two_sources_keep_their_jobs_apart():
    assert len(of(ended(), ended().replace(".head;", ".other;")).jobs) == 2
    assert len(books(clean(pbs, ended(), source="east"), clean(pbs, ended(), source="west")).jobs) == 2


def test_the_servers_zone_is_taken_from_the_log_and_not_from_the_reader():
    zone = ZoneInfo("America/Denver")
    lines = [entry(T - 50, "Q", 6, "queue=batch", zone), entry(T - 20, "D", 6, zone=zone), started(zone=zone)]
    (job,) = of(*lines, timezone=ZoneInfo("Asia/Tokyo")).jobs
    assert (job.queued, job.end) == (T - 50, T - 20)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (ended()[:107], "cut short"),
        (ended()[:90] + ended(8), "run together"),
        (ended(used_walltime="1h"), "`resources_used.walltime` must be a duration"),
        (ended(R_ncpus="1.200"), "`Resource_List.ncpus` must be"),
        (ended().replace("11/15/2023", "15/11/2023"), "month first"),
        (entry(T, "Q", "7[]", message(array_indices="1-999999999")), "250,000"),
    ],
)
def test_a_bad_line_is_located_and_its_neighbours_go_on(line, reason):
    result = read(pbs, "\n".join([ended(1), line, ended(2)]))
    (problem,) = result.problems
    assert problem.line == 2 and reason in problem.reason
    assert books(result.events).wall == 120


def test_it_is_recognised_and_read_after_grep_or_a_spreadsheet():
    quoted = ";".join(f'"{cell}"' for cell in ended().split(";"))
    for text in ("20231115:" + ended(), quoted, ended().replace("11/15/2023", "2023-11-15")):
        assert recognise_format([text]) == "pbs"
        assert of(text).wall == 60


def test_a_followed_line_is_yielded_before_the_next_is_read():
    lines = iter([entry(T, "Q", 7, "queue=batch"), started(), "never read"])
    rows = pbs.read(lines, ReadOptions(timezone=UTC, following=True))
    assert [next(rows).line, type(next(rows).events[-1]), next(lines)] == [1, WorkCheckout, "never read"]


def test_following_the_folder_of_daily_files_gives_live_counters(settings, spawn, tmp_path):
    def shows(queued, running, finished):
        shown = streamperf("tail", "--json", "--count", 1, settings=settings)
        jobs = json.loads(shown.stdout)["value"]["jobs"] if shown.stdout else {}
        return [jobs.get(state) for state in ("queued", "running", "finished")] == [queued, running, finished]

    now = int(time.time()) - 200
    queued = [entry(now, "Q", job, message(now)) for job in (1, 2, 3)]
    (tmp_path / "20231115").write_text("\n".join([*queued, started(1, now, now + 5), ""]))
    spawn("worker", settings=settings)
    spawn("import", tmp_path, "--follow", settings=settings)
    wait_for(lambda: shows(2, 1, 0))
    (tmp_path / "20231116").write_text(f"{ended(1, now, now + 5, now + 60)}\n{started(2, now, now + 61)}\n")
    wait_for(lambda: shows(1, 1, 1))
