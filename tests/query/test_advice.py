import pytest

from streamperf.cli.render.jobs import explanation_lines
from streamperf.query.advice import Fit, advise, attempts_of
from tests.web.scenario import attempt

GIB = 2**30
ASKED = {"cores": 8, "attrs": {"req_memory": 16 * GIB, "req_time": 7200}}


def advice(watched, seconds=1000, **delivered):
    watched.tell(*attempt("j", 0, seconds, checkout=ASKED, **delivered))
    [task] = advise(watched.detail("j"))
    return task


def test_the_rule(watched):
    task = advice(watched, usage={"cpu": 2050}, max_mem_usage=GIB)
    assert task.cores == Fit(8, 2.05, 2, 1, "")
    assert task.memory == Fit(16 * GIB, GIB, 1.25 * GIB, 1, "")
    assert task.time == Fit(7200, 1000, 1500, 1, "")


def test_an_earlier_run_that_needed_more_raises_it(watched):
    watched.tell(*attempt("old", 0, 4000, usage={"cpu": 20_000}), *attempt("old", 0, 9000, task="other"))
    advice(watched, usage={"cpu": 1000})
    [task] = advise(watched.detail("j"), attempts_of(watched.detail("old")))
    assert (task.cores, task.time) == (Fit(8, 1, 5, 2, ""), Fit(7200, 1000, 6000, 2, ""))


@pytest.mark.parametrize(
    ("resource", "note", "delivered"),
    [
        ("cores", "not measured", {}),
        ("memory", "not measured", {}),
        ("cores", "shared with overlapping workunits", {"usage": {"cpu": 9, "shared_cpu": True}}),
        (
            "memory",
            "shared with overlapping workunits",
            {"usage": {"shared_memory": True}, "max_mem_usage": 9},
        ),
        ("memory", "ran for under 30s", {"seconds": 29, "max_mem_usage": 9}),
        ("cores", "starved of CPU", {"usage": {"cpu": 100, "cpu_wait": 800}}),
        ("time", "starved of CPU", {"usage": {"cpu": 100, "cpu_wait": 800}}),
        ("time", "no attempt has finished", {"exit_status": 1}),
    ],
)
def test_a_figure_that_says_nothing_gives_no_advice(watched, resource, note, delivered):
    fit = getattr(advice(watched, **delivered), resource)
    assert (fit.suggested, fit.samples, fit.note) == (None, 0, note)
    assert f"too little was measured: {note}" in "\n".join(explanation_lines(watched.explain("j")))


@pytest.mark.parametrize(
    ("reason", "memory", "time"), [("out of memory", 32 * GIB, None), ("timeout", None, 14_400)]
)
def test_a_kill_at_a_limit_doubles_that_limit(watched, reason, memory, time):
    task = advice(watched, status="failed", reason=reason)
    assert (task.memory.suggested, task.time.suggested) == (memory, time)


def test_the_peak_of_a_short_attempt_is_never_advised_away(watched):
    watched.tell(*attempt("j", 0, 5, rank=1, max_mem_usage=10 * GIB))
    assert advice(watched, max_mem_usage=GIB).memory.suggested == 12 * GIB
