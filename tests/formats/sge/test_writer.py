import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamperf.formats.sge.record import parse_line
from streamperf.formats.writers.accounting import HEADER
from streamperf.model.attrs import Usage
from streamperf.model.limits import MAX_INT
from streamperf.model.records import AttemptRecord
from tests.formats.sge.lines import T
from tests.formats.written import format_line

TEXT_ATTRS = (
    *("queue", "hostname", "group", "owner", "name", "job_number", "account"),
    *("project", "department", "granted_pe", "category", "pe_taskid"),
)


def attempt(**changes):
    fields = {"v": 1, "job": "12", "task": "0", "rank": 0, "attempt": 1, "revision": 1, "bag": False}
    fields |= {"status": "finished", "owner": "", "attrs": {}, "client_id": "node1", "cores": 2}
    fields |= {"queued": T, "checkout": T + 5, "deliver": T + 65, "end": T + 65, "wallclock": 60}
    return AttemptRecord(**fields | changes)


def written(**changes):
    return parse_line(format_line(attempt(**changes)))


def test_an_attempt_without_attrs_fills_all_45_fields():
    assert format_line(attempt(usage={"ru_utime": 1.5, "ru_stime": 0.25}, max_mem_usage=2**20)) == (
        f"NONE:node1:UNKNOWN:UNKNOWN:12:12:sge:0:{T}:{T + 5}:{T + 65}:0:0:60:1.500000:0.250000:1024.000000"
        ":0:0:0:0:0:0:0:0.000000:0:0:0:0:0:0:NONE:defaultdepartment:NONE:2:0:1.750000:0.000000:0.000000"
        ":NONE:0.000000:NONE:1048576.000000:0:0\n"
    )


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({"status": "finished", "exit_status": None}, (0, 0)),
        ({"status": "failed", "exit_status": 3}, (0, 3)),
        ({"status": "failed", "exit_status": 0}, (100, 0)),
        ({"status": "failed", "exit_status": None, "usage": {"failed": 0}}, (100, 0)),
        ({"status": "failed", "exit_status": 0, "reason": "timeout"}, (37, 0)),
        ({"status": "failed", "exit_status": 99, "usage": {"failed": 25}}, (25, 99)),
        ({"status": "failed", "exit_status": 2**32}, (0, 2**31 - 1)),
        ({"status": "canceled", "exit_status": 0}, (100, 0)),
        ({"status": "lost"}, (25, 0)),
    ],
)
def test_only_a_success_reads_as_one(changes, codes):
    record = written(**changes)
    assert (record.failed, record.exit_status) == codes


def test_a_lost_attempt_has_no_times_and_no_usage():
    record = written(status="lost", usage={"cpu": 5.0}, max_mem_usage=9, attrs={"submission_time": T})
    assert {record.submission_time, record.start_time, record.end_time} == {0}
    assert {record.ru_wallclock, record.cpu, record.maxvmem} == {0}


def test_a_deliver_without_a_checkout_started_its_wall_time_earlier():
    record = written(checkout=None, queued=None)
    assert (record.submission_time, record.start_time, record.end_time) == (T + 5, T + 5, T + 65)


@pytest.mark.parametrize(
    ("job", "attrs", "number"),
    [("a", {"job_number": "7"}, 7), ("8", {"job_number": "x"}, 8), ("x:y", {}, 1554273565)],
)
def test_the_job_number_is_stated_or_the_id_or_derived(job, attrs, number):
    assert written(job=job, attrs=attrs).job_number == number


def test_names_that_differ_only_where_they_are_escaped_or_cut_stay_apart():
    owners = ["a:b", "a_b", "a\nb", "é" * 2000 + "1", "é" * 2000 + "2"]
    assert len({written(attrs={"owner": owner}).owner for owner in owners}) == len(owners)


texts = st.text(max_size=8) | st.sampled_from(
    [":", "\n", "#", "{", " #", "\r", "\0", "7", "acct", ":名" * 9000]
)
counts = st.sampled_from([0, 1, 2**31, 2**32, MAX_INT])


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    st.fixed_dictionaries(dict.fromkeys(TEXT_ATTRS, texts) | dict.fromkeys(("priority", "slots"), counts)),
    st.dictionaries(
        st.sampled_from(sorted(set(Usage.__annotations__) - {"iow", "failed"})), st.floats(0, 1e30)
    ),
)
def test_whatever_the_text_and_numbers_both_qaccts_find_every_field_in_place(
    real_qacct, tmp_path, attrs, usage
):
    text = format_line(attempt(attrs=attrs | {"arid": 9}, usage=usage | {"iow": 0.5}))
    assert (text.count(":"), len(text.splitlines())) == (44, 1)
    assert (parse_line(text).ru_wallclock, parse_line(text).iow, parse_line(text).arid) == (60, 0.5, 9)
    (tmp_path / "accounting").write_text(HEADER + text, encoding="utf-8")
    real = subprocess.run([real_qacct, "-f", tmp_path / "accounting", "-ar"], capture_output=True, text=True)
    row = real.stdout.splitlines()[2].split()
    assert (row[0], row[1], row[-1], real.stderr) == ("9", "60", "0.500", "")
