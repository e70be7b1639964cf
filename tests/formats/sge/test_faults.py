"""Inputs that were once misread, and requests."""

import json
from pathlib import Path

import msgspec
import pytest

from streamperf.formats import sge
from streamperf.formats.sge.record import parse_line
from streamperf.model.events import Event
from tests.formats.books import books, clean, read
from tests.formats.sge.lines import T, json_line, line, univa_line
from tests.support import streamperf

SAMPLES = Path(__file__).with_name("samples")
# What release 05851cc made of the samples.
RELEASED = msgspec.json.decode((SAMPLES / "released.json").read_bytes(), type=dict[str, list[Event]])
MIDNIGHT, FINAL = (SAMPLES / "i4-intermediate-records.txt").read_text().splitlines()


def of(*lines):
    return books(clean(sge, "\n".join(lines)))


def sample(name):
    (path,) = SAMPLES.glob(f"{name}*")
    return path


def run(name, out):
    return streamperf("run", "--in-process", sample(name), "--out", out)


def test_a_files_name_in_front_is_a_bad_row_that_names_grep(tmp_path):
    result = run("a2", tmp_path)
    assert result.returncode == 1 and "grep -h" in result.stderr
    assert "ada" not in (tmp_path / "accounting").read_text()


@pytest.mark.parametrize("make", [line, univa_line])
@pytest.mark.parametrize("prefix", ["accounting.1:", "jan:", "17:", "old/acct:17:", "long.q:", "batch:"])
@pytest.mark.parametrize(
    "changes", [{}, {"qname": "batch"}, {"job_name": "12"}, {"account": "5"}, {"job_name": "a:b"}]
)
def test_nothing_in_front_of_a_line_bills_another_person(make, prefix, changes):
    result = read(sge, "\n".join([line(job_number=2, qname="batch"), prefix + make(**changes)]))
    assert [problem.line for problem in result.problems] == [2]


def test_a_colon_in_a_name_is_believed_once_the_first_field_is_known_to_be_a_queue():
    odd = line(qname="batch", job_name="step:two")
    assert "in doubt" in read(sge, odd).problems[0].reason
    for lines in ([line(qname="batch", job_number=2), odd], [odd.replace("-l h_rt=20", "-q batch")]):
        assert "step:two" in [attempt.attrs["name"] for attempt in of(*lines).attempts]


def test_the_listing_of_qacct_is_refused_by_name(tmp_path):
    result = run("h3", tmp_path)
    assert result.returncode and "`qacct -j`" in result.stderr and "common/accounting" in result.stderr


def test_a_limit_or_a_reschedule_is_a_failure_whoever_is_said_to_have_deleted_the_job():
    (attempt,) = of(sample("i2").read_text().strip()).attempts
    assert (attempt.status, attempt.reason) == ("failed", "timeout")
    for code, deleter, status in (
        (37, "execd@n1", "failed"),
        (25, "root@head", "failed"),
        (37, "root@head", "canceled"),
    ):
        assert of(json_line(failed=code, deleted_by=deleter)).attempts[0].status == status


def test_intermediate_records_and_the_last_one_are_one_attempt():
    other = (
        "1797811201:job_log:1797811201:delivered:7:0:NONE:r:master:n1:0:1024:1797760800:x:ada:g::d:sge:job"
    )
    memory = {}
    result = read(sge, "\n".join([MIDNIGHT, MIDNIGHT, other, FINAL]))
    assert result.problems == [] and len(result.notes) == 2
    for imports in (
        [result.events],
        [clean(sge, text, memory=memory) for text in (MIDNIGHT, FINAL)],
        [result.events, clean(sge, FINAL), clean(sge, MIDNIGHT)],
        [clean(sge, FINAL), result.events],
    ):
        (attempt,) = books(*imports).attempts
        assert (attempt.status, attempt.checkout, attempt.wallclock) == ("finished", 1797760805, 53995)
        assert attempt.usage["cpu"] == 53000


def test_a_last_record_without_its_intermediate_ones_gets_a_note():
    assert "CPU time of those is missing" in read(sge, FINAL).notes[0]


def test_the_wait_of_a_rescheduled_job_is_not_counted_from_another_jobs_end(tmp_path):
    assert "1 row (line 2): the record has no time" in run("i5", tmp_path).stderr
    shown = streamperf("job", 7, "--out", tmp_path, check=True).stdout
    assert "47% queue" in " ".join(shown.split())
    first, second = (
        one for one in of(sample("i5").read_text().strip()).attempts if one.attrs["job_number"] == 7
    )
    assert (first.end, second.checkout - second.queued) == (1798213084, 8)


def test_a_tight_parallel_jobs_efficiency_has_the_cpu_of_its_tasks(tmp_path):
    run("tight", tmp_path)
    (row,) = map(json.loads, streamperf("usage", "--out", tmp_path, "--json", check=True).stdout.splitlines())
    assert row["core_seconds"] == 48
    assert row["cpu_efficiency"] == pytest.approx((2.307308 + 2.344252 + 0.186858) / 48, abs=0.001)
    assert "10%" in streamperf("job", 33, "--out", tmp_path, check=True).stdout


@pytest.mark.parametrize(
    ("category", "seconds", "memory", "gpus"),
    [
        ("-l h_rt=600,h_vmem=2G -pe smp 4", 600, 8 * 2**30, 0),
        ("-u ana -q gpu.q -l gpu=2,m_mem_free=1.500g,s_rt=1:30:05", 5405, 6 * 10**9, 2),
        ("-l gpus=0.25,h_rt=INFINITY -soft -l h_vmem=1G,h_rt=5", None, None, 1),
        ("-scope global -hard -l ngpus=1(a100) -scope master -hard -l ngpus=0,h_vmem=1K", None, 4096, 1),
        ("-l gpu=false,gpu_mem=4G -l", None, None, 0),
    ],
)
def test_requests(category, seconds, memory, gpus):
    (attempt,) = of(line(slots=4, category=category)).attempts
    assert (attempt.attrs.get("req_time"), attempt.attrs.get("req_memory")) == (seconds, memory)
    assert attempt.resources == ({"gpu": gpus} if gpus else None)
    assert (attempt.attrs["source"], attempt.attrs["pool"]) == ("sge", "alpha")


def test_a_parallel_task_holds_no_gpus_and_each_assumption_is_counted():
    parallel = {"slots": 4, "category": "-l gpu=1"}
    lines = [line(**parallel), line(**parallel, pe_taskid="1.n1"), line(job_number=2, category="-l gpu=TRUE")]
    result = read(sge, "\n".join([*lines, line(start=T - 5, job_number=3, slots=0)]))
    assert [attempt.resources for attempt in books(result.events).attempts] == [{"gpu": 1}, None, None, None]
    assert [note.split(":")[0] for note in result.notes] == [f"1 row (line {n})" for n in (1, 3, 4, 4)]


@pytest.mark.parametrize("name", RELEASED)
def test_importing_again_corrects_what_the_release_stored_and_counts_it_once(name):
    events = clean(sge, (SAMPLES / name).read_text())
    fresh = books(events)
    for again in (books(RELEASED[name], events), books(events, RELEASED[name])):
        assert (again.jobs, again.attempts) == (fresh.jobs, fresh.attempts)


def test_qacct_finds_the_file_of_open_cluster_scheduler(tmp_path):
    (common := tmp_path / "default/common").mkdir(parents=True)
    (common / "accounting.jsonl").write_text(json_line() + "\n")
    shown = streamperf("qacct", "-o", "--json", env={"SGE_ROOT": str(tmp_path)}, check=True)
    assert json.loads(shown.stdout)["ru_wallclock"] == parse_line(json_line()).ru_wallclock == 60


def test_qacct_reports_a_line_with_a_files_name_in_front_and_bills_nobody_for_it(tmp_path):
    lines = [line(qname="batch"), line(qname="batch", job_name="a:b"), sample("a2").read_text()]
    (tmp_path / "accounting").write_text("\n".join(lines))
    shown = streamperf("qacct", "-f", tmp_path / "accounting", "-o", "--json", check=True)
    assert [(row["owner"], row["records"]) for row in map(json.loads, shown.stdout.splitlines())] == [
        ("ana", 2)
    ]
    assert "invalid entry in line 3" in shown.stderr
