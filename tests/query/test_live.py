"""The read model over a real Kafka, a worker and a sink, and with the sink stopped."""

import asyncio
import json
import time
from contextlib import suppress

import pytest
from msgspec.structs import replace

from streamperf.query import reach, sources
from streamperf.query.alerts import recent_alerts
from streamperf.query.history import history_of
from streamperf.query.listing import JobFilter, list_jobs
from streamperf.query.usage.question import UsageQuestion
from streamperf.query.usage.report import usage_report
from tests.support import streamperf
from tests.web.scenario import attempt, event, publish, whole

T = int(time.time()) // 60 * 60 - 600


def ran(job, start, end, cores=1, **more):
    return attempt(
        job, T + start, end and T + end, checkout={"cores": cores, "attrs": {"owner": job}}, **more
    )


async def eventually(question, holds):
    async with asyncio.timeout(90):
        while not holds(answer := await question()):
            await asyncio.sleep(0.2)
    return answer


@pytest.fixture
async def followed(settings, tmp_path, monkeypatch):
    for module in (reach, sources):
        monkeypatch.setattr(module, "BEHIND_AFTER", 3)
    model = sources.Sources(settings, tmp_path / "out")
    following = asyncio.create_task(model.follow())
    yield model
    while not following.done():
        following.cancel()
        await asyncio.wait([following], timeout=1)
    with suppress(asyncio.CancelledError):
        following.result()


async def test_every_attempt_counts_once_wherever_it_is_and_a_stopped_sink_is_told(settings, spawn, followed):
    out = followed.folder
    spawn("worker", settings=replace(settings, grace=0.0))
    sink = spawn("sink", "--out", out, settings=settings)

    def tell(*events):
        return asyncio.to_thread(publish, settings, events)

    async def command(*arguments):
        done = await asyncio.to_thread(
            streamperf, "usage", "--out", out, "--to", T + 120, "--json", *arguments, settings=settings
        )
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    async def usage():
        return await usage_report(followed, UsageQuestion(end=T + 120, by=["owner"]))

    async def counters():
        return followed.counters.present()

    await eventually(counters, bool)
    # The first attempt of `part` is sealed while its job is still open, so both Kafka and the folder have it.
    await tell(
        *whole("sealed", T + 10, *ran("sealed", 0, 10)),
        *ran("part", 0, 20),
        *ran("part", 20, None, 3, rank=1),
        event("node.status", T, node="n1", state="online", cores=4),
    )
    await eventually(lambda: asyncio.to_thread((out / "perf.jsonl").exists), bool)
    expected = [("part", 320, 300), ("sealed", 10, 0)]

    def charged(rows):
        return [(row["owner"], row["core_seconds"], row["running_core_seconds"]) for row in rows]

    await eventually(usage, lambda report: report.complete and charged(report.rows) == expected)
    status, rows, _ = await command("--by", "owner")
    assert (status, charged(rows)) == (0, expected)
    assert [row["core_seconds"] for row in (await command("--sealed-only"))[1]] == [30]
    assert [row["core_utilisation"] for row in (await command("--utilisation"))[1]] == [round(330 / 480, 6)]

    sink.terminate()
    await asyncio.to_thread(sink.wait)
    stopped = time.time()
    await tell(*whole("late", stopped, *ran("late", 0, stopped - T, exit_status=1)))
    assert (await eventually(followed.sink_reach, lambda found: found.behind)).time < stopped + 5
    history = await history_of(followed, T, T + 3600, 60, 500, known_only=True)
    assert history.windows[-1].end <= history.reach and "sink is stopped" in history.warning
    listed = await list_jobs(followed, JobFilter())
    assert [row.job for row in listed.jobs] == [
        "part",
        "late",
        "sealed",
    ] and "sink is stopped" in listed.warning
    assert not (report := await usage()).complete and "sink is stopped" in report.warning

    alerts = await eventually(lambda: recent_alerts(followed), lambda found: found.alerts)
    assert ([(alert.kind, alert.job) for alert in alerts.alerts], alerts.counts["failed"]) == (
        [("failed", "late")],
        1,
    )
    assert (await recent_alerts(followed, viewer="part")).alerts == []
