"""The books stay exact through each fault, while shuffled and repeated events flow."""

import shutil
import time
from random import Random

import pytest

from streamperf.local.broker import LocalCluster
from tests.chaos import faults
from tests.chaos.clients import Listener
from tests.chaos.cluster import HASTY
from tests.chaos.trap import SINK_STEPS, WORKER_STEPS
from tests.engine.books import jobs, wait_for_jobs
from tests.oracle.books import Books
from tests.oracle.check import check_folder
from tests.support import wait_for

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def flowing(new_cluster):
    def start(workers=2, **settings):
        cluster = new_cluster(**settings)
        cluster.start(workers)
        cluster.wait_until_shared()
        cluster.start_flow(Random(1), retracting=True)
        cluster.wait_for_progress()
        return cluster

    return start


def test_a_worker_killed_at_each_step_of_its_takeover_and_checkpoint(flowing):
    cluster = flowing(workers=1, session_timeout=2.0)
    for step in WORKER_STEPS:
        faults.kill_worker_at(cluster, step)
    cluster.check()


def test_the_sink_killed_at_each_step_of_its_commit_and_then_a_full_disk(flowing):
    cluster = flowing()
    for step in SINK_STEPS:
        faults.kill_sink_at(cluster, step)
    cluster.start_sink()
    faults.fill_disk(cluster)
    cluster.check()


def test_workers_and_the_sink_killed_at_random_while_jobs_are_sealed_and_opened_again(flowing):
    cluster, random = flowing(**HASTY), Random(2)
    for _ in range(3):
        faults.kill_worker(cluster, random.choice(cluster.workers))
        time.sleep(random.uniform(0, 2))
        faults.kill_sink(cluster)
        time.sleep(random.uniform(1, 3))
    cluster.check()


def test_a_worker_frozen_in_a_transaction_and_woken_then_compaction_and_recovery_from_the_changelog(flowing):
    cluster = flowing(workers=1)
    faults.freeze_worker_at(cluster, "journal")
    cluster.wait_until(lambda: "starting again" in cluster.workers[-1].log.read_text())
    faults.compact_changelogs(cluster)
    for worker in cluster.workers[:]:
        cluster.remove(worker)
    faults.delete_input(cluster.settings)
    cluster.start_worker()
    cluster.check()


def test_eight_workers_on_eight_partitions_all_get_work_and_leave_nothing_on_disk(flowing):
    cluster = flowing(partitions=8, session_timeout=10.0)
    for _ in range(6):
        cluster.start_worker()
    cluster.wait_until_shared()
    cluster.wait_until(lambda: cluster.listener.records["counters"][-1]["scheduler"]["workers"] == 8)
    everyone = cluster.workers[:]
    for worker in everyone[:6]:
        assert not list(worker.folder.iterdir())
        faults.terminate_worker(cluster, worker)
    cluster.check()
    assert not any("starting again" in worker.log.read_text() for worker in everyone)


def test_the_broker_killed_and_restarted(flowing, broker):
    cluster = flowing()
    faults.restart_broker(cluster, broker)
    cluster.wait_for_progress()
    cluster.check()


def test_connections_that_stall_are_reset_lose_answers_and_deliver_requests_late(flowing, broker):
    cluster = flowing(proxy=broker.proxy)
    faults.disturb_network(cluster, ["requests", "answers"], 4)
    faults.disturb_network(cluster, ["answers"], 1, reset=True)
    faults.disturb_network(cluster, ["requests"], 1, reset=True, linger=2)
    cluster.check()


def test_three_brokers_losing_one(request, tmp_path):
    with LocalCluster(tmp_path / "kafka", properties=faults.BROKER_PROPERTIES) as kafka:
        cluster = request.getfixturevalue("flowing")(broker=kafka.address)
        kafka.brokers[0].kill()
        cluster.wait_for_progress()
        cluster.check()


def test_kafka_restored_from_an_older_copy_is_noticed_after_the_journal_has_regrown(
    new_cluster, broker, tmp_path
):
    cluster = new_cluster(partitions=1)
    cluster.start(workers=1)
    cluster.publish(jobs("kept"))
    cluster.catch_up()
    broker.kill()
    shutil.copytree(broker.data / "topics", tmp_path / "copy")
    broker.start()
    cluster.publish(jobs("lost"))
    cluster.catch_up()
    cluster.sink.kill()
    cluster.sink = None
    cluster.listener.stop()

    # The worker lives through it, with more in its memory than Kafka has.
    broker.kill()
    shutil.rmtree(broker.data / "topics")
    (tmp_path / "copy").rename(broker.data / "topics")
    broker.start()
    cluster.listener = Listener(cluster.settings).start()
    for count, prefix in enumerate(("a", "b", "c", "d"), 2):
        cluster.publish(jobs(prefix))
        wait_for_jobs(cluster, 6 * count, 6 * count)
    sink, cluster.sink = cluster.start_sink(), None
    wait_for(lambda: any("rebuild" in finding.advice for finding in cluster.findings().values()))
    assert cluster.command("status")[0] == 1

    sink.stop(30)
    assert cluster.command("rebuild", "--out", cluster.out)[0] == 0
    cluster.start_sink()
    cluster.publish(jobs("lost"))
    cluster.follower.stopping = True  # the files are made anew
    cluster.end_input()
    events = [event for prefix in ("kept", "lost", *"abcd") for event in jobs(prefix)]
    check_folder(Books(events, time.time()), cluster.out, timely=True)
    assert cluster.command("status")[0] == 0
