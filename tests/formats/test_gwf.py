import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamperf.formats import gwf, swf
from streamperf.formats.reading import CheckedRow, ReadOptions, UnreadableFile
from streamperf.importing.checking import check_events
from streamperf.model.attrs import GwfFields
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import JobEnd, JobSubmit, WorkCheckout, WorkDeliver, WorkDone, WorkRequeue
from streamperf.model.intake import check_event
from tests.formats.traces import gwf_row, read, sealed_records, values
from tests.formats.written import format_row

T = 1_600_000_000


def rows_for(*events):
    records = sealed_records([check_event(event, T) for event in events])
    lines = [format_row(1, record) for record in sorted(records, key=lambda r: (r.rank, r.attempt or 0))]
    assert all(line.count("\n") == 1 for line in lines)
    return [dict(zip(gwf.FIELDS, line.split(), strict=True)) for line in lines]


def known(row):
    return {name: value for name, value in row.items() if value != "-1"}


def test_an_attempt_fills_its_row_with_means_per_processor():
    attrs = {"owner": "ana", "group": "bio", "executable": "blast", "queue": "long", "partition": "gpu"}
    attrs |= {"site": "oslo", "vo": "elixir", "project": "soil", "req_cores": 8, "req_time": 600}
    (row,) = rows_for(
        JobSubmit(time=T, job="j", attrs=attrs | {"req_memory": 8 * 2**20}),
        WorkCheckout(time=T + 7.9, job="j", client_id="n1", cores=4, resources={"gpu": 2, "disk": 0.5}),
        WorkDeliver(time=T + 67.2, job="j", max_mem_usage=2**22, usage={"ru_utime": 100, "ru_stime": 1}),
    )
    assert " ".join(row.values()) == (
        f"1 {T} 7 60 4 25.25 1024 8 600 1024 1 ana bio blast long gpu oslo oslo UNITARY -1 "
        "-1 -1 disk:0.5,gpu:2 -1 -1 -1 -1 elixir soil"
    )


def test_what_is_unknown_is_minus_one_and_never_zero():
    (row,) = rows_for(
        WorkCheckout(time=T, job="j", client_id="n1", cores=None),
        WorkDeliver(time=T + 9, job="j", exit_status=None),
    )
    assert known(row) == {"JobID": "1", "SubmitTime": str(T), "RunTime": "9", "JobStructure": "UNITARY"}


def test_lost_attempts_and_workunits_that_never_ran_have_no_run_time():
    lost, retried, never_ran = rows_for(
        JobSubmit(time=T, job="bag"),
        WorkCheckout(time=T + 1, job="bag", client_id="n1"),
        WorkRequeue(time=T + 5, job="bag"),
        WorkCheckout(time=T + 6, job="bag", client_id="n2", attempt=2),
        WorkDeliver(time=T + 9, job="bag", attempt=2),
        WorkDone(time=T + 3, job="bag", rank=1, status="canceled"),
    )
    summary = [(row["WaitTime"], row["RunTime"], row["Status"]) for row in (lost, retried, never_ran)]
    assert summary == [("1", "-1", "0"), ("1", "3", "1"), ("-1", "-1", "5")]
    assert (never_ran["JobStructure"], never_ran["JobStructureParams"]) == ("BoT", "bag")


@pytest.mark.parametrize("text", ["a b", "a\tb", "a\nb", "a\rb", "a\u2028b", "a\xa0b", "a\x1bb", 'a"b'])
def test_text_cannot_add_a_field_or_a_line(text):
    attrs = {"owner": text, "group": "", "queue": "kø", "gwf": {"ReqPlatform": text}}
    (row,) = rows_for(WorkDeliver(time=T, job="j", attrs=attrs))
    assert [row[name] for name in ("UserID", "GroupID", "QueueID", "ReqPlatform")] == [
        "a_b",
        "-1",
        "kø",
        "a_b",
    ]


def test_every_field_that_attrs_may_give_is_a_gwf_field():
    assert set(GwfFields.__annotations__) < set(gwf.FIELDS)


def numbers(largest):
    odd = st.sampled_from([-1, -1, -7, 0, 0.0001, 0.5, -2.5, 31.69])
    return odd | st.integers(0, largest) | st.floats(0, largest)


words = st.sampled_from(["-1", "a", "G1/site4", "7", "007", "gpu:2,x:1", "bjørn", "BoT", "UNITARY"])
any_row = st.fixed_dictionaries(
    dict.fromkeys(gwf.FIELDS[11:], words)
    | dict.fromkeys(gwf.FIELDS[2:4], numbers(10**6))
    | {"NProcs": st.integers(-7, 10**6)}
    | dict.fromkeys([*gwf.FIELDS[5:10], *gwf.FIELDS[20:22], *gwf.FIELDS[24:26]], numbers(10**15))
    | {"SubmitTime": st.sampled_from([100, T, T + 0.75]), "Status": st.integers(-2, 7)}
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(any_row)
def test_any_row_comes_back_with_its_values(fields):
    line = gwf_row(**fields)
    events, problems = read(gwf, [line])
    (record,) = sealed_records(events)
    assert not problems
    assert values(format_row(1, record).split()) == values(line.split())


@pytest.mark.parametrize("fields", [{}, {"WaitTime": -1}, {"WaitTime": -1, "RunTime": -1}])
def test_a_row_counts_its_own_events_so_that_it_is_sealed_at_once(fields):
    events, _ = read(gwf, [gwf_row(**fields)])
    assert isinstance(events[-1], JobEnd) and events[-1].events == len(events)


def test_a_row_that_never_ran_holds_no_cores():
    events, _ = read(gwf, [gwf_row(WaitTime=-1, RunTime=-1, NProcs=4, Status=0)])
    assert [type(event) for event in events] == [JobSubmit, WorkDone, JobEnd]


@pytest.mark.parametrize(
    "saved",
    [
        lambda row: [row.replace("\t", " ")],
        lambda row: [row.replace("\t", " \t ")],
        lambda row: [row.replace("\t", "\t\t")],
        lambda row: [row.replace("\t", ",")],
        lambda row: ["", row.replace("\t", ";") + ";;", ";" * 30],
        lambda row: ['"' + row.replace("\t", '","') + '"'],
        lambda row: [row.replace("\t-1", "\t")],
        lambda row: [row.replace("\t100\t", "\t100.0\t")],
        lambda row: ["Jobs of March", "\t".join(gwf.FIELDS).upper(), row],
    ],
)
def test_a_row_reads_the_same_however_it_was_saved(saved):
    lines = saved(gwf_row())
    assert gwf.recognise(lines)
    assert read(gwf, lines) == read(gwf, [gwf_row()])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (gwf_row().rpartition("\t")[0], "has 29 fields, and this one has 28"),
        (gwf_row(UserID="ana b").rpartition("\t")[0], "has 29 fields, and this one has 28"),
        (gwf_row(UserID="ana\tb"), "has 29 fields, and this one has 30"),
        (gwf_row(RunTime="soon"), "RunTime must be a number, not 'soon'"),
        (gwf_row(RunTime="1,5"), "write decimals with a point"),
        (gwf_row(UsedMemory="nan"), "UsedMemory must be a number"),
        (gwf_row(UsedNetwork="1e99"), "UsedNetwork must be a number of at most 18 digits"),
        (gwf_row(SubmitTime=-2), "cannot be placed in time"),
    ],
)
def test_a_bad_row_is_reported_with_its_line_and_the_rest_is_read(line, reason):
    events, (problem,) = read(gwf, ["# comment", line, gwf_row(JobID=2)])
    assert (problem.line, problem.text, len(events)) == (2, line, 4)
    assert reason in problem.reason


def test_rows_of_different_sources_are_different_jobs():
    def job(source=None, **fields):
        return read(gwf, [gwf_row(**fields)], source=source)[0][0].job

    assert len({job(), job("a"), job("b"), job(OrigSiteID="x"), job(SubmitTime=T + 1), job(RunTime=1)}) == 6


def test_the_workflow_dialect_is_refused_with_its_columns():
    with pytest.raises(UnreadableFile, match=r"4 comma-separated columns.*29 tab-separated"):
        read(gwf, ["WorkflowID, JobID, SubmitTime, RunTime", "0, 1, 16, 11"])


extreme = st.sampled_from([-2, -1, 0, 1, 2, 3, 5, 0.5, 10**8 + 1, 2 * 10**9, 10**18, "x" * 1100, "ø" * 600])


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.dictionaries(st.sampled_from(gwf.FIELDS[:18]), extreme, max_size=3))
def test_a_row_that_skips_the_check_is_what_the_check_would_give(fields):
    line = gwf_row(**fields)
    for module, text in ((gwf, line), (swf, " ".join(line.split()[:18]))):
        for row in module.read([text], ReadOptions()):
            assert fields or type(row) is CheckedRow
            if type(row) is CheckedRow:
                assert encode_msgpack(row.events) == encode_msgpack(check_events(row.events))
