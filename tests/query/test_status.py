import asyncio
import json
import socket
import time
from contextlib import suppress

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from msgspec.structs import replace

from streamperf.kafka.connection import open_admin, open_producer
from streamperf.kafka.placement import partition_of
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import encode_json, encode_msgpack
from streamperf.model.records import Counters, Health
from streamperf.query.collectors import CollectorRow
from streamperf.query.status.findings import PartitionLag, Standstill, Status, diagnose
from streamperf.query.status.report import NotCaughtUp, _within, take_status, wait_until_caught_up
from streamperf.settings import Settings
from streamperf.sink.progress import Problem, SinkProgress
from streamperf.state.notes import WorkerNote
from tests.sink.entries import T0, lines
from tests.support import streamperf


def codes(status):
    return [finding.code for finding in status.findings]


def progress(**fields):
    plain = {
        "id": "1",
        "host": "h",
        "folder": "/out",
        "time": T0,
        "stopped": False,
        "error": "",
        "jobs": 0,
        "rejected": {},
    }
    return SinkProgress(v=1, **plain | {"offsets": {}, "gaps": [], "corrected_lines": {}} | fields)


def counters(time=T0, as_of=T0, expired=0):
    rates = {"events_per_second": 0, "checkpoint_age": 0}
    health = Health(
        workers=1, partitions=1, lag=0, events=9, rejected={"invalid": 0}, expired=expired, **rates
    )
    return Counters(v=1, time=time, as_of=as_of, value={}, scheduler=health)


def collector(state, age):
    row = {"source": "s", "scheduler": "slurm", "host": "h", "interval": 10, "stale_after": 40, "notes": []}
    return CollectorRow(state=state, age=age, message="It is so.", **row)


def worker(age, **fields):
    return WorkerNote(id="", name="h:1", time=T0 - age, **fields)


DAMAGED = {"stopped": True, "damaged": True, "error": "The books are damaged. Restore them."}


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, []),
        ({"counters": None}, ["problem no_counters"]),
        ({"counters": counters(time=T0 - 99)}, ["problem no_counters"]),
        ({"counters": counters(as_of=T0 - 99)}, ["warning workers_behind"]),
        ({"counters": counters(expired=3), "sinks": []}, ["problem no_sink", "warning input_lost"]),
        ({"sinks": [progress(rejected={"invalid": 1})]}, ["warning rejects"]),
        ({"sinks": [progress(time=T0 - 99)]}, ["problem no_sink"]),
        ({"sinks": [progress(corrected_lines={"accounting": 0})]}, []),
        ({"sinks": [progress(problems=[Problem("files_altered", "m", "a")])]}, ["problem files_altered"]),
        ({"counters": counters(T0 - 99, T0 - 99), "skew": 99}, ["warning clock_skew"]),
        ({"collectors": [collector("live", 1)]}, []),
        ({"collectors": [collector("stale", 99)]}, ["problem collector_stale"]),
        ({"collectors": [collector("failing", 10)]}, ["warning collector_failing"]),
        ({"collectors": [collector("failing", 99)]}, ["problem collector_failing"]),
        ({"collectors": [collector("backfilling", 999)]}, ["warning collector_backfilling"]),
        ({"standstills": [Standstill(0, 40, 0, "")]}, ["problem partition_stuck"]),
        ({"worker_notes": [worker(5), worker(9), worker(20)]}, []),
        ({"worker_notes": [worker(5), *[worker(20, stopped=True)] * 9]}, []),
        ({"worker_notes": [worker(5), *[worker(20)] * 3]}, ["problem workers_dying"]),
        ({"worker_notes": [worker(5, ready_at=T0 - 99), *[worker(200)] * 3]}, ["warning workers_dying"]),
        ({"worker_notes": [worker(5), *[worker(9999)] * 3]}, []),
        ({"worker_notes": [worker(5), worker(9, **DAMAGED)]}, ["problem books_damaged"]),
        ({"worker_notes": [worker(5, ready_at=T0 - 5), worker(9, **DAMAGED)]}, []),
        ({"sinks": [progress(corrected_lines={"accounting": 2})]}, ["warning corrected_lines"]),
    ],
)
def test_each_fault_is_found_with_advice(change, found):
    healthy = {"workers": 1, "input_records": 9, "counters": counters(), "sinks": [progress()]}
    status = Status(
        v=1, time=T0, broker="b", cluster="c", partitions=[PartitionLag(0, 0, 0, 0)], **healthy | change
    )
    assert [f"{finding.severity} {finding.code}" for finding in diagnose(status)] == found
    assert all(finding.advice for finding in diagnose(status))


def test_an_unreachable_broker_is_a_finding_and_is_waited_for():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        settings = Settings(broker=f"127.0.0.1:{reserved.getsockname()[1]}")
        result = streamperf("status", "--json", "--wait", 0.5, settings=settings)
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["code"]) == (1, "broker_unreachable")
    assert "--broker" in finding["advice"]
    assert "still waiting for Kafka" in result.stderr


async def test_the_time_limit_holds_when_a_cancellation_is_swallowed():
    async def deaf_once():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(1000)
        await asyncio.sleep(1000)

    with pytest.raises(TimeoutError):
        await _within(0.01, deaf_once())


async def test_wrong_security_settings_are_told_apart(settings):
    sasl = replace(settings, security_protocol="SASL_PLAINTEXT")
    assert codes(await take_status(sasl)) == ["bad_credentials"]
    assert codes(await take_status(replace(sasl, sasl_username="a", sasl_password="b"))) == [
        "protocol_mismatch"
    ]


async def test_a_cluster_without_roles_shows_its_lag_its_losses_and_a_changed_partition_count(settings):
    assert codes(await take_status(settings)) == ["missing_topics"]
    with pytest.raises(NotCaughtUp, match="waiting for"):
        await wait_until_caught_up(settings, 0.5)
    assert codes(await take_status(settings)) == ["missing_topics"]
    await ensure_topics(settings)
    assert codes(await take_status(settings)) == ["no_worker", "no_sink", "no_input"]

    events = settings.topic("events")
    async with open_producer(settings) as producer, open_admin(settings) as admin:
        for _ in range(5):
            await producer.send_and_wait(events, b"{}", partition=1)
        await admin.delete_records({TopicPartition(events, 1): RecordsToDelete(2)})
        status = await take_status(settings)
        assert (status.ok, codes(status)) == (False, ["no_worker", "no_sink", "input_lost"])
        assert status.partitions == [PartitionLag(0, 0, 0, 0), PartitionLag(1, 3, 0, 2)]

        await admin.create_partitions({events: NewPartitions(3)})
    async with asyncio.timeout(60):
        while codes(await take_status(settings)) != ["partitions_changed"]:
            await asyncio.sleep(0.1)


async def test_waiting_ends_only_when_forwarded_events_are_in_the_files(settings, spawn, tmp_path):
    await ensure_topics(settings)
    job = [
        {"type": "work.checkout", "time": T0, "job": "a", "client_id": "n1"},
        {"type": "work.deliver", "time": T0 + 9, "job": "a"},
        {"type": "job.end", "time": T0 + 9, "job": "a", "events": 3},
        {"type": "\x1b[2J", "time": T0},
    ]
    async with open_producer(settings) as producer:
        await producer.send_and_wait(
            settings.topic("events"), encode_json(job), partition=1 - partition_of("a", 2)
        )
        long_gone = encode_msgpack(progress(time=time.time() - 3600))
        await producer.send_and_wait(settings.topic("sinks"), long_gone, b"1")

    def start_what_is_missing(waiting):
        role = {"the workers": ["worker"], "a sink to start": ["sink", "--out", tmp_path]}.get(
            waiting.subject
        )
        if role and role not in started:
            started.append(role)
            spawn(*role, settings=settings)

    started = []
    await wait_until_caught_up(settings, 180, start_what_is_missing)
    assert [role[0] for role in started] == ["worker", "sink"]
    assert len(lines(tmp_path / "accounting")) == len(lines(tmp_path / "rejected.jsonl")) == 1

    text = streamperf("status", "--wait", 120, settings=settings, check=True).stdout
    assert all(
        part in text for part in ("workers   1", "1 invalid", "rejected  ", "none on 2 partitions", ": ok")
    )
    assert "\x1b" not in text
    assert "h:/out" not in text
