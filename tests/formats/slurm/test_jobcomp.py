from itertools import permutations

import pytest

from streamperf.errors import InvalidEvent
from streamperf.formats.slurm.jobcomp import message_events
from streamperf.formats.slurm.runs import PERIOD
from streamperf.importing.checking import check_events
from tests.formats.books import books, kinds
from tests.formats.slurm.messages import FINISHED, STARTED, message
from tests.formats.slurm.sacct import dumps

RERUN = (
    FINISHED | {f"@{key.lower()}": dumps.RERUN[key] for key in ("Submit", "Start", "End")} | {"elapsed": 300}
)


def events(*messages):
    return [event for fields in messages for event in check_events(message_events(message(fields)))]


def test_a_finish_message_is_a_whole_job_in_utc():
    result = books(events(FINISHED))
    (job,), (attempt,) = result.jobs, result.attempts
    assert (job.status, job.queued, job.start, job.end) == ("finished", 1709632800, 1709632860, 1709633460)
    assert (attempt.owner, attempt.cores, attempt.wallclock, attempt.resources) == ("ana", 4, 600, {"gpu": 1})
    assert (attempt.attrs["req_time"], attempt.usage) == (3600, None)


def test_a_start_message_leaves_the_job_running():
    assert kinds(events(STARTED)) == {"job.submit": 1, "work.queued": 1, "work.checkout": 1}


def test_order_and_repeats_do_not_matter_to_a_requeued_job():
    requeued = FINISHED | {"state": "PENDING"}
    expected = books(events(requeued, RERUN))
    assert (expected.statuses, expected.wall) == ({"finished": 1}, 900)
    for order in permutations([STARTED, requeued, RERUN, RERUN]):
        assert books(events(*order)) == expected


@pytest.mark.parametrize(
    ("fields", "job_id"),
    [
        ({}, "7"),
        ({"jobid": 12, "array_job_id": 7, "array_task_id": 0}, "7_0"),
        ({"jobid": 8, "het_job_id": 7, "het_job_offset": 1}, "7+1"),
        ({"pack_job_id": 0, "pack_job_offset": 0}, "7"),
    ],
)
def test_a_backfill_of_the_same_job_adds_only_what_it_knows_better(fields, job_id):
    live = events(STARTED | fields, FINISHED | fields)
    dumped = dumps.events(
        {"JobID": job_id, "Elapsed": "00:09:00"}, {"JobID": f"{job_id}.batch", "MaxRSS": "1G"}
    )
    result = books(live, dumped)
    assert result == books(dumped, live)
    assert (len(result.jobs), [(a.wallclock, a.max_mem_usage) for a in result.attempts]) == (
        1,
        [(540, 2**30)],
    )


@pytest.mark.parametrize(
    "start", [None, "Unknown", "1970-01-01T00:00:00", FINISHED["@end"], "2024-03-09T00:00:00"]
)
def test_a_job_canceled_while_pending_used_nothing(start):
    result = books(events(FINISHED | {"@start": start, "state": "CANCELLED", "nodes": None, "elapsed": -5}))
    assert (result.statuses, result.attempts) == ({"canceled": 1}, [])


def test_canceling_the_rest_of_an_array_leaves_its_first_element_finished():
    element = FINISHED | {"jobid": 8, "array_job_id": 7, "array_task_id": 0}
    rest = FINISHED | {"@start": None, "state": "CANCELLED", "nodes": None}
    (job,) = books(events(element, rest)).jobs
    assert (job.status, [work.status for work in job.work_stats.values()]) == ("canceled", ["finished"])


def test_a_resized_job_is_charged_each_size_for_its_time():
    before = FINISHED | {"state": "RESIZING", "elapsed": 3600}
    after = FINISHED | {
        "@start": FINISHED["@end"],
        "@end": "2024-03-05T10:16:00",
        "elapsed": 900,
        "total_cpus": 2,
    }
    result = books(events(before, after))
    assert [(a.cores, a.wallclock) for a in result.attempts] == [(4, 600), (2, 300)]
    assert result.statuses == {"finished": 1}


@pytest.mark.parametrize("shares_start", [True, False])
def test_a_resize_across_the_edge_of_a_period_counts_once_from_plugin_and_dump(shares_start):
    edge = 700 * PERIOD
    submit, start, resize, end = edge - 400, edge - 300, edge + 300, edge + 1000
    told = FINISHED | {"@submit": str(submit), "@eligible": str(submit), "@queue_wait": 100}
    live = events(
        told | {"@start": str(start), "@end": str(resize), "state": "RESIZING", "elapsed": 3600},
        told | {"@start": str(resize), "@end": str(end), "elapsed": end - start, "total_cpus": 2},
    )
    second = (start, "00:21:40") if shares_start else (resize, "00:11:40")
    dumped = dumps.events(
        {"Submit": str(submit), "Start": str(start), "End": str(resize), "State": "RESIZING"},
        {"Submit": str(resize), "Start": str(second[0]), "End": str(end), "Elapsed": second[1], "NCPUS": "2"},
    )
    assert sorted((a.cores, a.wallclock) for a in books(live, dumped).attempts) == [(2, 700), (4, 600)]


def test_a_start_that_moves_while_a_node_boots_leaves_no_attempt():
    early = events(STARTED | {"@start": "2024-03-05T10:00:10"})
    assert books(early, events(FINISHED)).attempts == books(events(FINISHED)).attempts


def test_a_trailing_nul_and_a_name_in_latin_1_lose_no_job():
    data = message(FINISHED).replace(b'"sim"', b'"s\xefm"') + b"\0"
    assert message_events(data)[0].attrs["name"] == "s\ufffdm"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "Expecting value"),
        (b"[1]", "Expected `object`"),
        (b"{}", "jobid"),
        (b'{"jobid": 1}', "neither"),
        (message(FINISHED | {"@end": "later"}), "`@end` is 'later'"),
    ],
)
def test_a_bad_message_says_what_is_wrong(data, reason):
    with pytest.raises(InvalidEvent, match=reason):
        message_events(data)
