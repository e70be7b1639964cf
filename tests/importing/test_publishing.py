"""`streamperf import` against a real broker."""

import asyncio
import signal
import time

import pytest
from aiokafka import TopicPartition
from aiokafka.partitioner import DefaultPartitioner
from msgspec.structs import replace

from streamperf.kafka.connection import open_consumer
from streamperf.kafka.control import REJECTED_HEADER, read_rejection
from streamperf.kafka.topics import TOPICS, ensure_topics
from streamperf.local.broker import LocalKafka
from streamperf.model.events import JobSubmit, event_key
from streamperf.model.intake import decode_events
from tests.formats.traces import SWF_HEADER, swf_row
from tests.support import streamperf, wait_for


def records(settings, topic):
    async def read():
        count = settings.partitions if TOPICS[topic].partitioned else 1
        partitions = [TopicPartition(settings.topic(topic), number) for number in range(count)]
        found = []
        async with open_consumer(settings, auto_offset_reset="earliest") as consumer:
            consumer.assign(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    found += (await consumer.getmany(partition, timeout_ms=500)).get(partition, [])
        return found

    return asyncio.run(read())


def events_in(record):
    events, refusals = decode_events(record.value, time.time())
    assert not refusals
    return events


def job_numbers(settings):
    events = (event for record in records(settings, "events") for event in events_in(record))
    return sorted(event.attrs["job_number"] for event in events if isinstance(event, JobSubmit))


def write(path, *lines):
    with path.open("a") as file:
        file.writelines(line + "\n" for line in lines)
    return path


def test_events_go_packed_to_their_partitions_and_bad_rows_to_the_workers(settings, tmp_path):
    path = write(tmp_path / "trace", *SWF_HEADER, "0 oops", *map(swf_row, range(1, 3001)))
    result = streamperf("import", path, settings=settings)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith("3,000 rows read as 12,001 events, 1 bad row rejected\n")

    assert job_numbers(settings) == list(range(1, 3001))
    published, nodes = records(settings, "events"), records(settings, "nodes")
    assert len(published) < 200 and len(nodes) == 1
    for record in published + nodes:
        keys = {event_key(event).encode() for event in events_in(record)}
        assert record.headers or {DefaultPartitioner()(key, [0, 1], [0, 1]) for key in keys} == {
            record.partition
        }

    (bad,) = [read_rejection(dict(record.headers)[REJECTED_HEADER]) for record in published if record.headers]
    assert (bad.source, bad.line, bad.data) == (str(path), 4, b"0 oops")
    assert records(settings, "journal") == []


def test_a_follower_resumes_where_a_killed_one_stopped(settings, spawn, tmp_path):
    asyncio.run(ensure_topics(settings))
    log = write(tmp_path / "log", *SWF_HEADER, swf_row(1), swf_row(2))
    first = spawn("import", "--follow", log, settings=settings)
    wait_for(lambda: any(b'"lines":5' in record.value for record in records(settings, "imports")))
    first.kill()
    first.wait()

    write(log, swf_row(3)).rename(tmp_path / "log.1")
    write(log, swf_row(4))
    second = spawn("import", "--follow", log, settings=settings)
    wait_for(lambda: 4 in job_numbers(settings))
    second.send_signal(signal.SIGTERM)
    assert second.wait(60) == 0
    assert job_numbers(settings) == [1, 2, 3, 4]


def test_a_replay_holds_back_what_has_not_happened_yet(settings, spawn, tmp_path):
    asyncio.run(ensure_topics(settings))
    path = write(tmp_path / "trace", *SWF_HEADER, swf_row(1, submit=0, wait=60, run=10**7))
    spawn("import", "--speed", 60, path, settings=settings)

    def kinds():
        events = (event for record in records(settings, "events") for event in events_in(record))
        return [type(event).__name__ for event in events]

    wait_for(lambda: len(kinds()) >= 2)
    assert kinds() == ["JobSubmit", "WorkCheckout"]


def test_a_pipe_in_no_known_format_is_refused(settings):
    result = streamperf("import", "-", input="Dear diary\n", settings=settings)
    assert result.returncode == 1 and "cannot import stdin: its format is none of" in result.stderr


@pytest.mark.parametrize(
    "options",
    [["--speed", "0"], ["--speed", "nan"], ["--speed", "2", "--follow"], ["--timezone", "Mars/Olympus"]],
    ids=" ".join,
)
def test_a_bad_option_is_a_usage_error_that_names_it(options):
    result = streamperf("import", "trace", *options)
    assert result.returncode == 2 and options[0] in result.stderr


def test_an_import_whose_broker_has_gone_gives_up_and_says_what_to_do(settings, spawn, tmp_path):
    with LocalKafka(tmp_path / "kafka") as broker:
        settings = broker.serving(settings)
        asyncio.run(ensure_topics(settings))
        log = write(tmp_path / "log", *SWF_HEADER, swf_row(1))
        follower = spawn("import", "--follow", log, settings=replace(settings, stall_timeout=8.0))
        wait_for(lambda: records(settings, "imports"))
        broker.kill()
        write(log, swf_row(2))
        assert follower.wait(90) == 1
    (message,) = follower.log.read_text().splitlines()
    assert "Run the same import again" in message
