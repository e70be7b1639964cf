"""A publisher and a broker that fails."""

import asyncio
import json
import os
import signal
import time

import pytest
from aiokafka.errors import ProducerClosed
from msgspec.structs import replace

from streamperf import Publisher
from streamperf.client.publish import sender
from streamperf.client.publish.spool import Spool
from streamperf.kafka.connection import open_admin, open_producer
from streamperf.kafka.topics import ensure_topics, partition_counts
from tests.client.topics import jobs_published, published, python
from tests.kafka.secured import SecuredKafka
from tests.support import streamperf, wait_for


def publish(settings, jobs, timeout=60):
    with Publisher(settings=settings, timeout=timeout) as publisher:
        for job in jobs:
            publisher.job_submit(job)
    return publisher.totals


def test_the_next_client_sends_what_was_spooled(cluster, down, caplog):
    assert publish(down, "ab") == (0, 2, 0)
    [warning] = [record.getMessage() for record in caplog.records if record.name.startswith("streamperf")]
    assert down.broker in warning and "streamperf flush" in warning
    assert publish(cluster, "c") == (1, 0, 0)
    assert jobs_published(cluster) == ["a", "b", "c"]
    assert Spool(cluster).segments() == []


def test_a_broker_that_accepts_and_hangs_costs_only_the_timeout(cluster, hung):
    started = time.monotonic()
    assert publish(replace(hung, connect_timeout=600), "a", timeout=0.2) == (0, 1, 0)
    assert time.monotonic() - started < 60


def test_a_queue_that_outgrows_its_bound_goes_to_the_spool(hung, monkeypatch):
    monkeypatch.setattr(sender, "MAX_QUEUED_BYTES", 1000)
    with Publisher(settings=hung, timeout=0.1) as publisher:
        for number in range(100):
            publisher.job_submit(number)
        assert publisher.totals.spooled > 70
        assert not publisher.flush()
    assert publisher.totals == (0, 100, 0)


def test_a_burst_beyond_the_bound_waits_for_a_broker_that_answers(cluster, monkeypatch):
    monkeypatch.setattr(sender, "MAX_QUEUED_BYTES", 1000)
    monkeypatch.setattr(sender, "ROOM_SECONDS", 60)
    assert publish(cluster, range(100)) == (100, 0, 0)


def test_missing_topics_are_not_created_and_events_follow_once_they_exist(settings, caplog):
    async def topics():
        async with open_admin(settings) as admin:
            return await partition_counts(admin, settings)

    with Publisher(settings=settings, timeout=60) as publisher:
        publisher.job_submit("early")
        assert not publisher.flush()
        assert f"no topic {settings.topic('events')}" in caplog.text
        assert asyncio.run(topics()) == {}
        asyncio.run(ensure_topics(settings))
        wait_for(lambda: jobs_published(settings) == ["early"])


def test_a_full_spool_warns_and_counts_and_flush_reports_it(cluster, down, caplog):
    sent, spooled, dropped = publish(replace(down, spool_limit=5000), map(str, range(200)))
    assert (sent, spooled + dropped) == (0, 200) and spooled and dropped
    assert f"{dropped} events dropped" in caplog.text
    assert sum(path.stat().st_size for path in Spool(cluster).segments()) <= 5000

    failed = streamperf("flush", settings=down)
    assert failed.returncode == 1 and down.broker in failed.stderr
    report = json.loads(streamperf("flush", "--json", settings=cluster, check=True).stdout)
    assert (report["sent"], report["dropped"]) == (spooled, dropped)
    assert len(jobs_published(cluster)) == spooled


def test_a_spool_that_cannot_be_written_fails_no_job(down, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert publish(replace(down, spool_dir=str(tmp_path / "file")), "a") == (0, 0, 1)
    assert "1 events dropped" in caplog.text
    result = streamperf("flush", settings=replace(down, spool_dir=str(tmp_path / "file")))
    assert result.returncode == 1 and "clients cannot spool here" in result.stderr


def test_events_that_a_full_disk_refused_are_counted_by_flush(cluster, down, tmp_path):
    script = """
        import resource, streamperf
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        with streamperf.Publisher() as publisher:
            for job in range(7):
                publisher.job_submit(job)
    """
    for _ in range(2):
        python(script, down, tmp_path)
    reports = [json.loads(streamperf("flush", "--json", settings=cluster).stdout) for _ in range(2)]
    assert [(report["sent"], report["dropped"]) for report in reports] == [(0, 14), (0, 0)]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    broker = SecuredKafka(tmp_path_factory.mktemp("secured"))
    broker.start()
    yield broker
    broker.kill()


def test_bad_credentials_warn_and_spool(secured, caplog):
    good = secured.settings("SASL_SSL")
    asyncio.run(ensure_topics(good))
    assert publish(replace(good, sasl_password="wrong"), "a") == (0, 1, 0)
    assert "refused the login" in caplog.text
    publish(good, "b")
    assert jobs_published(good) == ["a", "b"]


def test_a_broker_that_freezes_while_connected_loses_nothing(secured):
    settings = secured.settings("PLAINTEXT")
    asyncio.run(ensure_topics(settings))
    with Publisher(settings=replace(settings, connect_timeout=1), timeout=60) as publisher:
        wait_for(lambda: publisher.job_submit("before") or publisher.flush())
        os.kill(secured.pid, signal.SIGSTOP)
        try:
            publisher.job_submit("during")
            assert not publisher.flush()
        finally:
            os.kill(secured.pid, signal.SIGCONT)
        wait_for(lambda: not Spool(settings).segments())
        publisher.job_submit("after")
    assert set(jobs_published(settings)) == {"before", "during", "after"}


@pytest.mark.parametrize("sees_nodes", [False, True])
def test_events_that_an_acl_refuses_hold_up_no_others(secured, offline, sees_nodes, caplog):
    admin = secured.settings("SASL_SSL", sasl_mechanism="SCRAM-SHA-512")
    user = replace(admin, sasl_username="publisher")
    asyncio.run(ensure_topics(admin))
    asyncio.run(secured.grant("publisher", "Write", "topic", admin.topic("events")))
    if sees_nodes:
        asyncio.run(secured.grant("publisher", "Describe", "topic", admin.topic("nodes")))

    def publish_with_a_node(settings, job):
        with Publisher(settings=settings, timeout=60) as publisher:
            publisher.node_status(job, "online", cores=1)
            publisher.job_submit(job)
        return publisher.totals

    assert publish_with_a_node(replace(user, broker=offline.broker), "spooled") == (0, 2, 0)
    assert publish_with_a_node(user, "live") == (1, 1, 0)
    assert caplog.text.count(f"write to {admin.topic('nodes')}") == 1
    assert jobs_published(admin) == ["live", "spooled"]

    refused = streamperf("flush", settings=user)
    assert refused.returncode == 1 and "stay in the spool: 2." in refused.stderr
    streamperf("flush", settings=admin, check=True)
    assert sorted(event["node"] for event in published(admin, "nodes")) == ["live", "spooled"]
    assert jobs_published(admin) == ["live", "spooled"]


@pytest.mark.parametrize("outage", [signal.SIGSTOP, signal.SIGKILL])
async def test_a_producer_closes_though_its_broker_never_acknowledges(secured, outage):
    """Last in this file, because it ends the broker."""
    settings = secured.settings("PLAINTEXT")
    await ensure_topics(settings)
    before = asyncio.all_tasks()
    try:
        with pytest.raises(LookupError):
            async with asyncio.timeout(60), open_producer(settings) as producer:
                await producer.send_and_wait(settings.topic("events"), b"\x90")
                os.kill(secured.pid, outage)
                await asyncio.sleep(0.1)
                receipt = await producer.send(settings.topic("events"), b"\x90")
                raise LookupError
    finally:
        if outage == signal.SIGSTOP:
            os.kill(secured.pid, signal.SIGCONT)
    assert isinstance(receipt.exception(), ProducerClosed)
    if left := asyncio.all_tasks() - before:
        assert not (await asyncio.wait(left, timeout=10))[1]
