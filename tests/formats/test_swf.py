import pytest

from streamperf.formats import gwf, swf
from streamperf.formats.reading import UnreadableFile
from streamperf.model.events import JobEvent, JobSubmit, NodeStatus
from tests.formats.traces import SWF_HEADER, gwf_row, read, sealed_records, swf_row
from tests.formats.written import format_row, swf_text

T = 1_600_000_000


def submits(lines, **options):
    return [event for event in read(swf, lines, **options)[0] if isinstance(event, JobSubmit)]


def nodes(*header):
    return [event for event in read(swf, [*header, swf_row()])[0] if isinstance(event, NodeStatus)]


def test_a_row_becomes_a_job_with_totals_over_its_processors():
    (record,) = sealed_records(read(swf, [*SWF_HEADER, swf_row()])[0])
    assert (record.queued, record.checkout, record.deliver) == (T + 10, T + 15, T + 115)
    assert (record.cores, record.usage, record.max_mem_usage) == (2, {"cpu": 63.38}, 4 * 2**20)
    assert record.attrs == {
        "source": "test",
        "job_number": 1,
        "owner": "7",
        "group": "3",
        "queue": "1",
        "req_cores": 2,
        "req_time": 3600,
    }


def test_absolute_submit_times_ignore_the_start_in_the_header():
    assert submits([*SWF_HEADER, swf_row(submit=T + 10)]) == submits([*SWF_HEADER, swf_row(submit=10)])


def test_a_bad_first_row_does_not_make_the_times_absolute():
    assert submits([*SWF_HEADER, swf_row(submit=T * 1000), swf_row(2)])[0].time == T + 20


def test_a_start_in_milliseconds_refuses_the_file():
    with pytest.raises(UnreadableFile, match="must be in seconds"):
        submits([f"; UnixStartTime: {T}000", swf_row()])


def test_a_trace_with_no_date_says_so():
    notes = []
    assert submits([swf_row()], note=notes.append)[0].time == 10
    assert any("1970" in note for note in notes)


@pytest.mark.parametrize(
    ("header", "cores"),
    [
        (["; MaxNodes: 3", "; MaxProcs: 10"], [4, 3, 3]),
        (["; MaxProcs: 10 (2 of them fat)"], [10]),
        ([";maxnodes:2"], [1, 1]),
        (["; MaxNodes: 1000000", "; MaxProcs: 2000000"], [2_000_000]),
        (["; MaxProcs: -1"], []),
    ],
)
def test_the_header_gives_the_machine(header, cores):
    found = nodes(f"; UnixStartTime: {T}", *header)
    assert [(node.time, node.cores) for node in found] == [(T, count) for count in cores]
    assert len({node.node for node in found}) == len(cores)


def test_two_machines_that_both_number_from_one_stay_apart():
    def job(*header, source=None, run=100):
        return submits([*header, swf_row(run=run)], source=source)[0].job

    jobs = [job(), job(run=7), job(source="a"), job("; Computer: SP2"), job(f"; UnixStartTime: {T}")]
    jobs += [job("; Computer: SP2", f"; Installation: {site}") for site in ("KTH", "CTC")]
    assert len(set(jobs)) == len(jobs)


def test_a_jobs_identity_does_not_depend_on_its_position():
    assert submits([*SWF_HEADER, swf_row(1), swf_row(2)])[1:] == submits([*SWF_HEADER, swf_row(2)])


def test_joined_files_each_keep_their_own_header():
    first, second = [*SWF_HEADER, swf_row()], ["; Computer: Other", f"; UnixStartTime: {T + 900}", swf_row()]
    assert submits(first + second) == submits(first) + submits(second)


def test_a_late_header_line_adds_to_the_header():
    assert submits([*SWF_HEADER, swf_row(1), "; MaxNodes: 2", swf_row(2)])[1].time == T + 20


def test_the_pieces_of_a_job_are_its_attempts():
    pieces = [swf_row(1, 10, run=20, status=2), swf_row(1, 50, run=30, status=4)]
    events, _ = read(swf, [*SWF_HEADER, *pieces])
    rows = sorted(format_row(1, record).split()[1:11] for record in sealed_records(events))
    assert len({event.job for event in events if isinstance(event, JobEvent)}) == 1
    assert [(row[0], row[1], row[2], row[9]) for row in rows] == [
        (str(T + 10), "5", "20", "2"),
        (str(T + 50), "5", "30", "4"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        [*SWF_HEADER, "", "  " + swf_row().replace(" ", "\t") + " "],
        ["Our trace", "", *SWF_HEADER, swf_row()],
        [*(f'"{line}",,,' for line in SWF_HEADER), swf_row().replace(" ", ","), ",,,,"],
        [*(line.upper() for line in SWF_HEADER), swf_row().replace(" ", ";")],
        [*SWF_HEADER, " ".join(swf.SWF_FIELDS), swf_row()],
        [*SWF_HEADER, swf_row() + " {4,4} q_1d"],
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(saved):
    assert swf.recognise(saved)
    assert read(swf, saved) == read(swf, [*SWF_HEADER, swf_row()])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("not a row", "has 18 fields, and this one has 3"),
        (swf_row(2) + " 5", "has 18 fields, and this one has 19"),
        (swf_row(2, run="x"), "RunTime must be a number, not 'x'"),
        (swf_row(2, submit=-2), "cannot be placed in time"),
    ],
)
def test_a_bad_row_is_reported_with_its_line_and_the_rest_is_read(line, reason):
    events, (problem,) = read(swf, [*SWF_HEADER, swf_row(1), line, swf_row(3)])
    assert problem.line == 5 and reason in problem.reason
    assert sum(isinstance(event, JobSubmit) for event in events) == 2


def test_a_damaged_first_row_is_no_title():
    assert [problem.line for problem in read(swf, ["old.swf:" + swf_row(), swf_row()])[1]] == [1]


def test_an_export_has_relative_times_and_numbers_for_names():
    lines = [
        gwf_row(JobID=8, SubmitTime=T + at, UserID=user, GroupID=40)
        for at, user in enumerate(["bo", "1", "bo", -1])
    ]
    records = sorted(sealed_records(read(gwf, lines)[0]), key=lambda r: r.queued or r.checkout)
    written = swf_text(records, cores=16).splitlines()
    assert {f"; UnixStartTime: {T}", "; MaxJobs: 4", "; MaxProcs: 16"} < set(written)
    assert written[-4:] == [
        f"{at + 1} {at} 5 100 2 -1 -1 -1 -1 -1 1 {user} 40 -1 -1 -1 -1 -1"
        for at, user in enumerate([1, 2, 1, -1])
    ]
