"""Reading what a real Grid Engine 8.1.9 printed."""

from collections import Counter

import pytest

from streamperf.importing.collect.gridengine.qconf import read_configuration
from streamperf.importing.collect.gridengine.qhost import parse_hosts
from streamperf.importing.collect.gridengine.qstat import listed_rows, parse_details, parse_row, row_text
from streamperf.importing.collect.scheduler import Node, SchedulerError
from tests.importing.collect.gridengine.fake import RECORDED, FakeGridEngine


def recorded(name):
    return (RECORDED / f"{name}.xml").read_text()


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("suspended-rescheduled-held", {"suspended": 1, "pending": 2}),
        ("execd-down", {"running": 2, "pending": 1}),
        ("arrays-disabled-queue", {"running": 3, "pending": 21}),
        ("error-state", {"running": 3, "pending": 4}),
    ],
)
def test_the_workunits_of_a_listing(moment, expected):
    found = Counter()
    for _, start in listed_rows(output := recorded(f"{moment}.qstat")):
        row = parse_row(row_text(output, start))
        found["suspended" if row.is_suspended else "running" if row.is_running else "pending"] += len(
            row.ranks
        )
    assert dict(found) == expected


def test_a_listing_that_is_cut_anywhere_is_an_error_and_never_a_shorter_queue():
    whole = recorded("execd-down.qstat").rstrip()
    for length in range(len(whole)):
        with pytest.raises(SchedulerError):
            list(listed_rows(whole[:length]))


def test_a_jobs_details_have_its_hard_requests_in_any_unit_of_time():
    ((number, (submitted, details)),) = parse_details(recorded("details"))
    assert (number, details.group, details.account, details.project) == ("4", "physics", "lab", "beta")
    assert (details.queue, details.awaits_jobs, details.requests[:4]) == (
        "long.q",
        True,
        (600, 2**31, "gpu", 1),
    )
    finer = (
        recorded("details")
        .replace(f">{submitted}<", f">{submitted}123456<")
        .replace("<JB_owner>", "\x1b<JB_owner>")
    )
    assert list(parse_details(finer)) == [("4", (submitted, details))]


@pytest.mark.parametrize(
    ("states", "used", "limit", "node"),
    [
        (("", "a"), 0, "", Node("online", 10)),
        (("u", "au"), 5, "", Node("online", 10, reachable=False)),
        (("d", ""), 0, "", Node("online", 4)),
        (("d", "D"), 5, "", Node("draining", 10)),
        (("E", "du"), 0, "", Node("offline", 10, reachable=False)),
        (
            ("", "S"),
            5,
            "<resourcevalue name='slots' dominance='hc'>1.000000</resourcevalue>",
            Node("online", 6),
        ),
    ],
)
def test_a_hosts_state_follows_from_its_queues(states, used, limit, node):
    text = recorded("execd-down.qhost").replace(" <queue name=", limit + "<queue name=", 1)
    text = text.replace("'slots_used'>5<", f"'slots_used'>{used}<").replace(
        "'slots_used'>3<", "'slots_used'>0<"
    )
    for state in states:
        text = text.replace(">u</queuevalue>", f">{state} </queuevalue>", 1)
    assert list(parse_hosts(text)) == [("node01", node, None)]


def test_weights_come_from_the_share_tree_else_from_functional_shares(tmp_path):
    grid = FakeGridEngine(tmp_path)
    grid.answers["qconf -sprjl"] = "alpha\nbeta\n"
    grid.answers["qconf -sprj"] = "name alpha\noticket 0\nfshare 3\nname beta\noticket 9\nfshare 0\n"
    assert read_configuration(grid).weights == {"alpha": 3, "beta": 0}
    nodes = [
        ("Root", 0, 1, "1,2"),
        ("labs", 0, 3, "3,4"),
        ("beta", 1, 1, "NONE"),
        ("alpha", 1, 4, "5"),
        ("bo", 0, 1, "NONE"),
    ]
    grid.answers["qconf -sstree"] = "".join(
        f"id={n}\nname={name}\ntype={kind}\nshares={shares}\nchildnodes={children}\n"
        for n, (name, kind, shares, children) in enumerate(nodes)
    )
    assert read_configuration(grid)[:3] == (15, {"gpu"}, {"alpha": 60, "beta": 25})
