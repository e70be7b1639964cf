"""After an operator's mistake the books are right, or `status` says that they are not and how to mend them."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from streamperf.kafka.connection import open_producer
from streamperf.kafka.records import Record, send_records
from streamperf.state.books import open_books
from tests.chaos import faults, mistakes
from tests.chaos.clients import MISTAKEN
from tests.chaos.cluster import HASTY, Cluster
from tests.engine.books import jobs, start_books, wait_for_jobs, whole_job
from tests.oracle.books import Books
from tests.oracle.check import check_folder
from tests.oracle.streams import START
from tests.support import wait_for

DAMAGE = {
    "state deleted": (lambda settings: mistakes.delete_topics(settings, "state"), "state"),
    "archive deleted": (lambda settings: mistakes.delete_topics(settings, "archive"), "archive"),
    "state cut": (lambda settings: mistakes.cut_head(settings, "state", 0, keeping=2), "state"),
    "archive cut": (lambda settings: mistakes.cut_head(settings, "archive", 0), "archive"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_running_worker_stops_at_damaged_books_and_status_names_the_topic(cluster, name):
    damage, topic = DAMAGE[name]
    worker = start_books(cluster)
    cluster.workers.remove(worker)
    damage(cluster.settings)
    assert wait_for(worker.poll) == 1
    if "cleanup.policy" in worker.log.read_text():  # it came upon the policy that the cut needs
        worker = cluster.start_worker()
        assert wait_for(worker.poll) == 1
    finding = cluster.findings()["books_damaged"]
    assert cluster.settings.topic(topic) in finding.message and "--copy-to" in finding.advice
    assert finding.message in worker.log.read_text()


def test_a_policy_that_would_delete_the_state_is_refused_with_the_command_that_mends_it(cluster):
    mistakes.configure(cluster.settings, "state", {"cleanup.policy": "compact,delete"})
    finding = wait_for(lambda: cluster.findings().get("topic_config"))
    assert finding.severity == "problem" and "cleanup.policy=compact" in finding.advice
    status, output = cluster.command("worker")
    assert status == 1 and finding.message in output


def test_after_the_input_is_deleted_its_successor_is_read_whole_and_the_loss_stands_until_accepted(cluster):
    faults.terminate_worker(cluster, start_books(cluster))
    mistakes.delete_topics(cluster.settings, "events")
    mistakes.make_topics(cluster.settings)
    for prefix in "abc":  # past the offset that had been read
        cluster.publish(jobs(prefix))
    cluster.start(workers=1)
    wait_for_jobs(cluster, 18, 18)
    status, output = cluster.command("status", "--wait", 60)
    assert status == 1 and "events was deleted and made again" in output
    assert cluster.command("repair", "--accept") == (0, "Accepted 1 report of loss.\n")
    assert cluster.command("status")[0] == 0


def test_the_counters_are_counted_anew_when_their_sum_and_its_input_are_lost(cluster):
    worker = start_books(cluster)
    mistakes.delete_topics(cluster.settings, "rollup", "partials")
    cluster.wait_until(lambda: "counting the books anew" in worker.log.read_text())
    cluster.publish(jobs("b"))
    wait_for_jobs(cluster, 12, 12)
    assert cluster.listener.records["counters"][-1]["value"]["cores"]["busy"] == 24
    assert max(counters["value"]["jobs"]["total"] for counters in cluster.listener.records["counters"]) == 24


def test_a_copy_of_a_cluster_that_lost_its_state_has_what_the_archive_and_the_input_hold(cluster, tmp_path):
    retract = {"type": "job.retract", "time": START, "job": "wrong"}
    sealed = [event for n in range(6) for event in whole_job(f"old{n}")]
    cluster.publish([*sealed, *whole_job("wrong", START + 3600, owner=MISTAKEN)])
    worker = cluster.start_worker()
    wait_for_jobs(cluster, 7, 0)
    faults.terminate_worker(cluster, worker)
    faults.delete_input(cluster.settings)
    recent = [*jobs("new"), *whole_job("wrong")]
    cluster.publish([retract, *recent])
    mistakes.delete_topics(cluster.settings, "state")

    assert "is in use" in cluster.command("repair", "--copy-to", cluster.settings.cluster)[1]
    copy = replace(cluster.settings, cluster=cluster.settings.cluster + "-copy")
    status, output = cluster.command("repair", "--copy-to", copy.cluster)
    assert status == 0 and "21 from archive" in output
    (tmp_path / "copy").mkdir()
    with Cluster(copy, tmp_path / "copy", **HASTY) as mended:
        mended.start(workers=1)
        mended.check([*sealed, *recent])


def test_a_state_that_is_older_than_the_journal_is_refused(cluster):
    async def rows():
        async with open_books(cluster.settings) as books:
            return await books.read_state(0)

    async def put_back(older):
        records = (
            Record("state", 0, value, key) for key, value in (dict.fromkeys(await rows()) | older).items()
        )
        async with open_producer(cluster.settings) as producer:
            await send_records(producer, cluster.settings, records)

    worker = start_books(cluster)
    older = asyncio.run(rows())
    cluster.publish(jobs("b"))
    wait_for_jobs(cluster, 12, 12)
    faults.terminate_worker(cluster, worker)
    asyncio.run(put_back(older))
    status, output = cluster.command("worker")
    assert status == 1 and "lacks checkpoints that the journal has" in output


def test_a_new_folder_never_takes_a_journal_that_was_made_again_for_the_whole_books(cluster):
    worker = start_books(cluster)
    mistakes.delete_topics(cluster.settings, "journal")
    cluster.wait_until(lambda: worker.restarts() and worker.partitions())
    status, output = cluster.command("sink", "--out", cluster.out)
    assert status == 1 and "rebuild" in output
    assert cluster.command("rebuild", "--out", cluster.out)[0] == 0
    cluster.start_sink()
    cluster.end_input()
    check_folder(Books(jobs("a"), time.time()), cluster.out, timely=True)
