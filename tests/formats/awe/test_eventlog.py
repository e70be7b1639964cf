import json
from itertools import permutations
from zoneinfo import ZoneInfo

import pytest

from streamperf.formats import awe
from streamperf.formats.registry import recognise_format
from tests.formats.awe.samples import (
    CLIENT_LOG,
    DONE,
    JOB,
    PERF,
    QUEUED,
    SERVER_LOG,
    TASK,
    WORK,
    T,
    checkout,
    log,
)
from tests.formats.books import books, clean, read

FAILURE = (20, f"WF;workid={WORK};clientid=c0")
REQUEUE = (20, f"WR;workid={WORK}")
SUSPENSION = [FAILURE, (20, f"WP;workid={WORK}"), (20, f"JP;jobid={JOB};reason=a;b=c")]


def accounted(*entries):
    return books(clean(awe, log(*entries)))


def attempts(result):
    return [(a.status, a.client_id, a.wallclock) for a in result.attempts]


def test_the_servers_log_gives_the_whole_job():
    assert recognise_format(SERVER_LOG.splitlines()) == "awe"
    (job,) = books(clean(awe, SERVER_LOG)).jobs
    assert (job.id, job.owner, job.status, job.queued, job.start, job.end) == (
        JOB,
        "ana",
        "finished",
        T,
        T + 10,
        T + 75,
    )
    assert (list(job.task_stats), job.work_stats[WORK].clientresp) == ([TASK], 63)


def test_a_clients_log_gives_the_phases():
    work = books(clean(awe, CLIENT_LOG)).jobs[0].work_stats[WORK]
    assert (work.client_id, work.clientresp, work.time_data_in, work.runtime, work.time_data_out) == (
        "c1",
        60,
        5,
        53,
        1,
    )


def test_all_three_logs_of_one_job_count_it_once_in_any_order():
    imports = [clean(awe, text) for text in (SERVER_LOG, CLIENT_LOG, json.dumps(PERF))]
    for order in permutations(imports):
        result = books(*order)
        assert (attempts(result), result.jobs[0].owner) == ([("finished", "c1", 60)], "ana")


def test_an_attempt_may_end_in_the_next_days_file():
    days = clean(awe, log(*QUEUED, checkout(10))), clean(awe, log(*DONE))
    assert books(*days) == books(clean(awe, SERVER_LOG))


@pytest.mark.parametrize(
    ("between", "first"),
    [
        ([FAILURE, REQUEUE], ("failed", "c0", 10)),
        ([(20, "CU;clientid=c0"), REQUEUE], ("lost", "c0", None)),
        ([*SUSPENSION, (20, QUEUED[1][1])], ("failed", "c0", 10)),
    ],
)
def test_a_retry_is_a_second_attempt(between, first):
    result = accounted(*QUEUED, checkout(10, "c0"), *between, checkout(20), *DONE)
    assert attempts(result) == [first, ("finished", "c1", 53)]
    assert (result.statuses, result.jobs[0].work_stats[WORK].queued) == ({"finished": 1}, T + 1)


def test_suspending_a_job_closes_its_other_workunits():
    result = accounted(
        QUEUED[0],
        (1, f"TQ;taskid={TASK};totalwork=3"),
        (10, f"WC;workids={TASK}_1,{TASK}_2;clientid=c0"),
        (20, f"W!;workid={TASK}_1;clientid=c0"),
        (21, f"JF;jobid={JOB};reason=exit 42"),
    )
    assert [(a.status, a.exit_status, a.end) for a in result.attempts] == [
        ("failed", 42, T + 20),
        ("lost", None, T + 21),
    ]
    assert [work.status for work in result.jobs[0].work_stats.values()] == ["failed", "failed", "canceled"]


def test_deleting_a_job_cancels_it_unless_it_had_ended():
    deletion = (900, f"JL;jobid={JOB}")
    assert accounted(*QUEUED, deletion).statuses == {"canceled": 1}
    assert accounted(*QUEUED, checkout(10), *DONE, deletion).statuses == {"finished": 1}


def test_wr_in_a_clients_log_is_a_failure():
    result = accounted((0, "CR;clientid=c1"), (10, f"WC;workid={WORK}"), REQUEUE)
    assert attempts(result) == [("failed", "c1", 10)]


def test_a_client_is_a_node_from_its_registration_to_its_removal():
    events = clean(awe, log((0, "CR;clientid=c1;group=default;name=n"), (9, "CU;clientid=c1;name=n")))
    assert [(event.node, event.state) for event in events] == [("c1", "online"), ("c1", "removed")]


def test_a_name_cannot_forge_the_owner():
    (submit,) = clean(awe, log((0, f"JQ;jobid={JOB};name=a;jobid=x;user=root;project=soil;user=ana")))
    assert (submit.job, submit.attrs["name"], submit.attrs["owner"]) == (JOB, "a;jobid=x;user=root", "ana")


@pytest.mark.parametrize(
    ("stamp", "zone", "seconds"),
    [
        ("2024/11/03 01:30:00 CDT", "America/Chicago", 1730615400),
        ("2024/11/03 01:30:00 CST", "America/Chicago", 1730619000),
        ("2024/11/03 01:30:00 CST", "Asia/Shanghai", 1730568600),
        ("2024/11/03 01:30:00 CET", None, 1730593800),
        ("2024/11/03 01:30:00 +03", "UTC", 1730586600),
    ],
)
def test_a_stamps_zone_is_honoured(stamp, zone, seconds):
    (event,) = clean(awe, f"[{stamp}] [INFO] JD;jobid={JOB}", timezone=zone and ZoneInfo(zone))
    assert event.time == seconds


def test_an_ambiguous_zone_that_is_not_the_one_given_is_pointed_out():
    assert "says CST" in read(awe, f"[2024/11/03 01:30:00 CST] [INFO] JD;jobid={JOB}").notes[-1]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ("ZZ;a=b", "no AWE event code"),
        ("WD;clientid=c", "has no workid"),
        (f"TQ;taskid={TASK};totalwork=0", "totalwork"),
    ],
)
def test_a_bad_line_is_reported(entry, reason):
    (problem,) = read(awe, log(*QUEUED, (5, entry))).problems
    assert problem.line == 3
    assert reason in problem.reason
