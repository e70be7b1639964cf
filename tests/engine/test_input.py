"""What a worker makes of bad, misplaced, oversized and expired input, and what it publishes by the clock."""

import asyncio
import base64
import json
import math
import time
import uuid

import msgpack
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions

from streamperf.kafka.connection import open_admin
from streamperf.kafka.topics import TOPICS
from streamperf.settings import Settings
from tests.chaos import faults
from tests.chaos.clients import place_of
from tests.chaos.cluster import Cluster
from tests.oracle.books import Books
from tests.oracle.check import agree
from tests.oracle.streams import START
from tests.support import streamperf

ENCODERS = {"json": lambda value: json.dumps(value).encode(), "msgpack": msgpack.packb}
BAD_EVENTS = [
    ({"type": "work.dance"}, "unknown event type 'work.dance'"),
    ({"type": "work.checkout"}, "missing required field `client_id`"),
    ({"size_outfile": [5, -1]}, "size_outfile[1]"),
    ({"time": math.nan}, "`time` must be Unix seconds"),
    ({"time": START * 1000}, "milliseconds"),
]


def deliver(job, **fields):
    return {"type": "work.deliver", "time": START, "job": job, **fields}


@pytest.fixture(scope="module")
def cluster(kafka, tmp_path_factory):
    settings = Settings(broker=kafka.address, cluster=f"test-{uuid.uuid4().hex[:10]}", partitions=2)
    with Cluster(settings, tmp_path_factory.mktemp("cluster"), session_timeout=20.0) as cluster:
        cluster.start(workers=1)
        yield cluster


def rejects_at(cluster, topic, partition, offset):
    place = (cluster.settings.topic(topic), partition, offset)
    in_file, on_topic = (
        [reject for reject in rejects if (reject["source"], reject["partition"], reject["offset"]) == place]
        for rejects in (cluster.rejected(), cluster.listener.records["rejected"])
    )
    assert [reject | {"data": base64.b64decode(reject["data"])} for reject in in_file] == on_topic
    return on_topic


def ranks_of(cluster, job):
    return sorted(rank for name, _, rank in cluster.listener.subscriber.rows["work-perf"] if name == job)


@pytest.mark.parametrize("encoding", ENCODERS)
def test_each_bad_event_is_rejected_with_its_reason_and_place_and_its_neighbours_go_on(cluster, encoding):
    events = [deliver(encoding)]
    for rank, (fields, _) in enumerate(BAD_EVENTS, 1):
        events += [deliver(encoding, rank=100 + rank) | fields, deliver(encoding, rank=rank)]
    place = place_of(events[0], 2)
    [offset] = cluster.send([(*place, ENCODERS[encoding](events))])
    cluster.catch_up()

    rejects = rejects_at(cluster, *place, offset)
    assert [reject["index"] for reject in rejects] == [1, 3, 5, 7, 9]
    for reject, (_, reason) in zip(rejects, BAD_EVENTS, strict=True):
        assert reason in reject["reason"]
    assert [reject["kind"] for reject in rejects] == ["invalid"] * 4 + ["limit"]
    assert ranks_of(cluster, encoding) == [0, 1, 2, 3, 4, 5]


def test_bad_bytes_and_a_record_past_a_megabyte_are_rejected_and_the_next_record_goes_on(cluster):
    place = place_of(deliver("bytes"), 2)
    huge = msgpack.packb(deliver("bytes", rank=1, reason="x" * 2**20))
    values = [b"\xff\x00 not a record", b"", b"\x92\x81", huge, msgpack.packb(deliver("bytes"))]
    offsets = cluster.send([(*place, value) for value in values])
    cluster.catch_up()

    *garbled, [oversized], none = (rejects_at(cluster, *place, offset) for offset in offsets)
    assert [(r["kind"], r["data"]) for [r] in garbled] == [("undecodable", value) for value in values[:3]]
    assert oversized["kind"] == "limit" and "1,048,576 bytes" in oversized["reason"]
    assert oversized["truncated"] and huge.startswith(oversized["data"])
    assert not none and ranks_of(cluster, "bytes") == [0]


def test_events_on_the_wrong_partition_or_topic_join_their_job_and_count_once(cluster):
    checkout = {"type": "work.checkout", "time": START - 9, "job": "astray", "client_id": "n"}
    node = {"type": "node.status", "time": START, "node": "astray", "state": "online", "cores": 6}
    _, home = place_of(checkout, 2)
    cluster.send(
        [
            ("events", home, msgpack.packb([checkout, node])),
            ("events", 1 - home, msgpack.packb([deliver("astray"), node])),
            ("nodes", 1 - home, msgpack.packb([deliver("astray", rank=1), node])),
        ]
    )
    cluster.catch_up()

    job = cluster.listener.subscriber.rows["job-perf"]["astray",]
    assert {name: work["clientresp"] for name, work in job["work_stats"].items()} == {
        "astray_0_0": 9,
        "astray_0_1": 0,
    }
    assert cluster.listener.records["counters"][-1]["value"]["cores"]["online"] == 6
    assert not cluster.listener.subscriber.faults


def test_a_job_too_wide_for_a_record_is_cut_on_the_topic_and_whole_in_the_file(cluster):
    events = [deliver("wide", rank=rank, size_outfile=[rank]) for rank in range(7000)]
    events.append({"type": "job.end", "time": START, "job": "wide", "events": 7001})
    for start in range(0, len(events), 1000):
        cluster.publish(events[start : start + 1000])
    cluster.catch_up()

    record = cluster.listener.subscriber.rows["job-perf"]["wide",]
    assert record["truncated"] and record["work_stats"] == {} and record["workunits"] == 7000
    [line] = [line for line in (cluster.out / "perf.jsonl").read_text().splitlines() if '"wide"' in line]
    assert len(line) > 2**20
    agree(Books(events, time.time()).topics["job-perf"]["wide",], json.loads(line), "perf.jsonl")


def test_counters_come_by_the_second_and_a_closed_window_again_when_it_changes(settings, tmp_path):
    with Cluster(settings, tmp_path, session_timeout=20.0, grace=1.0) as cluster:
        cluster.start_worker()
        windows, counters = cluster.listener.records["windows"], cluster.listener.records["counters"]
        first = cluster.wait_until(lambda: windows)[0]
        assert first["revision"] == 1 and first["value"]["jobs"]["total"] == 0
        start, end = first["start"], first["end"]
        assert start % 60 == 0 and start + 60 == end < time.time() - 1

        attrs = {"pool": "bio"}
        events = [
            {"type": "job.submit", "time": start + 5, "job": "a", "attrs": attrs},
            {"type": "work.checkout", "time": start + 20.5, "job": "a", "client_id": "n", "cores": 3},
        ]
        cluster.publish(events)
        revised = cluster.wait_until(lambda: [w for w in windows[1:] if w["start"] == start])
        history = Books(events, time.time()).history
        agree(history.window(start, end) | {"revision": 2}, revised[0], "window")

        present = cluster.wait_for_progress()
        agree(history.value(time.time()), present["value"], "counters")
        agree({"workers": 1, "partitions": 2, "lag": 0, "events": 2}, present["scheduler"], "scheduler")
        cluster.wait_until(lambda: counters[-1]["time"] > present["time"] + 1)


def test_input_lost_to_retention_is_reported_and_a_changed_partition_count_is_refused(settings, tmp_path):
    async def add_partitions():
        async with open_admin(settings) as admin:
            names = [settings.topic(name) for name, topic in TOPICS.items() if topic.partitioned]
            await admin.create_partitions(dict.fromkeys(names, NewPartitions(3)))

    with Cluster(settings, tmp_path, session_timeout=20.0) as cluster:
        for rank in range(3):
            cluster.publish([deliver("old", rank=rank)])
        topic, partition = place_of(deliver("old"), 2)
        faults.delete_input(settings, {TopicPartition(settings.topic(topic), partition): 2})
        cluster.start(workers=1)
        cluster.catch_up()
        [reject] = rejects_at(cluster, topic, partition, 0)
        assert reject["kind"] == "expired" and "2 records" in reject["reason"]
        assert cluster.listener.records["counters"][-1]["scheduler"]["expired"] == 2
        assert ranks_of(cluster, "old") == [2]
        faults.terminate_worker(cluster, cluster.workers[0])

    asyncio.run(add_partitions())
    refusal = streamperf("worker", settings=settings)
    assert refusal.returncode == 1 and "built on 2 partitions" in refusal.stderr
    assert "Traceback" not in refusal.stderr
