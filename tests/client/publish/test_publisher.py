import asyncio
import inspect
import threading
import time
from typing import get_args

import msgpack
import pytest
from aiokafka.partitioner import DefaultPartitioner
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

import streamperf
from streamperf import AsyncPublisher, InvalidEvent, Publisher
from streamperf.kafka.topics import ensure_topics
from streamperf.model.events import Event, JobSubmit
from streamperf.model.intake import decode_events, parse_event
from tests.client.topics import jobs_published, published, python, raw_records

PATIENT = 60


@pytest.mark.parametrize("kind", get_args(Event))
def test_each_event_has_a_call_with_all_its_fields(kind):
    call = getattr(Publisher, kind.__struct_config__.tag.replace(".", "_"))
    assert set(inspect.signature(call).parameters) - {"self"} == set(kind.__struct_fields__) - {"v"}


def test_every_call_reaches_its_topic(cluster):
    with Publisher(settings=cluster, timeout=PATIENT) as publisher:
        publisher.job_submit(7, tasks=["a", 2], held=True, time=10)
        publisher.job_release(7)
        publisher.task_ready(7, "a", totalwork=2)
        publisher.work_queued(7, "a", 1)
        publisher.work_checkout(7, "a", 1, client_id="n1", cores=None, time=11.5)
        publisher.work_alive(7, "a", 1)
        publisher.work_measure(7, "a", 1, step=3, usage={"cpu": 1})
        publisher.work_requeue(7, "a", 1)
        publisher.work_deliver(7, "a", 1, 2, usage={"cpu": 2})
        publisher.work_done(7, "a", 1)
        publisher.task_end(7, "a")
        publisher.job_end(7, status="failed")
        publisher.node_status("n1", "online", cores=4)
        publisher.node_retract("n2")
        publisher.pool_weight("bio", 2)
    events = {event["type"]: event for event in published(cluster) + published(cluster, "nodes")}
    assert len(events) == 15
    assert [event["type"] for event in published(cluster, "nodes") if "job" in event] == []
    assert events["job.submit"] == {
        "type": "job.submit",
        "time": 10,
        "job": "7",
        "tasks": ["a", "2"],
        "held": True,
    }
    assert events["work.checkout"]["cores"] is None
    assert events["job.end"]["time"] == pytest.approx(time.time(), abs=120)
    assert publisher.totals == (15, 0, 0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.job_submit(""), "job"),
        (lambda p: p.job_submit("é" * 600), "1,024 bytes"),
        (lambda p: p.job_submit("j", time=time.time() * 1000), "milliseconds"),
        (lambda p: p.job_submit("j", attrs={"slots": "many"}), "attrs.slots"),
        (lambda p: p.job_submit("j", attrs={"x_set": object()}), "encoded"),
        (lambda p: p.job_submit("j", attrs={"x_big": "x" * 1_000_000}), "65,536 bytes"),
        (lambda p: p.task_end("j", size_outfile=[2**40] * 120_000), "1,000,000 bytes"),
        (lambda p: p.job_submit("\ud800"), "encoded"),
        (lambda p: p.work_deliver("j", runtime=float("nan")), "runtime"),
        (lambda p: p.publish({"type": "job.sumbit", "job": "j", "time": 1}), "unknown event type"),
        (lambda p: p.publish(JobSubmit(job="j", time=-1)), "time"),
        (lambda p: p.publish("j"), "a map"),
    ],
)
def test_a_bad_event_is_refused_at_the_call(call, cause, offline):
    publisher = Publisher(settings=offline)
    publisher._sender.add = pytest.fail
    with pytest.raises(InvalidEvent, match=cause):
        call(publisher)


ODD = st.sampled_from(
    [
        None,
        True,
        0,
        3,
        -1,
        2**63,
        1.5,
        4e9,
        float("inf"),
        "",
        "a",
        "é" * 600,
        "failed",
        b"a",
        [],
        [1],
        ["a"],
        {},
    ]
)
ATTRS = st.dictionaries(st.sampled_from(["owner", "slots", "pool", "x_a", "unknown"]), ODD, max_size=2)
ARGUMENTS = st.dictionaries(
    st.sampled_from(["job", "task", "rank", "exit_status", "status", "runtime", "size_infile", "time"]),
    ODD,
    max_size=2,
)


@hypothesis_settings(
    derandomize=True, deadline=None, max_examples=600, suppress_health_check=list(HealthCheck)
)
@given(ARGUMENTS, ATTRS)
def test_a_call_sends_exactly_what_a_worker_would_make_of_its_arguments(offline, arguments, attrs):
    arguments = {"job": "j", "time": 1, "attrs": attrs} | arguments
    if arguments["time"] is None:
        return
    publisher, parcels = Publisher(settings=offline), []
    publisher._sender.add = parcels.append
    try:
        expected = parse_event({"type": "work.deliver", **arguments}, time.time())
    except InvalidEvent:
        with pytest.raises(InvalidEvent):
            publisher.work_deliver(**arguments)
    else:
        publisher.work_deliver(**arguments)
        [(_, key, data)] = parcels
        assert (key, decode_events(data, time.time())) == (expected.job, ([expected], []))


def test_an_unknown_attr_gets_a_warning(cluster, caplog):
    with Publisher(settings=cluster) as publisher:
        publisher.job_submit("j", attrs={"onwer": "ada", "x_mine": 1, "queue": "q"})
    assert [record.getMessage() for record in caplog.records if "attr" in record.getMessage()] == [
        "streamperf: the attr 'onwer' is unknown, and left out. Name your own like 'x_onwer'."
    ]


def test_events_are_batched_onto_javas_partition_by_the_brokers_count(cluster):
    with Publisher(settings=replace(cluster, partitions=7), timeout=PATIENT) as publisher:
        for number in range(5000):
            publisher.job_submit(f"job-{number}")
    records = raw_records(cluster)
    assert len(records) < 250
    for record in records:
        jobs = [event["job"].encode() for event in msgpack.unpackb(record.value)]
        assert {DefaultPartitioner()(job, [0, 1], [0, 1]) for job in jobs} == {record.partition}
        assert record.key == (jobs[0] if len(jobs) == 1 else None)
    assert len(published(cluster)) == 5000


def test_records_of_one_job_have_it_as_their_key(cluster):
    with Publisher(settings=cluster, timeout=PATIENT) as publisher:
        for rank in range(4000):
            publisher.work_queued("wide", rank=rank)
    assert {record.key for record in raw_records(cluster)} == {b"wide"}


def test_threads_share_a_publisher(cluster):
    def work(thread):
        for number in range(500):
            publisher.job_submit(f"{thread}-{number}")
            if number % 100 == 0:
                publisher.flush()

    with Publisher(settings=cluster, timeout=PATIENT) as publisher:
        threads = [threading.Thread(target=work, args=(number,)) for number in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert jobs_published(cluster) == sorted(f"{t}-{n}" for t in range(6) for n in range(500))


def test_an_event_after_close_is_still_sent(cluster):
    publisher = Publisher(settings=cluster, timeout=PATIENT)
    for job in "ab":
        publisher.job_submit(job)
        publisher.close()
    assert jobs_published(cluster) == ["a", "b"]


async def test_the_async_publisher_reports_a_workunit(settings):
    await ensure_topics(settings)
    async with AsyncPublisher(settings=settings, timeout=PATIENT) as publisher, publisher.workunit("j"):
        assert await publisher.flush()
    events = await asyncio.to_thread(published, settings)
    assert [event["type"] for event in events] == ["work.checkout", "work.deliver"]


def test_a_program_that_never_closes_flushes_at_exit(cluster, tmp_path):
    by_name = replace(cluster, broker=cluster.broker.replace("127.0.0.1", "localhost"))
    result = python("import streamperf; streamperf.Publisher(timeout=60).job_submit('j')", by_name, tmp_path)
    assert (jobs_published(cluster), result.stderr) == (["j"], "")


def test_forked_children_send_their_own_events_and_not_their_parents(cluster, tmp_path):
    script = """
        import multiprocessing, os, sys, streamperf
        publisher = streamperf.Publisher(timeout=60)

        def work(number):
            with publisher.workunit(f"pool-{number}"):
                pass

        publisher.job_submit("connected")
        publisher.flush()
        publisher.job_submit("queued")
        if not os.fork():
            publisher.job_submit("forked")
            sys.exit()
        os.wait()
        context = multiprocessing.get_context("fork")
        child = context.Process(target=publisher.job_submit, args=("process",))
        child.start()
        child.join()
        with context.Pool(2) as pool:  # which terminates its workers
            pool.map(work, range(3))
        publisher.job_submit("after")
        assert publisher.flush()
    """
    python(script, cluster, tmp_path)
    pooled = [f"pool-{number}" for number in range(3)] * 2
    assert jobs_published(cluster) == sorted(["connected", "queued", "forked", "process", "after", *pooled])


def test_importing_the_package_is_light_and_no_client_imports_faust(tmp_path):
    script = """
        import sys, streamperf
        assert not {"asyncio", "aiokafka", "msgspec"} & set(sys.modules)
        for name in set(streamperf.__all__) - {"usage"}:
            getattr(streamperf, name)
        assert not {"faust", "polars", "rich", "aiohttp", "click"} & set(sys.modules)
        from streamperf import *
        assert not {"faust", "aiohttp"} & set(sys.modules)
    """
    python(script, None, tmp_path)


def test_the_public_names_are_those_that_can_be_looked_up():
    assert sorted(name for names in streamperf._HOMES.values() for name in names) == sorted(
        streamperf.__all__
    )
    with pytest.raises(AttributeError):
        streamperf.Sender  # noqa: B018
