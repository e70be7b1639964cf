"""Real traces through `run`, judged by the files themselves."""

import gzip
import json
import os
import re
import subprocess
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from types import SimpleNamespace

import pytest

from tests.formats.traces import SWF_HEADER, gwf_row, swf_row, values
from tests.support import shared, streamperf

only_in_full = pytest.mark.skipif(
    os.environ.get("STREAMPERF_TEST_FULL") != "1", reason="takes minutes; set STREAMPERF_TEST_FULL=1"
)


def run(out, *arguments, **options):
    return streamperf("run", "--in-process", "--out", out, *arguments, **options)


def gwf_rows(path):
    """Each row's values after JobID, which only counts rows."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return [values(line.split("\t")[1:]) for line in lines if line and not line.startswith("#")]


def swf_as_gwf(path):
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
    header = {key: int(value) for key, value in re.findall(r"; (UnixStartTime|Max\w+): (\d+)", text)}
    rows = [values(line.split()[1:16]) for line in text.splitlines() if not line.startswith(";")]
    rest = (-1, -1, "UNITARY", *[-1] * 10)
    return [(row[0] + header.get("UnixStartTime", 0), *row[1:], *rest) for row in rows], header


@pytest.fixture(
    scope="module",
    params=[
        "gwf/grid5000_head.gwf",
        "swf/metacentrum-wagap-2013.head.swf",
        "swf/NASA-iPSC-1993-3.1-cln.swf.gz",
        "swf/KTH-SP2-1996-2.1-cln.swf.gz",
        "swf/SDSC-BLUE-2000-4.2-cln.head.swf.gz",
        pytest.param("swf/HPC2N-2002-2.1-cln.swf.gz", marks=[only_in_full, pytest.mark.timeout(900)]),
    ],
)
def trace(request, tmp_path_factory):
    path, out = shared("data/" + request.param), tmp_path_factory.mktemp("out")
    rows, header = (gwf_rows(path), {}) if path.suffix == ".gwf" else swf_as_gwf(path)
    result = run(out, path, check=True, timeout=800)
    return SimpleNamespace(rows=rows, header=header, out=out, stderr=result.stderr)


def test_each_job_comes_back_as_one_row_with_its_values(trace):
    assert Counter(gwf_rows(trace.out / "workload.gwf")) == Counter(trace.rows)
    assert f"{len(trace.rows):,} rows read" in trace.stderr


def test_the_counters_equal_a_direct_sweep_on_the_headers_machine(trace):
    steps = []
    for submit, wait, run_time, cores, *_ in trace.rows:
        if run_time > 0 and cores > 0:
            start = submit + max(wait, 0)
            steps += [(start, cores), (start + run_time, -cores)]
    times, changes = zip(*sorted(steps), strict=True)
    busy = [0, *accumulate(changes)]
    moments = [0, *accumulate(time * change for time, change in zip(times, changes, strict=True))]

    def core_seconds_before(time):
        index = bisect_left(times, time)
        return busy[index] * time - moments[index]

    size = 60 * int((times[-1] - times[0]) // 30_000 + 1)
    start, end = (int(time // size + extra) * size for time, extra in [(times[0], 0), (times[-1], 1)])
    span = ("--from", start, "--to", end, "--window", size)
    output = streamperf("counters", "--out", trace.out, *span, "--json", check=True).stdout
    windows = [json.loads(line) for line in output.splitlines()]

    assert len(windows) == (end - start) // size
    for window in windows:
        cores = window["value"]["cores"]
        used = core_seconds_before(window["end"]) - core_seconds_before(window["start"])
        assert cores["busy"] == busy[bisect_left(times, window["end"])]
        assert window["mean"]["cores"]["busy"] == pytest.approx(used / size, abs=1e-5)
        assert cores["total"] == cores["online"] == trace.header.get("MaxProcs", 0)
        assert window["value"]["nodes"]["total"] == trace.header.get("MaxNodes", 0)


def test_the_real_qacct_reads_every_line_and_gives_the_total_run_time(trace, real_qacct):
    def qacct(*flags):
        result = subprocess.run([real_qacct, "-f", trace.out / "accounting", *flags], capture_output=True)
        assert b"ignoring" not in result.stderr + result.stdout[:10_000]
        return result.stdout

    run_times = [row[2] for row in trace.rows if row[2] >= 0]
    assert int(qacct().splitlines()[-1].split()[0]) == sum(run_times)
    assert qacct("-j").count(b"\njobnumber") == len(run_times)


ODD_ROWS = [
    gwf_row(JobID=1, WaitTime=-30, AverageCPUTimeUsed=0.33333, UsedMemory=10.5, UserID="bjørn"),
    gwf_row(JobID=2, WaitTime=-1, Status=-1, JobStructure="BoT", JobStructureParams=12),
    gwf_row(JobID=3, WaitTime=-1, RunTime=-1, NProcs=4, Status=0, UserID="李", ReqPlatform="x86,Linux,2.6"),
    gwf_row(JobID=4, WaitTime=77, RunTime=-1, NProcs=-1, Status=5, UsedResources="gpu:2"),
    gwf_row(JobID=5, RunTime=0.5, NProcs=0, Status=7, OrigSiteID="a", JobStructure=-1, UsedNetwork=1.25),
    gwf_row(JobID=6, SubmitTime=1_600_000_009, Status=2),
]


@pytest.fixture
def odd(tmp_path):
    (tmp_path / "ødd").write_text("\n".join(ODD_ROWS) + "\n", encoding="utf-8")
    return tmp_path / "ødd"


def test_odd_values_and_names_outside_ascii_come_back_under_the_c_locale(tmp_path, odd):
    ascii_only = {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    with odd.open("a", encoding="utf-8") as file:
        file.write(gwf_row(JobID=7, RunTime="å") + "\n")
    result = run(tmp_path / "out", odd, "--source", "Tromsø", env=ascii_only)
    assert Counter(gwf_rows(tmp_path / "out/workload.gwf")) == Counter(gwf_rows(odd)[:-1])
    assert "line 7: RunTime must be a number" in result.stderr
    assert json.loads((tmp_path / "out/rejected.jsonl").read_bytes())["source"] == str(odd)


@pytest.mark.parametrize("name", ["gwf", "swf"])
def test_importing_an_export_gives_the_same_export(tmp_path, odd, name):
    def export(out):
        return streamperf("export", name, "--out", out, check=True).stdout

    (tmp_path / "ties").write_text("\n".join([*SWF_HEADER, *(swf_row(n, 0, run=n) for n in range(1, 15))]))
    run(tmp_path / "first", odd, tmp_path / "ties", shared("example/events.jsonl"), check=True)
    exported = export(tmp_path / "first")
    run(tmp_path / "second", "-", input=exported, check=True)
    assert export(tmp_path / "second") == exported
    assert exported.count("\n") > 25


def test_repeated_and_overlapping_files_count_once_and_other_sources_count_too(tmp_path):
    files = {
        "early": [*SWF_HEADER, *map(swf_row, range(1, 7))],
        "late": [*SWF_HEADER, *map(swf_row, range(4, 11))],
        "other": ["; Computer: Other", *SWF_HEADER[1:], *map(swf_row, range(1, 4))],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    again = gzip.compress((tmp_path / "early").read_bytes())
    run(tmp_path / "out", *(tmp_path / name for name in files), "-", input=again, text=False, check=True)
    output = streamperf("counters", "--out", tmp_path / "out", "--json", check=True).stdout
    last = json.loads(output.splitlines()[-1])["value"]
    assert (last["jobs"]["finished"], last["cores"]["total"]) == (13, 16)
    assert len(gwf_rows(tmp_path / "out/workload.gwf")) == 13


def test_a_bad_row_shows_in_the_messages_the_summary_the_status_and_the_folder(tmp_path):
    result = run(tmp_path / "out", "-", input="\n".join([*SWF_HEADER, swf_row(1), "2 oops", swf_row(3)]))
    assert result.returncode == 1
    assert "stdin: line 5: an SWF row has 18 fields" in result.stderr and "1 bad row" in result.stderr
    rejected = json.loads((tmp_path / "out/rejected.jsonl").read_text())
    assert (rejected["source"], rejected["line"], rejected["preview"]) == ("stdin", 5, "2 oops")
    assert len(gwf_rows(tmp_path / "out/workload.gwf")) == 2


def test_the_seven_column_file_is_refused_before_anything_is_written(tmp_path):
    result = run(tmp_path / "out", shared("data/gwf/opendc_workflow_dialect.gwf"))
    assert result.returncode == 1 and not (tmp_path / "out").exists()
    assert "7 comma-separated columns" in result.stderr and "GWF has 29" in result.stderr
