import csv
import re
from zoneinfo import ZoneInfo

import pytest

from streamperf.formats import nextflow
from streamperf.formats.reading import UnreadableFile
from streamperf.formats.registry import recognise_format
from tests.formats.books import books, clean, read
from tests.support import shared

HEADER = "task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\n"
INDEX = "1\tab/01\tRNA:INDEX\tCOMPLETED\t0\t2024-03-05 10:00:00.000\t1m 20s\t1m\t150.0%\t14.2 MB\n"
FAILED = "2\tab/02\tRNA:ALIGN (s1 (left))\tFAILED\t137\t2024-03-05 10:02:00.000\t12s\t10s\t-\t-\n"
OTHER = "3\tab/03\tRNA:ALIGN (s2)\tCOMPLETED\t0\t2024-03-05 10:02:00.000\t31s\t30s\t99.0%\t1 GB\n"
RETRY = "4\tab/04\tRNA:ALIGN (s1 (left))\tCOMPLETED\t0\t2024-03-05 10:02:13.000\t21s\t20s\t99.0%\t2 GB\n"
TEN = 1709632800


def accounted(*rows, **options):
    return books(clean(nextflow, HEADER + "".join(rows), **options))


def test_the_run_is_the_job_and_each_process_a_task():
    result = accounted(INDEX, OTHER)
    (job,) = result.jobs
    assert [key.removeprefix(job.id) for key in job.work_stats] == ["_RNA:ALIGN_3", "_RNA:INDEX_1"]
    assert (job.status, job.queued, job.start, job.end) == ("finished", TEN, TEN + 20, TEN + 151)
    index = result.attempts[1]
    assert (index.wallclock, index.usage["cpu"], index.max_mem_usage) == (60, 90, 14_889_779)


def test_the_raw_form_gives_the_same_books():
    raw = HEADER + f"1\tab/01\tRNA:INDEX\tCOMPLETED\t0\t{TEN}000\t80000\t60000\t150.0\t14889779\n"
    result = read(nextflow, raw.replace("\t", ","))
    assert books(result.events) == accounted(INDEX)
    assert not any("zone" in note for note in result.notes)


def test_a_retry_is_another_attempt_of_its_workunit():
    result = accounted(INDEX, FAILED, OTHER, RETRY)
    assert [(a.rank, a.status, a.exit_status) for a in result.attempts[:2]] == [
        (2, "failed", 137),
        (2, "finished", 0),
    ]
    assert (result.statuses, result.jobs[0].workunits, result.wall) == ({"finished": 1}, 3, 120)


def test_repeated_rows_count_once():
    assert accounted(INDEX, FAILED, FAILED, RETRY, INDEX, RETRY) == accounted(INDEX, FAILED, RETRY)


def test_a_namesake_that_ran_beside_a_failure_is_no_retry():
    assert accounted(FAILED, RETRY.replace("10:02:13", "10:02:01")).jobs[0].workunits == 2


def test_a_first_attempt_with_the_name_of_a_failure_is_its_own_workunit():
    text = HEADER.replace("\n", "\tattempt\n") + (FAILED + RETRY).replace("\n", "\t1\n")
    (job,) = books(clean(nextflow, text)).jobs
    assert (job.status, job.workunits) == ("failed", 2)


def test_a_trace_that_has_grown_changes_no_earlier_total():
    early, late = (
        clean(nextflow, HEADER + rows) for rows in (INDEX + FAILED, INDEX + FAILED + OTHER + RETRY)
    )
    assert books(early, late) == books(late, early, late) == books(late)


def test_a_resumed_run_is_a_job_of_its_own_without_the_cached_work():
    resumed = read(nextflow, HEADER + INDEX.replace("COMPLETED", "CACHED") + OTHER)
    result = books(clean(nextflow, HEADER + INDEX), resumed.events)
    assert (len(result.jobs), result.wall) == (2, 90)
    assert any("1 row (line 2): CACHED" in note for note in resumed.notes)


def test_work_that_was_aborted_in_the_queue_used_nothing():
    result = accounted(INDEX, "2\tab/02\tRNA:ALIGN (s1)\tABORTED\t-\t2024-03-05 10:02:00.000\t-\t-\t-\t-\n")
    assert (result.statuses, len(result.attempts)) == ({"canceled": 1}, 1)


@pytest.mark.parametrize("tag", ["a,b", 'a"b', "a\nb"])
def test_a_delimiter_in_a_tag_shifts_nothing(tag):
    text = (HEADER + OTHER).replace("\t", ",").replace("s2", tag)
    (attempt,) = books(clean(nextflow, text)).attempts
    assert (attempt.attrs["name"], attempt.task, attempt.wallclock) == (f"RNA:ALIGN ({tag})", "RNA:ALIGN", 30)


def test_duration_tells_the_passes_of_a_repeated_hour_apart():
    row = "A\t2024-10-27 02:40:00.000\t2024-10-27 02:50:00.000\t2024-10-27 02:10:00.000\t30m\n"
    text = "process\tsubmit\tstart\tcomplete\tduration\n" + row
    (attempt,) = books(clean(nextflow, text, timezone=ZoneInfo("Europe/Oslo"))).attempts
    assert (attempt.queued, attempt.checkout, attempt.deliver) == (1729989600, 1729990200, 1729991400)


@pytest.mark.parametrize(
    ("header", "named"), [("task_id\tsubmit\trealtime", "`name`"), ("task_id\tname", "`submit`")]
)
def test_a_missing_column_is_named(header, named):
    with pytest.raises(UnreadableFile, match=named):
        read(nextflow, header)


def milliseconds(text):
    units = {"": 1, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
    return round(sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)([a-z]*)", text)))


@pytest.mark.parametrize(
    ("name", "separator"),
    [("nextflow_chipseq_trace.txt", "\t"), ("nextflow_ichnos_chipseq_raw.head.csv", ",")],
)
def test_real_traces_equal_a_direct_count(name, separator):
    text = shared(f"data/nextflow/{name}").read_text(encoding="utf-8")
    rows = list(csv.DictReader(text.splitlines(), delimiter=separator))
    assert recognise_format(text.splitlines()[:200]) == "nextflow"
    result = books(clean(nextflow, text))
    (job,) = result.jobs
    assert job.tasks == len({row["name"].split(" (")[0] for row in rows})
    assert len(result.attempts) == job.workunits == len(rows)
    assert result.wall == sum((milliseconds(row["realtime"]) + 500) // 1000 for row in rows)
