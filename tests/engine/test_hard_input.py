"""Input and surroundings that used to stop a worker, or its timers."""

import asyncio
import json
import signal
import time

import psutil

from streamperf import subscribe
from streamperf.core.progress import PROGRESS_KEY, Progress
from streamperf.core.timers import Clock
from streamperf.kafka.connection import open_producer
from streamperf.kafka.placement import partition_of
from streamperf.model.codec import encode_msgpack
from streamperf.settings import DAY
from tests.chaos.cluster import Cluster
from tests.engine.books import jobs, start_books, wait_for_jobs, whole_job
from tests.support import wait_for


def test_workers_close_in_on_the_record_that_kills_them_and_go_on_once_it_is_set_aside(cluster):
    number = partition_of("poison", 2)
    cluster.publish(jobs("a"))
    [offset] = cluster.send([("events", number, json.dumps(whole_job("poison")).encode())])
    cluster.publish(jobs("b"))
    failure = {"type": "work.deliver", "time": time.time(), "job": "failing", "exit_status": 1}
    for death in range(6):
        # Nodes that go on reporting on that partition are no sign of its health.
        report = {"type": "node.status", "time": death, "node": "poison", "state": "online", "cores": 1}
        cluster.publish([report, failure])
        worker = cluster.start_worker(trap=("poison", "SIGKILL"))
        cluster.workers.remove(worker)
        assert wait_for(worker.poll) == -signal.SIGKILL
        if death >= 3 and "--set-aside" in (findings := cluster.findings())["partition_stuck"].advice:
            break
    assert f"repair --set-aside events:{number}:{offset}`" in findings["partition_stuck"].advice
    assert findings["partition_stuck"].severity == findings["workers_dying"].severity == "problem"

    for wrong in (f"events:{number}:{offset - 1}", f"events:{number}:99", "events:7:0", "state:0:0"):
        assert cluster.command("repair", "--set-aside", wrong)[0] == 1
    assert cluster.command("repair", "--set-aside", f"events:{number}:{offset}")[0] == 0
    cluster.start_worker(trap=("poison", "SIGKILL"))
    wait_for_jobs(cluster, 12, 12)
    [reject] = cluster.wait_until(lambda: cluster.listener.records["rejected"])
    assert (reject["kind"], json.loads(reject["data"])) == ("set_aside", whole_job("poison"))
    wait_for(lambda: "partition_stuck" not in cluster.findings())
    # Through all those deaths and repeats, the one failure is told once.
    cluster.wait_until(lambda: ("failing", "0", 0) in cluster.listener.subscriber.rows["work-perf"])
    alerts = subscribe("alerts", settings=cluster.settings, from_start=True, until_end=True)
    assert [(alert.kind, alert.job) for alert in alerts] == [("failed", "failing")]


def test_a_batch_that_expands_past_the_bound_is_refused_by_name_and_its_neighbours_are_read(cluster):
    async def publish_compressed(codec, values):
        options = {"compression_type": codec, "max_batch_size": 2**30, "max_request_size": 2**30}
        async with open_producer(cluster.settings, **options) as producer:
            batch = producer.create_batch()
            for value in values:
                batch.append(key=None, value=value, timestamp=None)
            await (await producer.send_batch(batch, cluster.settings.topic("events"), partition=0))

    worker = start_books(cluster)
    for codec in ("zstd", "gzip", "lz4"):
        asyncio.run(publish_compressed(codec, [bytes(1_000_000)] * (200 if codec == "zstd" else 20)))
        asyncio.run(publish_compressed(codec, [json.dumps(whole_job(codec)).encode()]))
    wait_for_jobs(cluster, 9, 6)
    rejects = cluster.listener.records["rejected"]
    cluster.wait_until(lambda: len(rejects) == 3)
    assert all(reject["kind"] == "limit" and "may expand to" in reject["reason"] for reject in rejects)
    assert psutil.Process(worker.pid).memory_info().rss < 300 * 2**20


def test_jobs_are_sealed_on_time_by_a_worker_whose_clock_is_a_day_ahead_and_after_one(settings, tmp_path):
    async def leave_as_the_release_would():
        progress = Progress(v=1, partitions=2, clock=Clock(arrival=time.time() + DAY))
        async with open_producer(settings) as producer:
            await producer.send_and_wait(settings.topic("state"), encode_msgpack(progress), PROGRESS_KEY, 0)

    with Cluster(settings, tmp_path, grace=0.3, job_idle=0.3) as cluster:
        asyncio.run(leave_as_the_release_would())
        cluster.start_worker(trap=("clock", str(DAY)))
        cluster.publish([event for n in range(6) for event in whole_job(f"j{n}")[:2]])
        cluster.wait_until(lambda: len(cluster.listener.subscriber.rows["accounting"]) == 6, 60)
        assert abs(cluster.wait_for_progress()["as_of"] - time.time()) < 60
        findings = cluster.findings()
        assert "24 h ahead" in findings["clock_skew"].message and "no_counters" not in findings


def test_variables_that_faust_would_read_change_nothing(cluster, monkeypatch):
    foreign = {
        "APP_VERSION": "1.4.2",
        "BROKER_URL": "redis://cache.invalid",
        "WEB_PORT": "tcp://web.invalid:80",
    }
    for name, value in (foreign | {"DJANGO_SETTINGS_MODULE": "absent", "TIMEZONE": "Mars"}).items():
        monkeypatch.setenv(name, value)
    start_books(cluster)
    assert "no_worker" not in cluster.findings()
