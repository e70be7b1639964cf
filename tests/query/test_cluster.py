from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from streamperf.core.progress import PROGRESS_KEY
from streamperf.errors import NewerFormat
from streamperf.local.simulation import simulate
from streamperf.model.codec import encode_msgpack
from streamperf.query.listing import JobFilter, unsealed_jobs
from streamperf.query.summaries import Activity
from tests.web.scenario import attempt, event


def listed(watched, now=10_000, **filters):
    return {row.job: row for row in unsealed_jobs(watched.view, JobFilter(**filters), now)}


@pytest.mark.parametrize("seed", range(4))
def test_the_view_agrees_with_the_counters_however_events_and_fetches_fall(watched, seed):
    random = Random(seed)
    events = sorted(simulate(9000, 9300, seed=seed), key=lambda e: e.time + random.uniform(0, 40))
    busiest = 0
    while events:
        records = watched.records_of(events[: (bite := random.randint(1, 400))])
        del events[:bite]
        for part in (records[: (cut := random.randint(0, len(records)))], records[cut:]):
            watched.view.state.add(0, part)
            if random.random() < 0.3:
                watched.view.settle()
        if events and random.random() < 0.5:
            continue
        watched.view.settle()
        counters, rows = watched.counters(), listed(watched, state=["open"]).values()
        states = Counter(row.state for row in rows)
        assert states == Counter({s: counters["jobs"][s] for s in ("configuring", "queued", "running")})
        assert sum(row.activity.queued for row in rows) == counters["work"]["queued"]
        assert sum(row.activity.running for row in rows) == counters["work"]["running"]
        assert sum(node.busy for node in watched.view.nodes()) == counters["cores"]["busy"]
        busiest = max(busiest, counters["cores"]["busy"])
    assert busiest > 100


def test_half_a_checkpoint_is_not_shown(watched):
    records = watched.records_of([e for rank in range(60) for e in attempt("wide", 1, None, rank=rank)])
    watched.view.state.add(0, records[:30])
    watched.view.settle()
    assert listed(watched) == {}
    watched.view.state.add(0, records[30:])
    watched.view.settle()
    assert listed(watched)["wide"].activity.running == 60


def test_a_sealed_job_leaves_nothing_behind(watched):
    watched.tell(*(e for rank in range(60) for e in attempt("wide", 1, None, rank=rank)))
    watched.tell(event("job.end", 5, job="wide"))
    assert listed(watched)["wide"].state == "finished"
    watched.wait(60)
    assert (watched.view.jobs, watched.view.nodes()) == ({}, [])
    assert watched.view.state.job("wide") is None


def test_a_job_larger_than_a_record_is_read_whole(watched):
    attrs = {"x_blob": "x" * 60_000}
    watched.tell(*(e for r in range(24) for e in attempt("big", 1, None, rank=r, checkout={"attrs": attrs})))
    assert len(watched.view.state.job("big").tasks["0"].works) == 24


def test_a_wide_job_without_a_submit_is_named_by_its_first_attempt(watched):
    for rank in reversed(range(50)):
        watched.tell(*attempt("wide", 1, None, rank=rank, checkout={"attrs": {"owner": f"user{rank}"}}))
    assert (listed(watched)["wide"].owner, listed(watched)["wide"].tasks) == ("user0", 1)


def test_work_is_stuck_while_its_node_is_silent(watched):
    beat = {"node": "b", "state": "online", "cores": 8, "heartbeat": 10}
    spread = {"cores": 8, "nodes": ["a", "b"]}
    watched.tell(event("node.status", 10_000, **beat), *attempt("mpi", 9990, None, on="a", checkout=spread))
    assert listed(watched, stuck=True) == {}
    watched.wait(31)
    assert listed(watched, stuck=True)["mpi"].stuck == "1 workunit on unreachable b"
    assert [(n.node, n.state, n.reachable, n.busy) for n in watched.view.nodes()] == [
        ("a", "unknown", True, 4),
        ("b", "online", False, 4),
    ]
    watched.tell(event("node.status", 10_031, **beat))
    assert listed(watched, stuck=True) == {}


def test_an_attempts_own_requested_time_overrides_its_jobs(watched):
    watched.tell(
        event("job.submit", 0, job="j", attrs={"req_time": 100}),
        *attempt("j", 1000, None),
        *attempt("j", 1000, None, rank=1, checkout={"attrs": {"req_time": 500}}),
    )
    assert listed(watched, 1100, stuck=True) == {}
    assert listed(watched, 1130, stuck=True)["j"].stuck == "1 workunit past the requested time, by 30s"
    assert listed(watched, 1501, stuck=True)["j"].stuck.startswith("2 workunits")


def test_state_in_a_newer_format_is_refused(watched):
    newer = SimpleNamespace(key=PROGRESS_KEY, value=encode_msgpack({"v": 99}))
    with pytest.raises(NewerFormat):
        watched.view.state.add(0, [newer])


def test_a_tasks_unnamed_workunits_count_towards_its_total(watched):
    watched.tell(event("task.ready", 0, job="j", totalwork=100), *attempt("j", 1, 2))
    row = listed(watched)["j"]
    assert (row.activity.ended, row.activity.queued, row.total_work) == (1, 99, 100)
    watched.tell(*(e for rank in range(1, 60) for e in attempt("j", 1, None, rank=rank)))
    row = listed(watched)["j"]
    assert (row.activity.running, row.activity.queued, row.total_work) == (59, 40, 100)


def test_a_suspended_job_holds_nothing_and_is_not_overdue(watched):
    held = {"cores": 4, "resources": {"gpu": 0.5}, "attrs": {"req_time": 100}}
    watched.tell(*attempt("j", 1000, None, checkout=held), event("work.suspend", 1050, job="j"))
    row = listed(watched, suspended=True)["j"]
    assert (row.state, row.suspended, row.stuck) == ("running", True, "")
    assert row.activity == Activity(running=1, suspended=1)
    watched.tell(event("work.resume", 2000, job="j"))
    assert listed(watched, 2040)["j"].activity == Activity(running=1, cores=4, gpus=0.5)
    assert (listed(watched, 2040, stuck=True), listed(watched, suspended=True)) == ({}, {})
    assert listed(watched, 2060)["j"].stuck.endswith("by 10s")


def test_a_reason_shows_only_while_something_waits(watched):
    watched.tell(event("job.submit", 0, job="j", attrs={"reason": "Priority"}))
    assert listed(watched, reason="Priority")["j"].reason == "Priority"
    watched.tell(*attempt("j", 5, None))
    assert (listed(watched)["j"].reason, listed(watched, reason="Priority")) == ("", {})
    watched.tell(event("work.requeue", 9, job="j"))
    assert listed(watched)["j"].reason == "Priority"


def test_two_sources_nodes_of_one_name_stay_apart(watched):
    for source, cores in (("a", 2), ("b", 3)):
        node = {"state": "online", "cores": 8, "reachable": source == "a", "resources": {"gpu": 4}}
        watched.tell(
            event("node.status", 0, node=f"{source}:n1", **node),
            event("job.submit", 0, job=source, attrs={"source": source}),
            *attempt(source, 1, None, checkout={"cores": cores, "resources": {"gpu": 1}}),
        )
    nodes = [(node.node, node.busy, node.gpus, node.gpus_busy) for node in watched.view.nodes()]
    assert nodes == [("a:n1", 2, 4, 1), ("b:n1", 3, 4, 1)]
    assert list(listed(watched, stuck=True)) == list(listed(watched, source="b")) == ["b"]
    assert (list(listed(watched, node="a:n1")), len(listed(watched, node="n1"))) == (["a"], 2)
