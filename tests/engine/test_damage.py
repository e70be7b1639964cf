"""After an operator's mistake the books are right, or `status` says that they are not and how to mend them."""

import pytest

from tests.chaos import faults, mistakes
from tests.engine.books import jobs, start_books, wait_for_jobs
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
