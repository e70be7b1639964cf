"""Traces that were once misread, through the importer and the join."""

from datetime import UTC
from pathlib import Path

import pytest

from streamperf.formats import gwf, swf
from streamperf.importing.importer import Importer
from streamperf.importing.options import ImportOptions
from tests.formats.books import books, read
from tests.formats.traces import SWF_HEADER, gwf_row, swf_row

FAULTS = Path(__file__).parent / "faults"


def imported(name):
    batches = list(Importer(FAULTS.glob(f"{name}-*"), ImportOptions(timezone=UTC)).batches())
    assert [bad for batch in batches for bad in batch.rejected] == []
    return books([event for batch in batches for event in batch.events])


def core_seconds(result):
    return sum((attempt.cores or 0) * attempt.wallclock for attempt in result.attempts)


@pytest.mark.parametrize(
    ("name", "attempts", "billed", "note"),
    [
        ("b1", 1, 3600, "1 row (line 2): `cpus` is missing, so the task is billed for one core. Add it to"),
        ("b2", 1, 0, "1 row (line 3): NProcs is unknown, so the job holds no cores"),
        (
            "d3",
            1,
            2400,
            "2 rows (first on line 5): left out, because the job is listed both whole and in pieces",
        ),
        ("f1", 2, 158, "1 row (line 2): the task starts before it is submitted"),
        ("f2", 1, 50, "1 row (line 2): a name or other free text holds the separator ','"),
        ("f6", 1, 3600, ""),
        ("f7", 1, 2400, ""),
        ("i3", 2, 2 * 8 * 17995, "1 row (line 3): the task was ABORTED and has no end"),
    ],
)
def test_the_bill_is_right_and_what_was_assumed_is_counted(name, attempts, billed, note, capsys):
    result = imported(name)
    assert (len(result.jobs), len(result.attempts), core_seconds(result)) == (1, attempts, billed)
    assert note in capsys.readouterr().err


def test_names_stay_whole():
    assert imported("f2").attempts[0].attrs["name"] == "CALL (s1,chr2)"
    assert imported("f6").jobs[0].owner == "ada"


def test_a_task_without_times_is_a_failed_workunit():
    assert [work.status for work in imported("i3").jobs[0].work_stats.values()] == [
        "failed",
        "canceled",
        "failed",
    ]


def test_a_trace_in_xz_is_read():
    assert core_seconds(imported("h2")) == 2400


def either_format(name, *rows):
    """Each row is a job's number, submit time, run time, processors and status."""
    if name == "swf":
        lines = [swf_row(number, submit, 5, *rest) for number, submit, *rest in rows]
        return read(swf, "\n".join([*SWF_HEADER, *lines]))
    titles = ("JobID", "SubmitTime", "RunTime", "NProcs", "Status")
    return read(gwf, "\n".join(gwf_row(**dict(zip(titles, row, strict=True))) for row in rows))


@pytest.mark.parametrize("name", ["swf", "gwf"])
class TestBothWorkloadFormats:
    def test_rows_without_a_submit_time_are_counted(self, name):
        result = either_format(name, (1, -1, 60, 2, 1), (2, 10, 60, 2, 1), (3, -1, 60, 2, 1))
        assert (result.problems, core_seconds(books(result.events))) == ([], 120)
        assert result.notes[-1].startswith("2 rows") and "SubmitTime is -1" in result.notes[-1]

    @pytest.mark.parametrize("step", [1, -1], ids=["summary first", "summary last"])
    def test_a_summary_and_its_pieces_count_once(self, name, step):
        rows = [(1, 10, 600, 4, 1), (2, 10, 1, 1, 1), (1, 10, 200, 4, 2), (1, 500, 400, 4, 3)]
        result = books(either_format(name, *rows[::step]).events)
        assert (len(result.jobs), core_seconds(result)) == (2, 2401)

    def test_a_run_time_that_may_be_in_thousands_is_pointed_out(self, name):
        assert "decimal mark" in either_format(name, (1, 10, "3.600", 2, 1)).notes[-1]

    @pytest.mark.parametrize("processors", ["1.200", "1.000", "2.5"])
    def test_a_count_has_no_fraction(self, name, processors):
        (problem,) = either_format(name, (1, 10, 60, processors, 1)).problems
        assert "NProcs" in problem.reason and "no fraction" in problem.reason


def test_a_name_with_a_space_or_a_prefix_from_grep_bills_nobody():
    shifted = swf_row(2).replace(" 7 ", " ada lovelace "), f"old.swf:{swf_row(3)}"
    result = read(swf, "\n".join([*SWF_HEADER, swf_row(1).replace(" 7 ", " nan "), *shifted]))
    assert ([job.owner for job in books(result.events).jobs], len(result.problems)) == (["nan"], 2)
