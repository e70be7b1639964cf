import asyncio
import time
from decimal import Decimal

import pytest

import streamperf
from streamperf.errors import NewerFormat, StreamperfError
from streamperf.query.usage import pieces
from streamperf.query.usage.question import UsageQuestion
from streamperf.query.usage.report import usage_report
from streamperf.query.usage.utilisation import UtilisationQuestion, utilisation_report
from streamperf.sink.running import RUNNING
from tests.query.books import ask, write_books
from tests.support import ROOT
from tests.web.scenario import attempt, event

# 2026-02-01, UTC.
T = 1_769_904_000


def job(name, start, end, cores=1, gpus=0, attrs=None, submitted=0, **delivered):
    held = {"cores": cores, "resources": {"gpu": gpus}}
    return [
        event("job.submit", T + submitted, job=name, attrs=attrs),
        *attempt(name, T + start, end and T + end, checkout=held, **delivered),
    ]


def only_row(out, **options):
    [row] = streamperf.usage(out, **options).to_dicts()
    return row


def test_an_efficiency_is_over_the_attempts_that_have_both_its_parts(tmp_path):
    asked = {"req_memory": 1000}
    write_books(
        tmp_path,
        job("a", 0, 100, 4, attrs=asked, usage={"cpu": 100}, max_mem_usage=500)
        + job("b", 0, 300, attrs=asked, usage={"ru_utime": 290, "ru_stime": 30}, max_mem_usage=100)
        + job("unmeasured", 0, 1000, 8, attrs=asked)
        + job("shared", 0, 10, usage={"cpu": 5, "shared_cpu": True}, max_mem_usage=9),
    )
    row = only_row(tmp_path)
    assert (row["cpu_seconds"], row["cpu_efficiency"], row["wasted_core_seconds"]) == (425, 0.6, 300)
    assert (row["memory_efficiency"], row["wasted_memory_byte_seconds"]) == (0.2, 320_000)
    row = only_row(tmp_path, where={"job": ["unmeasured", "shared"]})
    assert (row["cpu_efficiency"], row["memory_efficiency"]) == (None, None)


def test_the_tasks_of_a_parallel_job_lend_it_their_cpu_time(tmp_path):
    step = {"cores": 0, "attrs": {"pe_taskid": "1.n1"}}
    steps = attempt("a", T + 50, T + 100, task="1.n1", checkout=step, usage={"cpu": 39})
    row = only_row(write_books(tmp_path, job("a", 0, 100, 4, usage={"cpu": 1}) + steps))
    assert (row["cpu_efficiency"], row["wasted_core_seconds"], row["wait_p95"]) == (0.1, 360, 0)


def test_waits_count_from_eligible_and_belong_to_the_period_of_the_start(tmp_path):
    many = [one for n in range(1, 101) for one in job(f"j{n}", n, 90_000, attrs={"queue": "many"})]
    retried = [*job("retried", 10, 500, exit_status=1), *attempt("retried", T + 530, T + 600, attempt=2)]
    others = job("held", 1000, 1001, attrs={"eligible": T + 993}) + job("early", 5, 9, submitted=7) + retried
    write_books(tmp_path, many + others)
    rows = streamperf.usage(tmp_path, by="day", where={"queue": "many"}, timezone="UTC")
    assert rows.select("jobs", "attempts", "wait_p50", "wait_p95").rows() == [
        (100, 100, 50, 95),
        (100, 100, None, None),
    ]
    rows = streamperf.usage(tmp_path, by="job", where={"queue": None}).select("job", "wait_p50", "wait_p95")
    assert rows.rows() == [("early", None, None), ("held", 7, 7), ("retried", 10, 30)]


def test_the_total_counts_a_job_once_and_includes_what_top_leaves_out(tmp_path):
    write_books(tmp_path, job("a", 0, 90_000, 2) + job("b", 10, 20))
    report = ask(tmp_path, usage_report, UsageQuestion(by=["day"], top=1, sort=["day:desc"], timezone="UTC"))
    assert ([row["day"] for row in report.rows], report.left_out) == (["2026-02-02"], 1)
    assert [report.total[name] for name in ("jobs", "attempts", "core_seconds")] == [2, 2, 180_010]


def test_cost_is_exact_and_rounded_half_up_once_a_row(tmp_path):
    (rates := tmp_path / "rates.toml").write_text(
        "core_hour = 1.005\ngpu_hour = 2\n[gpu_type.a100]\ngpu_hour = 7\n[qos.high]\ncore_hour = 3\ngpu_hour = 5\n"
        "[queue.debug]\ncore_hour = 0\n[queue.cheap]\ncore_hour = 0.004\n"
    )
    kinds = {
        "half": [{}],
        "debug": [{"queue": "debug"}],
        "qos": [{"queue": "debug", "qos": "high"}],
        "type": [{"qos": "high", "gpu_type": "a100"}],
        "once": [{"queue": "cheap"}, {"queue": "cheap", "qos": "other"}, {}],
    }
    events = [
        one
        for name, several in kinds.items()
        for at, attrs in enumerate(several)
        for one in job(f"{name}{at}", 0, 3600, gpus=1, attrs=attrs | {"name": name})
    ]
    rows = streamperf.usage(write_books(tmp_path / "out", events), by="name", rates=rates)
    expected = {"half": "3.01", "debug": "2.00", "qos": "8.00", "type": "10.00", "once": "7.01"}
    assert dict(rows.select("name", "cost").iter_rows()) == {k: Decimal(v) for k, v in expected.items()}


@pytest.mark.filterwarnings("ignore:The input ended")
def test_work_that_a_run_left_running_counts_up_to_now(tmp_path):
    paused = [event("work.suspend", T + 30, job="paused"), *job("paused", 0, None, 100)]
    write_books(tmp_path, job("on", 0, None, 2, 1) + job("done", 0, 10) + paused)
    row = only_row(tmp_path, end=T + 100)
    assert (row["core_seconds"], row["running_core_seconds"], row["running_gpu_seconds"]) == (3210, 3200, 100)
    before = time.time()
    with pytest.warns(UserWarning, match="2 attempts still running"):
        assert before - 1 <= T + only_row(tmp_path)["gpu_seconds"] <= time.time()

    (tmp_path / RUNNING).unlink()
    with pytest.raises(StreamperfError, match=r"NOT counted.*2 running workunits"):
        only_row(tmp_path)
    assert only_row(tmp_path, sealed_only=True)["core_seconds"] == 10


def test_a_running_checkout_that_is_dated_in_thousandths_is_named_and_not_charged(tmp_path):
    write_books(tmp_path, job("done", 0, 10) + attempt("misdated", T / 1000, None, checkout={"cores": 8}))
    with pytest.warns(UserWarning, match="over five years ago, as in job 'misdated'"):
        assert only_row(tmp_path)["core_seconds"] == 10


def test_a_viewer_gets_their_own_whatever_they_filter_by(tmp_path):
    write_books(
        tmp_path,
        job("a", 0, 1, attrs={"owner": "ana"}) + job("b", 0, 2, attrs={"owner": "bo"}) + job("c", 0, 4),
    )
    for viewer, where, seconds in [("ana", [], 1), ("ana", ["owner=bo", "owner="], None), ("", [], None)]:
        report = ask(tmp_path, usage_report, UsageQuestion(by=["owner"], where=where), viewer=viewer)
        assert report.total.get("core_seconds") == seconds


def test_no_rows_still_have_their_columns_and_a_notebook_can_ask(tmp_path):
    async def in_a_loop():
        return streamperf.usage(write_books(tmp_path, []), by="month,x_any")

    assert asyncio.run(in_a_loop()).columns[:3] == ["month", "x_any", "jobs"]


def test_too_fine_a_split_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "MAX_PIECES", 100)
    with pytest.raises(StreamperfError, match="more than 100 pieces"):
        streamperf.usage(write_books(tmp_path, job("a", 0, 101 * 3600)), by="hour")


def test_utilisation_keeps_down_time_apart_and_ends_with_the_books(tmp_path):
    def node(name, after, state, **more):
        return event("node.status", T + after, node=name, state=state, cores=10, resources={"gpu": 2}, **more)

    nodes = [node("a", -3600, "online"), node("b", -3600, "online"), node("b", 0, "offline")]
    nodes += [node("b", 600, "online", reachable=False), node("b", 1200, "online")]
    write_books(tmp_path, nodes + job("j", -1800, 3540, 4, 1, submitted=-1800))
    report = ask(
        tmp_path, utilisation_report, UtilisationQuestion(by="month", end=T + 86_400, timezone="UTC")
    )
    assert [list(row.values()) for row in report.rows] == [
        ["2026-01", 7200, 72_000, 0, 0.1, 1800, 14_400, 0, 0.125],
        ["2026-02", 14_160, 60_000, 12_000, 0.236, 3540, 12_000, 2400, 0.295],
    ]
    assert report.total["available_core_seconds"] == 132_000 and "ends with the books" in report.warning


@pytest.mark.filterwarnings("ignore:The input ended")
def test_the_kept_sample_of_running_work_is_read_and_a_newer_one_refused(tmp_path):
    sample = (ROOT / "tests/samples/v1" / RUNNING).read_text()
    (write_books(tmp_path, []) / RUNNING).write_text(sample)
    assert only_row(tmp_path, end=T + 100)["running_core_seconds"] == 60
    (tmp_path / RUNNING).write_text(sample.replace('"v":1', '"v":99', 1))
    with pytest.raises(NewerFormat):
        only_row(tmp_path)


def test_a_range_on_a_periods_edges_has_no_row_beyond_them(tmp_path):
    early = {"submitted": -9000}
    write_books(
        tmp_path, job("a", -100, 90_000, **early) + job("b", -100, -1, **early) + job("c", 86_400, 86_400)
    )
    rows = streamperf.usage(tmp_path, by="day", start=T, end=T + 86_400, timezone="UTC")
    assert rows.select("day", "attempts", "core_seconds").rows() == [("2026-02-01", 1, 86_400)]
