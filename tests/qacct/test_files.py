"""Dialects, damage, and where the file is found."""

import codecs
import gzip
import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamperf.formats.sge.record import FIELDS, BadLine, is_skipped, parse_line
from streamperf.qacct import files, frames
from streamperf.qacct.lookup import find_job
from tests.formats.sge.lines import json_line, line, univa_line, write
from tests.support import shared, streamperf


def rows(result):
    assert result.status == 0, result.stderr
    return [json.loads(text) for text in result.stdout.splitlines()]


def wallclock(result):
    return sum(row["ru_wallclock"] for row in rows(result))


ODD_LINES = {
    "univa": univa_line(job_number=7),
    "json": json_line(job_number=7),
    "empty field": line(job_number=7, account=""),
    "colon in the category": line(job_number=7, category="-l h_rt=1:00:00"),
    "colon in the name": line(job_number=7, job_name="step:two"),
    "reporting": "1700049700:acct:" + line(job_number=7),
}


@pytest.mark.parametrize("odd", ODD_LINES.values(), ids=ODD_LINES)
def test_a_line_that_the_real_qacct_misreads_is_summed_and_listed_rightly(odd, qacct, tmp_path):
    path = write(tmp_path / "accounting", [line(owner="bo"), odd, line(owner="bo")])
    (summary,) = rows(
        qacct("-f", path, "-o", "ana", "-m", "-b", "202311151200", "-e", "202311151201", "--json")
    )
    assert (summary["ru_wallclock"], summary["records"]) == (60, 1)
    listed = qacct("-f", path, "-j", 7).stdout
    assert "start_time   Wed Nov 15 12:00:10 2023\n" in listed
    assert "ru_wallclock 60s\n" in listed


@pytest.mark.parametrize(
    ("name", "records", "seconds"),
    [
        ("gratia_2007-01-26.snippet", 7, 142),
        ("ocs_accounting-9.0.10.jsonl", 3, 9),
        ("xdmod_uge.log", 2, 12897),
    ],
)
def test_other_sites_files_are_read_whole(name, records, seconds, qacct):
    result = qacct("-f", shared(f"data/sge/{name}"), "--json")
    assert (rows(result)[0]["records"], wallclock(result), result.stderr) == (records, seconds, "")


SPOILS = st.sampled_from(["", ":", "::", ":7:", "#", "{", "\r", "\n", "1.5", "NONE", '"', "é", "\0", "-"])


@st.composite
def spoiled_lines(draw):
    fields = draw(st.sampled_from([line(job_number=7), univa_line(job_number=7, pe_taskid="1.node")])).split(
        ":"
    )
    for _ in range(draw(st.integers(0, 2))):
        place = draw(st.sampled_from([0, 4, 5, 6, 9, 13, 31, 34, 39, 40, 41, 44]))
        fields[place] = draw(SPOILS) + draw(st.sampled_from(["", fields[place]]))
    return ":".join(fields[: draw(st.sampled_from([20, 42, 43, 45, 45, 45, 99, 99]))])


@settings(derandomize=True, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck))
@given(st.lists(spoiled_lines() | SPOILS, min_size=1, max_size=8))
def test_the_fast_paths_agree_with_the_parser(tmp_path, lines):
    path = write(tmp_path / "accounting", lines)
    expected = []
    for text in path.read_bytes().decode().split("\n"):
        try:
            expected += [] if is_skipped(text) else [parse_line(text)]
        except BadLine:
            continue
    frame = frames.Block(path.read_bytes(), FIELDS).frame
    assert frame.select(FIELDS).rows() == [tuple(getattr(r, name) for name in FIELDS) for r in expected]
    assert list(find_job([path], 7, [].append)) == [record for record in expected if record.job_number == 7]


def test_records_that_ran_together_are_reported(qacct, tmp_path):
    result = qacct("-f", write(tmp_path / "accounting", [univa_line() * 2, line() * 2, line()]), "--json")
    assert (wallclock(result), result.stderr.count("invalid entry")) == (60, 2)


def test_invalid_lines_are_numbered_across_blocks_as_qacct_numbers_them(qacct, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "BLOCK_BYTES", 300)
    path = write(tmp_path / "accounting", ["", "# note", line(), line(), "", "junk", line(), line(), "junk"])
    result = qacct("-f", path, "--json")
    assert result.stderr == "".join(f"error: ignoring invalid entry in line {n}\n" for n in (3, 6))
    assert wallclock(result) == 240


def test_a_damaged_record_of_the_job_asked_for_is_mentioned(qacct, tmp_path):
    result = qacct("-f", write(tmp_path / "accounting", [line(job_number=77, priority="x")]), "-j", 77)
    assert result.status == 1
    assert "may be job 77's: field 8, `priority`" in result.stderr


def test_crlf_a_byte_order_mark_and_stray_bytes_lose_no_record(qacct, tmp_path):
    path = tmp_path / "accounting"
    path.write_bytes(codecs.BOM_UTF8 + f"{line()}\r\n{line(owner='zoë')}\r\n".encode("latin-1"))
    found = [(row["queue"], row["owner"]) for row in rows(qacct("-f", path, "-q", "-o", "--json"))]
    assert found == [("long.q", "ana"), ("long.q", "zo\ufffd")]


def test_a_line_that_is_completed_while_the_file_is_read_is_not_read_as_two(tmp_path):
    path = tmp_path / "accounting"
    path.write_text(line() + "\n" + line()[:50])
    reading = files.blocks(path, 1000)
    first = next(reading)
    write(path, [line(), line()])
    assert [first, *reading] == [f"{line()}\n{line()[:50]}".encode()]


def test_rotated_and_gzipped_files_are_read_oldest_first_and_once(qacct, tmp_path):
    names = ["accounting.2.gz", "accounting-20231101", "accounting.1", "accounting.1.gz", "accounting.bak"]
    for age, name in enumerate([*names, "accounting"]):
        data = f"{line(job_number=age)}\n".encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        os.utime(tmp_path / name, (age, age))
    listed = rows(qacct("--out", tmp_path, "--rotated", "-j", "--json"))
    assert [row["job_number"] for row in listed] == [0, 1, 2, 5]
    assert wallclock(qacct("-f", *(tmp_path / name for name in names[:2]), "--json")) == 120


def test_a_cut_gzip_file_is_an_error_and_not_a_smaller_sum(qacct, tmp_path):
    path = tmp_path / "accounting.gz"
    path.write_bytes(gzip.compress(f"{line()}\n".encode() * 100)[:-20])
    result = qacct("-f", path)
    assert (result.status, result.stdout) == (1, "")
    assert "damaged gzip file" in result.stderr


def test_without_a_file_it_reads_the_sinks_and_else_grid_engines(qacct, tmp_path, monkeypatch):
    monkeypatch.delenv("SGE_ROOT", raising=False)
    assert "Give -f FILE" in qacct().stderr
    (tmp_path / "cell/common").mkdir(parents=True)
    write(tmp_path / "cell/common/accounting", [line()])
    monkeypatch.setenv("SGE_ROOT", str(tmp_path))
    monkeypatch.setenv("SGE_CELL", "cell")
    assert wallclock(qacct("--json")) == 60
    write(tmp_path / "accounting", [line(), line()])
    monkeypatch.setenv("STREAMPERF_OUT", str(tmp_path))
    assert wallclock(qacct("--json")) == 120


def test_a_pipe_is_read_and_names_outside_ascii_work_in_the_c_locale():
    result = streamperf(
        *("qacct", "-f", "/dev/stdin", "-j", "1", "-o", "zoë"),
        input=line(owner="zoë") + "\n",
        env={"LANG": "C", "LC_ALL": "C", "PYTHONPROFILEIMPORTTIME": "1"},
        check=True,
    )
    assert "owner        zoë " in result.stdout
    assert "qacct.lookup" in result.stderr
    assert "polars" not in result.stderr
