"""How a worker leaves, and what it tells an orchestrator."""

import asyncio
import http.client
from contextlib import closing
from random import Random

import psutil
from prometheus_client.parser import text_string_to_metric_families

from streamperf.health import STALLED_EXIT_STATUS
from streamperf.local.ports import free_port
from streamperf.query.status.report import take_status
from tests.chaos import faults
from tests.engine.books import jobs, wait_for_jobs
from tests.oracle.streams import START
from tests.support import wait_for


def answer(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except OSError:
        return None
    finally:
        connection.close()


def metrics(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {s.name.removeprefix("streamperf_worker_"): s.value for family in families for s in family.samples}


def test_sigterm_commits_what_was_read_and_leaves_the_group(new_cluster):
    cluster = new_cluster(partitions=1, checkpoint_interval=3600.0, session_timeout=60.0)
    worker = cluster.start_worker()
    cluster.wait_for_progress()
    cluster.publish([{"type": "work.deliver", "time": START, "job": "a"}])
    # A partition that has read more than it has committed stops saying that it is up to date.
    cluster.wait_until(lambda: cluster.listener.records["counters"][-1]["scheduler"]["checkpoint_age"] > 3)
    assert not cluster.listener.subscriber.rows["work-perf"]

    faults.terminate_worker(cluster, worker)
    cluster.listener.catch_up()
    assert list(cluster.listener.subscriber.rows["work-perf"]) == [("a", "0", 0)]
    status = asyncio.run(take_status(cluster.settings))
    assert status.workers == 0 and status.partitions[0].input_lag == 0


def test_a_spare_worker_is_ready_and_takes_over_from_one_that_leaves_as_its_metrics_show(new_cluster):
    cluster, port = new_cluster(partitions=1, session_timeout=600.0), free_port()
    first = cluster.start_worker()
    cluster.wait_until_shared()
    spare = cluster.start_worker("--health", port)
    cluster.wait_until(lambda: answer(port, "/readyz") == 200)
    assert spare.partitions() == [] and metrics(port)["partitions"] == 0
    faults.terminate_worker(cluster, first)
    cluster.publish(jobs("a"))
    wait_for_jobs(cluster, 6, 6)
    shown = metrics(port)
    assert (shown["partitions"], shown["open_jobs"], shown["batch_events_sum"]) == (1, 6, 24)
    assert shown["state_bytes"] > 0 and shown["takeover_seconds_sum"] > 0
    wait_for(lambda: metrics(port)["checkpoint_seconds_sum"] > 0)


def test_a_worker_exits_when_one_partition_hangs_while_the_others_work(new_cluster):
    cluster = new_cluster(partitions=2, stall_timeout=10.0)
    worker = cluster.start_worker(trap=("journal", "HANG"))
    cluster.start_flow(Random(1), jobs_per_round=1)
    assert wait_for(worker.poll) == STALLED_EXIT_STATUS
    assert "no progress on partition" in worker.log.read_text()


def test_a_worker_whose_broker_hangs_fails_its_checks_and_then_exits(new_cluster, broker):
    cluster, port = new_cluster(partitions=1, stall_timeout=12.0), free_port()
    worker = cluster.start_worker("--health", port)
    cluster.wait_until(lambda: answer(port, "/readyz") == answer(port, "/livez") == 200)
    psutil.Process(broker.pid).suspend()
    try:
        wait_for(lambda: answer(port, "/readyz") == answer(port, "/livez") == 503)
        assert wait_for(worker.poll) == STALLED_EXIT_STATUS
    finally:
        broker.kill()  # woken, it would drop out of its own cluster for a moment
