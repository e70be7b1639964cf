import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from streamperf.query.capacity import list_nodes, list_pools, waiting_of
from streamperf.query.explain import explain_job
from streamperf.query.history import history_of
from streamperf.query.listing import JobFilter, list_jobs
from streamperf.query.lookup import NoSuchJob, find_job
from streamperf.query.sources import Sources
from streamperf.settings import Settings
from streamperf.sink.folder import Folder
from tests.web.scenario import attempt, event


class Site:
    """The read model over the workers' core and a sink's folder."""

    def __init__(self, watched, out):
        self.tell, self.wait = watched.tell, watched.wait
        watched.folder = self.folder = Folder(out).__enter__()
        self.sources = Sources(Settings(), out)
        self.sources._cluster = watched.view

    def close(self):
        self.folder.__exit__(None, None, None)

    def ask(self, question, *arguments, **options):
        return asyncio.run(question(self.sources, *arguments, **options))

    def ids(self, limit=100, between=lambda: None, viewer=None, **filters):
        found, after = [], ""
        while after is not None:
            page = self.ask(list_jobs, JobFilter(**filters), after, limit, viewer=viewer)
            found, after = found + [row.job for row in page.jobs], page.next
            between()
        return found


@pytest.fixture
def site(watched, tmp_path):
    with closing(Site(watched, tmp_path)) as site:
        yield site


def job(job_id, end, seconds=5, **attrs):
    ran = attempt(job_id, (end or 9000) - seconds, end)
    ended = [] if end is None else [event("job.end", end, job=job_id)]
    return [event("job.submit", (end or 9000) - seconds, job=job_id, attrs=attrs), *ran, *ended]


def test_paging_gives_each_job_once_while_they_are_sealed(site):
    names = [f"j{n * 37 % 70:02}" for n in range(70)]
    for n, name in enumerate(names):
        site.tell(*job(name, 5000 + n / 100))
        site.wait(0.3)
    assert site.ids(limit=9, between=lambda: site.wait(6)) == sorted(names)
    assert all(row.sealed for row in site.ask(list_jobs, JobFilter()).jobs)


@pytest.mark.parametrize("sealed", [False, True])
def test_filters_are_exact_and_whole_matches_come_first_in_any_case(site, sealed):
    site.tell(
        *job("170", None, owner="lisa", queue="gpu2"),
        *job("a", 300, job_number=117, name="Étude", account="bio", source="alpha"),
        *job("b", 200, job_number=17, owner="li", queue="gpu", name="STRASSE"),
        *job("c", 100.9, name="x17", account="biology", source="beta"),
    )
    site.wait(60 * sealed)
    assert site.ids(search="17") == site.ids(search="17", limit=1) == ["b", "170", "a", "c"]
    assert (site.ids(search="éTUDE"), site.ids(search="straße")) == (["a"], ["b"])
    assert site.ids(owner="li") == site.ids(queue="gpu") == site.ids(since=100.5, until=300) == ["b"]
    assert site.ids(account="bio") == site.ids(source="alpha") == ["a"]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_number_names_its_other_jobs_and_a_viewer_only_their_own(site, sealed):
    site.tell(
        *job("old", 100, job_number=7, owner="ana", source="alpha"),
        *job("new", 200, job_number=7, owner="bo", source="beta"),
        *job("nobody's", 300),
    )
    site.wait(60 * sealed)

    def found(name, viewer=None):
        detail = site.ask(find_job, name, viewer=viewer)
        return [row.job for row in (detail.row, *detail.others)]

    assert (found("7"), found("alpha:7"), found("7", "ana")) == (["new", "old"], ["old"], ["old"])
    for name, viewer in [("new", "ana"), ("beta:7", "ana"), ("7_0", "eve"), ("nobody's", ""), ("7_1", None)]:
        with pytest.raises(NoSuchJob):
            found(name, viewer)
    assert (site.ids(viewer="ana"), site.ids(viewer="ana", owner="bo"), site.ids(viewer="")) == (
        ["old"],
        [],
        [],
    )


def test_a_running_element_is_found_by_its_raw_id(site):
    site.tell(
        *job("array", None, job_number=14),
        *attempt("array", 1, None, rank=3, checkout={"attrs": {"raw_id": 17}}),
    )
    assert [site.ask(find_job, name).element.rank for name in ("17", "14_3", "14.3")] == [3, 3, 3]


def test_advice_draws_on_earlier_runs_of_the_same_name_and_owner(site):
    site.tell(
        *job("earlier", 1000, 400, name="n", owner="ana"),
        *job("another's", 1000, 900, name="n", owner="bo"),
        *job("this", 2000, 100, name="n", owner="ana"),
        *job("later", 3000, 900, name="n", owner="ana"),
    )
    site.wait(60)
    fit = site.ask(explain_job, "this").advice[0].time
    assert (fit.used, fit.suggested, fit.samples) == (100, 600, 2)


def test_a_retracted_job_is_gone(site):
    site.tell(*job("j", 100, job_number=7))
    site.wait(60)
    site.tell(event("job.retract", 9999, job="j"))
    assert site.ids() == []
    with pytest.raises(NoSuchJob):
        site.ask(find_job, "j")


def test_nodes_in_trouble_come_first_through_pages_and_can_be_searched(site):
    states = {"n30": {"reachable": False}, "n4": {"state": "offline"}, "n2": {"state": "draining"}}
    healthy = {"state": "online", "cores": 1}
    site.tell(
        *(event("node.status", 0, node=f"n{n}", **healthy | states.get(f"n{n}", {})) for n in range(31))
    )
    found, after = [], ""
    while after is not None:
        page = site.ask(list_nodes, None, after, 2, order="trouble")
        found, after = found + [row.node for row in page.nodes], page.next
    assert found[:6] == ["n30", "n4", "n2", "n0", "n1", "n3"] and len(set(found)) == len(found) == 31
    assert [row.node for row in site.ask(list_nodes, None, "", 9, search="N3").nodes] == ["n3", "n30"]


def test_short_pools_come_first_and_waiting_work_is_counted_by_reason(site, watched):
    site.tell(
        event("node.status", 0, node="n", state="online", cores=10),
        *(event("pool.weight", 0, pool=pool, weight=1) for pool in "az"),
        event("job.submit", 0, job="j", attrs={"pool": "z", "reason": "Priority"}),
        event("task.ready", 0, job="j", totalwork=50),
    )
    site.sources.counters.record = SimpleNamespace(value=watched.counters())
    pools = site.ask(list_pools, "", 9, order="short").pools
    assert [(row.pool, row.queued, row.short) for row in pools] == [("z", 50, True), ("a", 0, False)]
    assert site.ask(waiting_of).reasons == {"Priority": 50}


def test_history_can_end_where_the_books_do(site):
    site.tell(event("node.status", 600, node="n", state="online", cores=100), *job("j", 700))
    assert [window.end for window in site.ask(history_of, 600, 6000, 60, 500, True).windows] == [660, 720]
    later = site.ask(history_of, 3000, 6000, 60, 500, True)
    assert (later.windows, later.start, later.end, later.reach) == ([], 3000, 6000, 720)
    assert len(site.ask(history_of, 3000, 6000, 60, 500).windows) == 50
