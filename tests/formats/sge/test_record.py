import pytest
from msgspec.structs import replace

from streamperf.formats.sge.record import BadLine, parse_line
from tests.formats.sge.lines import UNIVA_TAIL, T, json_line, line, univa_line

CLEAN = parse_line(line())


@pytest.mark.parametrize("make", [line, univa_line])
@pytest.mark.parametrize(
    "changes",
    [
        {"category": "-l h_rt=1:00:00"},
        {"category": "-l arch=a:b", "pe_taskid": "1.node01"},
        {"category": '-l x="a:1:b"'},
        {"job_name": "pipeline:align"},
        {"account": "lab:grant"},
        {"job_name": "a:b:c", "account": "d:e", "category": "f:g"},
        {"account": "", "project": "", "category": ""},
        {"job_name": "12", "account": "34", "project": "56", "granted_pe": "78"},
    ],
)
def test_colons_and_empty_fields_shift_nothing(make, changes):
    assert parse_line(make(**changes)) == replace(CLEAN, **changes)


def test_a_category_cannot_pass_itself_off_as_the_fields_after_it():
    forged = "-l x=:0:NONE:0:0:0"
    assert parse_line(line(category=forged)) == replace(CLEAN, category=forged)


def test_a_line_of_43_fields_may_have_colons_too():
    short = line(category="-l h_rt=1:00:00").rsplit(":", 2)[0]
    assert parse_line(short) == replace(CLEAN, category="-l h_rt=1:00:00", arid=0)


def test_a_record_in_seconds_may_have_more_fields():
    assert parse_line(line() + UNIVA_TAIL + ":0:NONE:0:0:0:x") == CLEAN


def test_a_line_that_was_cut_anywhere_after_its_name_never_swallows_the_next():
    for cut in range(line().index("in_ar"), len(line())):
        with pytest.raises(BadLine):
            parse_line(line()[:cut] + line(owner="bo"))


def test_numbers_may_be_spelled_in_other_ways():
    assert parse_line(line(job_number="001", slots=" 1", ru_ixrss="", ru_utime=".01422") + " \r") == CLEAN


def test_json_has_microseconds_and_nests_its_usage_in_any_way():
    nested = parse_line(json_line(deleted_by="root@head"))
    assert (nested.submission_time, nested.start_time, nested.end_time) == (T, T + 10, T + 70)
    assert (nested.job_name, nested.cpu, nested.project, nested.deleted_by) == (
        "a: b",
        2.5,
        "NONE",
        "root@head",
    )
    flat = json_line(usage={"ru_wallclock": 60, "ru_utime": 1.5, "cpu": 2.5}, deleted_by="root@head")
    assert parse_line(flat) == nested


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (line()[:100], "at least 42 fields"),
        (line(ru_utime="nan"), "field 15, `ru_utime`, must be a number, not 'nan'"),
        (line(job_number=""), "field 6, `job_number`"),
        (line(job_name="a:5", job_number=77), "leave its number in doubt"),
        (line(category="cut here").split(" here")[0] + line(), "run together"),
        (line() + line(), "run together"),
        (univa_line() + univa_line(), "run together"),
        ('{"job_number": 1', "not JSON"),
        ('{"job_number": 1}', "no `qname`"),
        (json_line(slots=[1]), "field 35, `slots`"),
    ],
)
def test_what_cannot_be_realigned_is_refused_with_the_reason(text, reason):
    with pytest.raises(BadLine, match=reason):
        parse_line(text)
