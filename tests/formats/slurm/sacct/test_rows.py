from zoneinfo import ZoneInfo

import pytest

from streamperf.errors import InvalidEvent
from streamperf.formats.reading import ReadOptions
from streamperf.formats.slurm import sacct
from tests.formats.books import books, clean, kinds, read
from tests.formats.slurm.sacct.dumps import DEFAULTS, REQUEUED, RERUN, RUNNING, accounted, at, dump, events

OSLO = ZoneInfo("Europe/Oslo")


@pytest.mark.parametrize("start", ["0", "None", "Unknown", "1970-01-01T01:00:00", DEFAULTS["End"]])
def test_a_job_that_never_started_has_no_usage_and_no_date_in_1970(start):
    row = {"State": "CANCELLED by 5", "Start": start, "Elapsed": "00:00:00", "NodeList": "None assigned"}
    result = accounted(row)
    (job,) = result.jobs
    assert (job.status, job.start, job.resp, result.attempts) == ("canceled", 0, 660, [])
    assert min(event.time for event in events(row)) == at(DEFAULTS["Submit"])


@pytest.mark.parametrize(
    ("state", "code", "status", "exit_status", "reason"),
    [
        ("CANCELLED by 1001", "0:0", "canceled", 0, "cancelled"),
        ("TIMEOUT", "0:0", "failed", 0, "timeout"),
        ("NODE_FAIL", "0:0", "failed", 0, "node fail"),
        ("OUT_OF_MEMORY", "0:125", "failed", 253, "out of memory"),
        ("FAILED", "0:9", "failed", 137, ""),
        ("FAILED", "2:0", "failed", 2, ""),
        ("NEWLY_INVENTED", "0:0", "failed", 0, "newly invented"),
    ],
)
def test_only_completed_is_a_success(state, code, status, exit_status, reason):
    result = accounted({"State": state, "ExitCode": code})
    (attempt,) = result.attempts
    assert (attempt.status, attempt.exit_status, attempt.reason) == (status, exit_status, reason)
    assert result.statuses == {status: 1}


def test_a_running_job_holds_its_cores_and_does_not_end():
    given = events(RUNNING)
    assert kinds(given) == {"job.submit": 1, "work.queued": 1, "work.checkout": 1}
    assert (given[-1].cores, given[-1].nodes) == (4, ("n1", "n2"))


def test_a_suspended_job_is_charged_its_elapsed_time():
    (attempt,) = accounted({"Elapsed": "00:04:00"}).attempts
    assert (attempt.wallclock, attempt.deliver - attempt.checkout) == (240, 600)


def test_a_start_before_the_submit_is_kept():
    (job,) = accounted({"Submit": "2024-03-05T10:02:00"}).jobs
    assert (job.start, job.queued, job.resp) == (at(DEFAULTS["Start"]), at("2024-03-05T10:02:00"), 540)


def test_times_are_read_in_the_zone_given():
    result = read(sacct, dump({}), timezone=OSLO)
    assert result.events[0].time == at("2024-03-05T09:00:00")
    assert result.notes == ["times are read in the zone Europe/Oslo"]


@pytest.mark.parametrize(
    ("start", "end", "elapsed", "utc_start", "utc_end"),
    [
        ("02:40", "02:10", "00:30:00", "00:40", "01:10"),
        ("02:10", "02:40", "01:30:00", "00:10", "01:40"),
        ("02:30", "03:30", "01:00:00", "01:30", "02:30"),
        ("02:30", "03:30", "02:00:00", "00:30", "02:30"),
        ("01:50", "02:20", "01:30:00", None, "01:20"),
    ],
)
def test_elapsed_tells_the_passes_of_a_repeated_hour_apart(start, end, elapsed, utc_start, utc_end):
    day = "2024-10-27T{}:00".format
    row = {"Submit": day("01:00"), "Start": day(start), "End": day(end), "Elapsed": elapsed}
    (attempt,) = accounted(row, timezone=OSLO).attempts
    assert attempt.deliver == at(day(utc_end))
    assert attempt.checkout == at(day(utc_start) if utc_start else "2024-10-26T23:50:00")


@pytest.mark.parametrize(
    ("text", "mebibytes"),
    [("48G", 48 * 1024), ("2800Mc", 4 * 2800), ("31000Mn", 2 * 31000), ("2147486648Mn", 4 * 3000), ("0n", 0)],
)
def test_requested_memory_is_the_whole_jobs(text, mebibytes):
    assert events({"ReqMem": text})[0].attrs.get("req_memory", 0) == mebibytes * 2**20


def test_a_gpu_with_a_model_counts_once():
    row = {"AllocTRES": "cpu=32,gres/gpu:a100=2,gres/gpu=2,mem=128G,energy=18446744073709551614"}
    columns = ("JobID", "Start", "End", "AllocTRES")
    (attempt,) = books(clean(sacct, dump(row, columns=columns))).attempts
    assert (attempt.cores, attempt.resources) == (32, {"gpu": 2})


STEPS = [
    {"JobID": "7.batch", "TotalCPU": "03:04.567", "MaxRSS": "1G"},
    {"JobID": "7.0", "TotalCPU": "1-02:03:04", "MaxRSS": "3G"},
]


@pytest.mark.parametrize(
    "rows",
    [
        [{}, *STEPS],
        [*STEPS, {}],
        [{}, STEPS[0], {"JobID": "8"}, STEPS[1]],
        [{}, *STEPS, {}, *STEPS],
        [{"TotalCPU": "1-02:06:08.567"}, *STEPS],
    ],
)
def test_steps_give_their_job_its_usage_once(rows):
    attempt = accounted(*rows).attempts[0]
    assert (attempt.usage["cpu"], attempt.max_mem_usage, attempt.wallclock) == (93_968.567, 3 * 2**30, 600)


def test_each_run_of_a_requeued_job_has_its_own_steps():
    result = accounted(REQUEUED, *STEPS, RERUN, RERUN | {"JobID": "7.batch", "MaxRSS": "2G"})
    assert [attempt.max_mem_usage / 2**30 for attempt in result.attempts] == [3, 2]


def test_steps_without_their_job_are_no_jobs_and_are_mentioned():
    result = read(sacct, dump({"JobID": "6"}, *STEPS))
    assert result.events == events({"JobID": "6"})
    assert "2 steps: left out, with no row for their job" in result.notes[-1]


def test_a_dump_of_nothing_but_steps_is_reported():
    (problem,) = read(sacct, dump({"JobID": "6.0"}, {"JobID": "7.0"})).problems
    assert (problem.line, "only steps" in problem.reason) == (2, True)


def test_a_number_too_large_for_an_event_is_refused_as_invalid():
    with pytest.raises(InvalidEvent, match="is not valid"):
        read(sacct, dump({"ReqMem": "99999999999999T"}))


def test_a_followed_dump_holds_no_job_back():
    def lines():
        yield from dump({}, *STEPS).splitlines()
        pytest.fail("the reader waited for a further line")

    rows = sacct.read(lines(), ReadOptions(timezone=OSLO, following=True))
    followed = [event for _ in range(3) for event in next(rows).events]
    assert books(followed) == accounted({}, *STEPS, timezone=OSLO)
