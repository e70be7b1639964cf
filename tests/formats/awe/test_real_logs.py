"""Logs of AWE 0.9.33: one server, and clients that shared one log. `crashed/` ends in the server's panic."""

import re
from collections import Counter
from datetime import datetime
from itertools import permutations
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from streamperf.formats import awe
from tests.formats.awe.samples import DONE, QUEUED, WORK, checkout, log
from tests.formats.books import books, clean, read

REAL = Path(__file__).parent / "real"
ZONE = ZoneInfo("America/Chicago")


def events(name):
    return clean(awe, (REAL / name).read_text(), timezone=ZONE)


def counted_directly(name):
    """Each attempt that the server's log ends: its workunit, outcome, client and seconds."""
    started, ended = {}, Counter()
    pattern = r"\[(.{19}) CST\] \[INFO\] W([CDF]);workids?=([^;]+);clientid=([\w-]+)"
    for stamp, code, work, client in re.findall(pattern, (REAL / name).read_text()):
        time = datetime.strptime(stamp, "%Y/%m/%d %H:%M:%S")
        if code == "C":
            started[work] = time
        else:
            ended[work, {"D": "finished", "F": "failed"}[code], client, (time - started[work]).seconds] += 1
    return ended


def on_the_books(*imports):
    attempts = books(*imports).attempts
    return Counter((f"{a.job}_{a.task}_{a.rank}", a.status, a.client_id, a.wallclock) for a in attempts)


@pytest.mark.parametrize(
    "names",
    [
        ["server-event.log"],
        ["server-event.log", "client-event.log", "server-perf.log"],
        ["crashed/server-event.log", "crashed/clients-event.log"],
        ["crashed/repro-server.log", "crashed/repro-client.log"],
    ],
    ids=lambda names: names[-1],
)
def test_each_attempt_counts_once_for_the_client_that_the_server_names(names):
    for order in permutations(map(events, names)):
        assert on_the_books(*order) == counted_directly(names[0])


def test_a_shared_log_alone_has_every_attempt_and_names_no_client():
    result = read(awe, (REAL / "client-event.log").read_text(), timezone=ZONE)
    expected = Counter(
        (*key[:2], "unknown", key[3]) for key in counted_directly("server-event.log").elements()
    )
    assert on_the_books(result.events) == expected
    assert result.notes[-1].startswith("7 checkouts: several clients share this log")


@pytest.mark.parametrize("skew", [-1, 0, 1])
@pytest.mark.parametrize("retried", [False, True])
def test_a_failure_counts_once_while_its_retry_runs_whatever_the_clients_clock_says(skew, retried):
    server = [*QUEUED, checkout(10, "c0"), (20, f"WF;workid={WORK};clientid=c0"), (20, f"WR;workid={WORK}")]
    server += [checkout(20), *DONE * retried]
    client = [(0, "CR;clientid=c0"), (10 + skew, f"WC;workid={WORK}"), (20 + skew, f"WR;workid={WORK}")]
    result = books(clean(awe, log(*server)), clean(awe, log(*client)))
    assert [(a.status, a.wallclock) for a in result.attempts] == [("failed", 10)] + [
        ("finished", 53)
    ] * retried


def test_a_clients_attempt_may_end_in_the_next_days_file():
    days = log((0, "CR;clientid=c0"), (10, f"WC;workid={WORK}")), log((40, f"WD;workid={WORK}"))
    (attempt,) = books(*(clean(awe, day) for day in days)).attempts
    assert (attempt.client_id, attempt.wallclock) == ("c0", 30)
