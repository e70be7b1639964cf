import random
import re
from collections import Counter

import pytest

from streamperf.formats import lsf
from streamperf.formats.registry import recognise_format
from tests.formats.books import books, clean, read
from tests.formats.lsf_lines import T, finish
from tests.support import shared


def of(*lines, **options):
    return books(clean(lsf, "\n".join(lines), **options))


@pytest.mark.parametrize("name", ["gratia-6.0.head", "gratia-7.02", "xdmod-9.11"])
def test_a_real_file_has_the_core_seconds_of_a_direct_count(name):
    text = shared(f"data/lsf/{name}").read_text(errors="replace")
    heads = re.findall(r'^"JOB_FINISH" "\S+" (\d+) (\d+) \d+ \d+ (\d+) \d+ \d+ \d+ (\d+) "(\w+)"', text, re.M)
    direct, found = Counter(), Counter()
    for end, _, processors, start, user in set(heads):
        direct[user] += int(processors) * (int(end) - int(start))
    result = of(text)
    for attempt in result.attempts:
        found[attempt.owner] += attempt.cores * attempt.wallclock
    assert found == direct
    assert len(result.jobs) == len({head[1] for head in heads}) > 0


def test_a_line_gives_what_was_asked_for_held_and_used():
    (attempt,) = of(
        finish(hosts=("16*n1", "4*n2"), asked=("n1", "n2", "n3"), command='echo "a b" ""; 3')
    ).attempts
    assert (attempt.owner, attempt.cores, attempt.nodes, attempt.wallclock) == ("ana", 20, ("n1", "n2"), 60)
    assert (
        attempt.attrs.items()
        >= {"project": "alpha", "queue": "normal", "req_time": 600, "source": "lsf"}.items()
    )
    assert (attempt.usage["ru_utime"], attempt.max_mem_usage) == (50.5, 4096 * 1024)


@pytest.mark.parametrize(("each", "gpus"), [("2.00", 4), ("1.00/task", 8), ("3.00/job", 3)])
def test_gpus_are_for_each_host_unless_the_request_says_otherwise(each, gpus):
    (attempt,) = of(finish(hosts=("4*n1", "4*n2"), request=f"rusage[ngpus_physical={each}]")).attempts
    assert attempt.resources == {"gpu": gpus}


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"wait_status": 3 << 8}, ("failed", 3, "")),
        ({"wait_status": 9, "info": 14}, ("canceled", 137, "killed")),
        ({"wait_status": 140 << 8, "info": 5}, ("failed", 140, "timeout")),
    ],
)
def test_outcomes(changes, outcome):
    (attempt,) = of(finish(done=False, **changes)).attempts
    assert (attempt.status, attempt.exit_status, attempt.reason) == outcome


def test_a_job_that_never_ran_is_canceled_and_costs_nothing():
    result = of(finish(start=0, done=False, hosts=()))
    assert (result.statuses, result.attempts) == ({"canceled": 1}, [])


def test_time_suspended_is_not_billed():
    (attempt,) = of(finish(end=T + 1010, ran=400)).attempts
    assert (attempt.wallclock, attempt.suspended) == (400, ((T + 210, T + 810),))


def test_reruns_are_attempts_arrays_one_job_and_a_reused_number_another_in_any_order():
    lines = [
        finish(done=False, info=10),
        finish(submit=T + 70, first_submit=T, start=T + 80, end=T + 100),
        *(finish(8, index=index, name=f"sweep[{index}]") for index in (1, 2, 3)),
        finish(8, index=4, name="sweep[4]", start=0, done=False, hosts=()),
        finish(submit=T + 9000, start=T + 9001, end=T + 9002, user="bo"),
    ]
    whole = of(*lines)
    assert [(job.attrs["name"], job.workunits, job.status) for job in whole.jobs] == [
        ("align", 1, "finished"),
        ("align", 1, "finished"),
        ("sweep", 4, "canceled"),
    ]
    assert whole.wall == 60 + 20 + 180 + 1
    for seed in range(5):
        random.Random(seed).shuffle(lines)
        parts = books(*(clean(lsf, "\n".join(piece)) for piece in (lines[3:], lines[:5])))
        assert (parts.jobs, parts.attempts) == (whole.jobs, whole.attempts)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (finish()[:150], "cut short"),
        (finish()[:150] + finish(), "cut short"),
        (finish().replace(' 2 "n1"', ' x "n1"'), "`numExHosts` must be a count"),
        (finish().replace(' 2 "n1"', ' 1 "n1"'), "`jStatus` must"),
        ("hello", "starts like"),
    ],
)
def test_a_bad_line_is_located_and_its_neighbours_go_on(line, reason):
    result = read(lsf, "\n".join([finish(1), line, finish(2)]))
    (problem,) = result.problems
    assert problem.line == 2 and reason in problem.reason
    assert books(result.events).wall == 120


def test_other_records_are_counted_and_grep_shifts_nothing():
    lines = ['lsb.acct.1:"EVENT_ADRSV_FINISH" "10.1" 1700049600', "lsb.acct.1:" + finish()]
    assert recognise_format(lines) == "lsf"
    result = read(lsf, "\n".join(lines))
    assert result.notes == ["1 line (line 1): skipped, as only JOB_FINISH lines are jobs"]
    assert [attempt.owner for attempt in books(result.events).attempts] == ["ana"]
