"""`retract`, `import --dry-run` and an import's warnings, through real Kafka."""

import asyncio
import json
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from streamperf.importing import comparing
from streamperf.importing.comparing import Comparison, common_shift
from streamperf.importing.importer import Importer
from streamperf.importing.options import ImportOptions
from streamperf.importing.runs import Run
from streamperf.kafka.control import end_input
from streamperf.kafka.records import read_table
from streamperf.kafka.topics import ensure_topics
from streamperf.model.events import WorkCheckout, WorkDeliver
from tests.formats.traces import SWF_HEADER, swf_row
from tests.importing.test_publishing import records, write
from tests.support import streamperf, wait_for

NOON = 1_748_779_200
SACCT = """JobID|User|State|ExitCode|Submit|Start|End|Elapsed|AllocCPUS|NodeList
1|ada|COMPLETED|0:0|2025-06-01T12:00:00|2025-06-01T12:01:00|2025-06-01T12:11:00|00:10:00|4|n1
2_1|bo|FAILED|1:0|2025-06-01T12:00:00|2025-06-01T12:02:00|2025-06-01T12:03:00|00:01:00|2|n2
2_2|bo|COMPLETED|0:0|2025-06-01T12:00:00|2025-06-01T12:02:00|2025-06-01T12:04:00|00:02:00|2|n2"""
NEXTFLOW = Path(__file__).parents[1] / "formats/nextflow/real/nf-trace-run1.txt"


@pytest.fixture
def sacct(tmp_path):
    return write(tmp_path / "sacct", SACCT)


@pytest.fixture
def trace(tmp_path):
    header = [SWF_HEADER[0], f"; UnixStartTime: {NOON}", SWF_HEADER[2]]
    return write(tmp_path / "trace", *header, swf_row(1), swf_row(2))


def reports(out):
    day = ("--from", NOON - 4 * 3600, "--to", NOON + 4 * 3600, "--window", 600)
    commands = [("export", "accounting"), ("export", "gwf"), ("counters", *day, "--json")]
    return [streamperf(*command, "--out", out, check=True).stdout for command in commands]


def tables(settings):
    def without_revision(value):
        return {key: inner for key, inner in json.loads(value).items() if key != "revision"}

    names = ("job-perf", "task-perf", "work-perf", "accounting")
    latest = {(name, record.key): record.value for name in names for record in records(settings, name)}
    return {key: without_revision(value) for key, value in latest.items() if value is not None}


def test_retracting_and_importing_again_leaves_no_trace_of_the_mistakes(
    settings, spawn, tmp_path, sacct, trace
):
    settings, out = replace(settings, encoding="json"), tmp_path / "out"

    def run(*args):
        return streamperf(*args, settings=settings, check=True)

    def settle():
        asyncio.run(end_input(settings))
        run("status", "--wait", 120)

    asyncio.run(ensure_topics(settings))
    spawn("worker", settings=settings)
    spawn("sink", "--out", out, settings=settings)
    assert "warning" not in run("import", sacct, trace, "--source", "lab", "--timezone", "UTC").stderr
    settle()
    right_tables, right_reports = tables(settings), reports(out)
    assert len(right_reports[1].splitlines()) == 4 + 5

    wrong_zone = (sacct, "--source", "lab", "--timezone", "+02:00")
    assert "3 runs or more that the books hold 2 h later" in run("import", *wrong_zone).stderr
    assert "'Lab' differs only in case from 'lab'" in run("import", trace, "--source", "Lab").stderr
    settle()
    assert all(wrong != right for wrong, right in zip(reports(out), right_reports, strict=True))

    assert (
        "2 jobs with 6 ended attempts and 5,520 core-seconds" in run("retract", *wrong_zone, "--yes").stdout
    )
    assert "and 1 node" in run("retract", "--source", "Lab", "--yes").stdout
    assert "warning" not in run("import", sacct, "--source", "lab", "--timezone", "UTC").stderr
    settle()
    assert tables(settings) == right_tables
    assert reports(out) == right_reports
    present = json.loads(run("tail", "--count", 1, "--json").stdout)["value"]
    assert (present["jobs"]["total"], present["cores"]["online"]) == (4, 8)


def test_a_retraction_asks_and_sees_what_no_worker_has_read(settings, sacct):
    def retract(*args, **options):
        return streamperf("retract", *args, settings=settings, **options)

    for source in ("a", "b"):
        streamperf("import", sacct, "--source", source, settings=settings, check=True)
    published = len(records(settings, "events"))
    declined, ambiguous, unknown = (
        retract("--source", "a"),
        retract("--job", 1, "--yes"),
        retract(sacct, "--yes"),
    )
    assert [result.returncode for result in (declined, ambiguous, unknown)] == [1, 1, 1]
    assert "2 jobs" in declined.stdout and "--yes" in declined.stderr
    assert "2 jobs have the number 1" in ambiguous.stderr and "lack 2 jobs" in unknown.stderr
    assert len(records(settings, "events")) == published

    assert retract("--job", 1, "--source", "a", input="y\n").returncode == 0
    assert "1 job with 2 ended attempts" in retract("--source", "a", "--yes").stdout


def test_a_retracted_file_is_followed_from_its_start(settings, spawn, trace):
    asyncio.run(ensure_topics(settings))
    follower = spawn("import", "--follow", trace, settings=settings)
    wait_for(lambda: any(b'"lines":5' in record.value for record in records(settings, "imports")))
    follower.terminate()
    follower.wait(60)
    streamperf("retract", "--source", "test", "--yes", settings=settings, check=True)
    assert asyncio.run(read_table(settings, "imports")) == {}


async def test_books_too_large_to_survey_are_still_compared(settings, sacct, monkeypatch):
    monkeypatch.setattr(comparing, "_SURVEY_SECONDS", 0)
    streamperf("import", sacct, "--timezone", "UTC", settings=settings, check=True)
    warnings = []
    comparison = Comparison(settings, warnings.append)
    await comparison.survey()
    shifted = Importer([sacct], ImportOptions(timezone=ZoneInfo("Asia/Tokyo")))
    await comparison.check([event for batch in shifted.batches() for event in batch.events])
    [warning] = warnings
    assert "9 h later" in warning


def test_a_dry_run_counts_and_warns_and_knows_a_sorted_nextflow_trace(settings, tmp_path):
    header, *rows = NEXTFLOW.read_text().splitlines()
    backwards = write(tmp_path / "backwards", header, *rows[::-1])
    streamperf("import", NEXTFLOW, "--timezone", "UTC", settings=settings, check=True)
    published = len(records(settings, "events"))
    dry = streamperf("import", "--dry-run", NEXTFLOW, "--timezone", "-03:30", settings=settings, check=True)
    assert (
        dry.stdout.startswith("Would import 1 job with 11 ended attempts") and "3.5 h earlier" in dry.stderr
    )
    assert len(records(settings, "events")) == published
    streamperf("import", backwards, "--timezone", "UTC", settings=settings, check=True)
    assert "1 job with 11" in streamperf("retract", "--source", "nextflow", settings=settings).stdout


def runs(*starts, job="j", seconds=60):
    attempts = ({"job": job, "attempt": start} for start in starts)
    return [
        Run(
            WorkCheckout(time=at["attempt"], client_id="n", **at),
            WorkDeliver(time=at["attempt"] + seconds, **at),
        )
        for at in attempts
    ]


@pytest.mark.parametrize(
    ("new", "known", "shift"),
    [
        (runs(9000), runs(3600), (5400, 1)),
        (runs(9000), runs(3600, 9000), (5400, 1)),
        (runs(3600), runs(3600), None),
        (runs(9001), runs(3600), None),
        (runs(9000), runs(3600, seconds=61), None),
        (runs(9000), runs(3600, job="k"), None),
        (runs(10800), runs(3600, 7200), None),
        (runs(3600, 7200), runs(3600, 7200), None),
    ],
    ids=["shifted", "again", "repeat", "retry", "other length", "other job", "hourly", "hourly again"],
)
def test_only_a_twin_at_a_whole_or_half_hour_is_a_shift(new, known, shift):
    assert common_shift(new, known) == shift
