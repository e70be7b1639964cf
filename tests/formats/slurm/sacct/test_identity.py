from itertools import permutations

import pytest
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from streamperf.formats.slurm import sacct
from streamperf.formats.slurm.runs import PERIOD
from streamperf.model.events import JobSubmit
from tests.formats.books import books, clean, kinds, read
from tests.formats.slurm.sacct.dumps import (
    DEFAULTS,
    PENDING,
    REQUEUED,
    RERUN,
    RUNNING,
    accounted,
    at,
    dump,
    events,
)


def on(day):
    return {key: DEFAULTS[key].replace("2024-03-05", day) for key in ("Submit", "Start", "End")}


def test_a_plain_job_counts_its_own_events():
    given = events({})
    assert given[-1].events == len(given) == 5


@pytest.mark.parametrize("other", [on("2024-04-05"), {"User": "bo"}, {"Cluster": "gpu"}])
def test_a_reused_number_is_another_job_in_any_file(other):
    result = books(events({}), events(other))
    assert [job.attrs["job_number"] for job in result.jobs] == [7, 7]
    assert result.wall == 1200


@pytest.mark.parametrize("order", [1, -1])
def test_a_number_that_one_user_gets_again_counts_once_wherever_its_row_stands(order):
    later = on("2024-03-06") | {"JobName": "other"}
    both = read(sacct, dump(*[{}, later][::order]))
    result = books(both.events, events(later), events({}))
    assert [(attempt.attrs["name"], attempt.wallclock) for attempt in result.attempts] == [
        ("sim", 600),
        ("other", 600),
    ]
    assert "got a number twice" in both.notes[-1]


@pytest.mark.parametrize("order", [1, -1])
def test_the_id_that_the_first_release_gave_a_reused_number_is_retracted(order):
    rows = [{}, on("2024-03-06")][::order]
    digest = xxh3_64_hexdigest(f"{float(at((DEFAULTS | rows[1])['Submit']))} ana".encode())
    former = [replace(event, job=f"hpc:7:{digest[:8]}") for event in events(rows[1])]
    assert books(events(rows[0]), former, events(*rows)).attempts == accounted(*rows).attempts


def test_elements_whose_priority_varies_have_one_submit():
    rows = [{"JobID": f"9_{index}", "Priority": str(index)} for index in range(50)]
    given = clean(sacct, dump(*rows, columns=(*DEFAULTS, "Priority")))
    assert len({event.version for event in given if isinstance(event, JobSubmit)}) == 1
    assert [attempt.attrs["priority"] for attempt in books(given).attempts] == list(range(50))


def test_a_job_that_waits_again_after_its_node_failed_is_open():
    assert accounted({"State": "NODE_FAIL"}, RERUN | PENDING).jobs == []


def test_two_sources_that_number_alike_stay_apart():
    assert len(books(events({}, source="a"), events({}, source="b")).jobs) == 2


@pytest.mark.parametrize("state", ["REQUEUED", "NODE_FAIL", "PREEMPTED"])
def test_requeued_runs_are_one_job_whose_usage_adds_up(state):
    result = accounted({"State": state, "TotalCPU": "10:00.000"}, RERUN | {"TotalCPU": "05:00.000"})
    (job,) = result.jobs
    assert (job.status, job.queued, job.end) == ("finished", at(DEFAULTS["Submit"]), at(RERUN["End"]))
    assert [(a.status, a.wallclock, a.usage["cpu"]) for a in result.attempts] == [
        ("failed", 600, 600),
        ("finished", 300, 300),
    ]


def test_a_requeued_job_is_open_while_it_waits_again():
    assert accounted(REQUEUED, RERUN | PENDING).jobs == []


def test_a_job_requeued_in_the_next_period_leaves_nothing_open():
    edge = at("2024-03-05T10:00:00") // PERIOD * PERIOD
    first = REQUEUED | {"Submit": str(edge - 400), "Start": str(edge - 300), "End": str(edge + 300)}
    second = {"Submit": str(edge + 301), "Start": str(edge + 400), "End": str(edge + 1000)}
    result = accounted(first, second)
    assert (result.statuses, result.wall) == ({"failed": 1, "finished": 1}, 1200)


def test_dumps_of_each_stage_give_the_same_books_in_any_order():
    stages = [[PENDING | {"Partition": "short,long"}], [RUNNING], [REQUEUED, RERUN | PENDING], [RERUN]]
    expected = accounted(REQUEUED, RERUN)
    for order in permutations(events(*rows) for rows in stages):
        assert books([event for dumped in order for event in dumped]) == expected
    assert books(*(events(*rows) for rows in stages)) == expected


def test_dumps_with_other_columns_agree_and_the_fuller_stands():
    bare = clean(sacct, dump({}, columns=("End", "User", "Start", "JobID", "Cluster", "Submit")))
    full = events({}, {"JobID": "7.batch", "MaxRSS": "2G"})
    assert books(bare, full) == books(full, bare) == books(full)


def test_a_pending_range_is_one_workunit_for_each_index():
    given = events(PENDING | {"JobID": "9_[60-89,91-94%5]"})
    assert kinds(given) == {"job.submit": 1, "work.queued": 34}
    assert [event.rank for event in given[1:]] == [*range(60, 90), 91, 92, 93, 94]


def test_an_array_is_one_job_that_a_later_dump_completes():
    early = events({"JobID": "9_1"}, PENDING | {"JobID": "9_[2-4]"})
    canceled = PENDING | {"JobID": "9_[3-4]", "State": "CANCELLED by 5", "End": "2024-03-05T11:00:00"}
    late = events({"JobID": "9_1"}, {"JobID": "9_2"}, canceled)
    assert books(early).jobs == []
    result = books(early, late)
    assert [work.status for work in result.jobs[0].work_stats.values()] == ["finished"] * 2 + ["canceled"] * 2
    assert (len(result.jobs), result.wall) == (1, 1200)


def test_the_parts_of_a_heterogeneous_job_are_its_tasks():
    result = accounted({"JobID": "7+0"}, {"JobID": "7+1", "NCPUS": "16"})
    assert [(a.task, a.cores) for a in result.attempts] == [("0", 4), ("1", 16)]
    assert len(result.jobs) == 1
