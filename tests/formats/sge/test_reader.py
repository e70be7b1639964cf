import contextlib
import itertools
import json
import random
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from streamperf.errors import InvalidEvent
from streamperf.formats import sge
from streamperf.formats.reading import CheckedRow, Problem, ReadOptions, Row
from streamperf.formats.sge.record import FIELDS, is_skipped, parse_line
from streamperf.formats.writers.accounting import HEADER
from streamperf.importing.checking import check_events
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import WorkCheckout
from streamperf.model.intake import check_event
from tests.formats.sge.lines import T, json_line, line, univa_line, write
from tests.support import shared, streamperf

DAY = 86400
RUN = "data/gridengine-run/accounting"


def events(lines, source=None):
    return [event for row in sge.read(lines, ReadOptions(source)) for event in row.events]


def jobs(lines, source=None):
    return {event.job for event in events(lines, source)}


@pytest.fixture
def run(tmp_path):
    """Takes files, each a list of lines, through the pipeline."""

    def through(*files, name="out"):
        paths = [write(tmp_path / f"{name}{number}", lines) for number, lines in enumerate(files)]
        out = tmp_path / name
        streamperf("run", "--in-process", *paths, "--out", out, check=True)
        assert not (out / "rejected.jsonl").read_text()
        perf = map(json.loads, (out / "perf.jsonl").read_text().splitlines())
        return SimpleNamespace(
            out=out,
            source=paths[0],
            jobs={job["id"]: job for job in perf},
            records=records((out / "accounting").read_text().splitlines()),
        )

    return through


def records(lines):
    return [parse_line(text) for text in lines if not is_skipped(text)]


def numbered(result, number):
    (job,) = (job for job in result.jobs.values() if job["attrs"]["job_number"] == number)
    return job


@pytest.mark.parametrize(
    "name",
    [
        *("gratia_2007-01-26.snippet", "wynton_accounting.head", "xdmod_uge.log"),
        *("ocs_accounting-9.0.10.jsonl", "ocs_accounting-9.1.7.jsonl"),
    ],
)
def test_a_real_file_has_the_jobs_and_the_wall_time_of_a_direct_count(name, run):
    lines = [text for text in shared(f"data/sge/{name}").read_text().splitlines() if text[0] != "#"]
    if name.endswith("jsonl"):
        direct = [
            (row["job_number"], row["usage"]["rusage"]["ru_wallclock"]) for row in map(json.loads, lines)
        ]
    else:
        direct = [(text.split(":")[5], int(float(text.split(":")[13]))) for text in lines]
    result = run(lines)
    assert len(result.jobs) == len(dict(direct))
    assert sum(record.ru_wallclock for record in result.records) == sum(seconds for _, seconds in direct)


def test_all_45_fields_of_a_real_run_survive_and_the_real_qacct_agrees(run, real_qacct):
    # The real qacct misreads the one colon in a category, which the sink escapes.
    lines = shared(RUN).read_text().replace("|a:b", "|a%3Ab").splitlines()
    result = run(lines)
    assert sorted((result.out / "accounting").read_text().splitlines()[4:]) == sorted(lines[4:])
    for flags in ([], ["-m"], ["-h", "-q", "-g", "-o", "-P", "-D", "-pe", "-slots", "-ar"]):
        ours, theirs = (
            subprocess.check_output([real_qacct, "-f", path, *flags])
            for path in (result.out / "accounting", result.source)
        )
        assert ours == theirs


def test_the_jobs_of_a_real_run_have_their_attempts_and_outcomes(run):
    result = run(shared(RUN).read_text().splitlines())
    assert len(result.jobs) == 72
    for number, queued in ((7, 1798194386), (9, 1798194392), (10, 1798194393)):
        job = numbered(result, number)
        assert (job["status"], job["queued"]) == ("finished", queued)
        assert [work["attempts"] for work in job["work_stats"].values()] == [2]
    assert (numbered(result, 24)["workunits"], numbered(result, 24)["status"]) == (12, "failed")
    assert (numbered(result, 11)["status"], numbered(result, 11)["start"]) == ("failed", 0)
    assert numbered(result, 33)["queued"] == 1798194416


def test_shuffled_and_overlapping_files_give_the_same_books(run):
    lines = shared(RUN).read_text().splitlines()[4:]
    whole = run(lines)
    random.Random(1).shuffle(lines)
    parts = run(lines[60:], lines[:70], lines[20:90], name="parts")
    assert Counter(map(repr, parts.records)) == Counter(map(repr, whole.records))
    assert parts.jobs == whole.jobs


def test_a_parallel_task_adds_usage_but_holds_no_cores(run):
    lines = [
        line(
            T + 15, T + 20, T + 60, slots=8, granted_pe="mpi", pe_taskid=f"{n}.node01", cpu=40, exit_status=n
        )
        for n in (1, 2)
    ]
    result = run([*lines, line(slots=8, granted_pe="mpi", cpu=1)])
    assert sum(record.cpu for record in result.records) == 81
    assert numbered(result, 1)["status"] == "finished"
    window = streamperf(
        *("counters", "--out", result.out, "--from", T, "--to", T + 120, "--window", 120, "--json"),
        check=True,
    )
    assert json.loads(window.stdout)["mean"]["cores"]["busy"] == 8 * 60 / 120


def test_records_that_nearly_coincide_are_all_kept_and_never_conflict(run):
    lines = [
        line(end=T + 10, failed=25, exit_status=99),
        line(submit=T + 10, end=T + 10),
        line(job_number=2),
        line(job_number=2, hostname="node02"),
        line(job_number=2, cpu=5),
        line(T, 0, 0, job_number=3, failed=26),
        line(T, T, T + 5, job_number=3),
        line(start=T - 50, job_number=4),
        line(end=0, ru_wallclock=0, failed=19, job_number=5),
        line(0, 0, 60, job_number=6),
    ]
    result = run(lines)
    assert Counter(map(repr, result.records)) >= Counter(map(repr, records(lines[:5] + lines[6:])))
    assert len(result.records) == len(lines)
    assert [numbered(result, n)["status"] for n in (1, 3, 5)] == ["finished", "finished", "failed"]


def test_a_reused_number_or_another_source_is_another_job():
    later = line(T + 40 * DAY, T + 40 * DAY, T + 41 * DAY)
    assert len(jobs([line(), later, line(owner="bo"), line(job_name="other")])) == 4
    assert not jobs([line()], "east") & jobs([line()], "west")


def test_identities_stay_as_they_are_so_that_a_file_imported_again_after_an_upgrade_adds_nothing():
    deliver = events([line()])[2]
    assert (deliver.job, deliver.attempt) == ("sge:1:3f1000ac", 3565262440885445)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (line(failed=37), "failed"),
        (line(T, 0, 0, failed=28), "failed"),
        (line(T, 0, 0), "canceled"),
        (json_line(failed=100, exit_status=137, deleted_by="root@head"), "canceled"),
        (univa_line(failed=100).replace(":NONE:NONE:668", ":NONE:ana@head:668"), "canceled"),
        (univa_line(), "finished"),
    ],
)
def test_a_failure_code_or_no_start_is_not_a_success(text, status):
    assert {event.status for event in events([text]) if hasattr(event, "status")} == {status}


def test_a_record_that_never_started_has_no_usage_and_no_date_in_1970():
    timeless = [line(0, 0, 0, failed=code, job_number=code) for code in (25, 8)]
    found = events([timeless[0], line(T, 0, T + 9, failed=26, cpu=5), timeless[1]])
    assert {event.time for event in found} == {T, T + 9}
    assert not any(isinstance(event, WorkCheckout) for event in found)
    assert [(e.wallclock, e.usage) for e in found if hasattr(e, "usage")] == [
        (None, {"failed": code}) for code in (25, 26, 8)
    ]


def test_a_suspended_job_is_charged_the_wall_time_that_its_record_states():
    assert events([line(ru_wallclock=45)])[2].wallclock == 45


def test_the_dialects_give_the_same_events():
    assert events([univa_line()]) == events([line()])
    assert replace(events([json_line()])[0], job="") == replace(events([line()])[0], job="")


def test_each_row_is_yielded_before_the_next_line_is_read():
    lines = iter([line(), line(0, 0, 0), "never read"])
    rows = sge.read(lines, ReadOptions())
    assert [next(rows).line, next(rows).line, next(lines)] == [1, 2, "never read"]


def test_a_bad_line_is_located_and_its_neighbours_go_on():
    found = list(sge.read(["# note", "", line(), *line(category="a\nb").split("\n"), line()], ReadOptions()))
    assert [(type(item), item.line) for item in found] == [
        (CheckedRow, 3),
        (Problem, 4),
        (Problem, 5),
        (CheckedRow, 6),
    ]
    assert [type(item) for item in sge.read([line(0, 0, 0)], ReadOptions())] == [Problem]


def test_it_is_recognised_from_any_record_or_the_header_alone():
    assert all(map(sge.recognise, (["Accounting", line()], [json_line()], HEADER.splitlines())))
    others = ([], ["# JobID SubmitTime"], ['{"type": "job.submit", "job": "1", "time": 1}'], ["a:b|c:d"])
    assert not any(map(sge.recognise, others))


ODD = ["", "-1", "1e30", "1e400", "nan", "9" * 19, "9" * 5000, ":", "1.5", "{", "²", "null"]


@st.composite
def damaged_lines(draw):
    separator, text = draw(st.sampled_from([(":", line()), (":", univa_line()), (" ", json_line())]))
    parts = text.split(separator)
    for _ in range(draw(st.integers(1, 3))):
        value = draw(st.sampled_from(ODD) | st.text(max_size=5))
        parts[draw(st.integers(0, len(parts) - 1))] = value + "," * (separator == " ")
    return separator.join(parts)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(damaged_lines() | st.text(), max_size=4))
def test_any_text_gives_events_or_a_located_problem(lines):
    sge.recognise(lines)
    found = list(sge.read(lines, ReadOptions()))
    assert sorted(item.line for item in found) == [
        n for n, text in enumerate(lines, 1) if not is_skipped(text)
    ]
    for event in (event for item in found if isinstance(item, Row) for event in item.events):
        # The importer turns this refusal into a Problem.
        with contextlib.suppress(InvalidEvent):
            assert check_event(event, T) == event


@pytest.mark.parametrize("make", [line, univa_line])
def test_a_row_that_skips_the_check_would_have_passed_it_unchanged(make):
    values = [*ODD, "0", "2000000000", "99999999999", "9" * 18, "1e29", "x" * 1025, "é" * 600, "NONE"]
    values += ["-l gpu=999999,h_vmem=9999999T,h_rt=999999:0:0,gpu_type=a", "-l gpu=1,h_vmem=1G,h_rt=5"]
    bases = [
        {"slots": 4},
        {"start_time": 0, "end_time": 0, "failed": 26},
        {"exit_status": -1, "ru_wallclock": 0},
    ]
    vouched = 0
    for base, name, value in itertools.product(bases, FIELDS, values):
        for row in sge.read([make(**base | {name: value})], ReadOptions()):
            if type(row) is CheckedRow:
                vouched += 1
                assert encode_msgpack(check_events(row.events)) == encode_msgpack(row.events), (name, value)
    assert vouched > 1000
