"""Clients of ours and of others, against a real worker."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import jsonschema
import msgpack
import pytest

from streamperf import Publisher, Settings, subscribe
from streamperf.kafka.topics import ensure_topics
from streamperf.local.supervisor import Supervisor
from streamperf.model.records import DERIVED_TOPICS
from tests.client.topics import published, raw_records, write
from tests.support import ROOT, child_environment, wait_for

needs_kcat = pytest.mark.skipif(not shutil.which("kcat"), reason="needs kcat")


@pytest.fixture(scope="module")
def live(kafka, tmp_path_factory):
    settings = Settings(
        broker=kafka.address,
        cluster=f"test-{uuid.uuid4().hex[:10]}",
        partitions=3,
        encoding="json",
        grace=0.5,
        connect_timeout=30.0,
        session_timeout=60.0,
        spool_dir=str(tmp_path_factory.mktemp("spool")),
    )
    asyncio.run(ensure_topics(settings))
    with Supervisor(settings) as supervisor:
        supervisor.start("worker")
        yield settings


def records(settings, topic):
    return list(subscribe(topic, settings=settings, from_start=True, until_end=True))


def rows_of(settings, topic, prefix):
    return {row.job: row for row in records(settings, topic) if row.job.startswith(prefix)}


def plain_job(job):
    now = int(time.time())
    return [
        {"type": "work.checkout", "time": now - 200, "job": job, "client_id": 17, "attrs": {"owner": "ada"}},
        {"type": "work.deliver", "time": now - 140, "job": job, "exit_status": None, "unknown": [1]},
    ]


def kcat(settings, topic, *options, lines=()):
    command = ["kcat", "-b", settings.broker, "-t", settings.topic(topic), *options]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True, timeout=120)


def validator(path):
    return jsonschema.Draft7Validator(json.loads((ROOT / "schemas" / path).read_text()))


@needs_kcat
def test_kcat_produces_with_each_codec_and_consumes(live):
    jobs = []
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        jobs += (batch := [f"kcat-{codec}-{number}" for number in range(20)])
        events = [event for job in batch for event in plain_job(job)]
        log = kcat(live, "events", "-P", "-z", codec, "-d", "msg", "-X", "linger.ms=200", lines=events).stderr
        # librdkafka silently sends plain batches where it takes the broker to lack a codec.
        assert f"{codec.replace('none', 'uncompressed')})" in log
    for number in range(6):
        jobs.append(job := f"kcat-keyed-{number}")
        kcat(live, "events", "-P", "-k", job, lines=[plain_job(job)])

    def joined():
        rows = [json.loads(line) for line in kcat(live, "work-perf", "-C", "-e").stdout.splitlines() if line]
        return {row["job"] for row in rows if (row["clientresp"], row["client_id"]) == (60, "17")}

    wait_for(lambda: joined() >= set(jobs), interval=0.5)


def test_aborted_records_of_a_transactional_producer_never_count(live):
    # One partition, so that the last job shows that those before it have been read.
    for job, commit in (("txn-aborted", False), ("txn-committed", True)):
        write(live, "events", [(None, json.dumps(plain_job(job)).encode())], commit=commit)
    wait_for(lambda: rows_of(live, "accounting", "txn-"), interval=0.5)
    assert list(rows_of(live, "job-perf", "txn-")) == ["txn-committed"]


def test_the_attempt_of_a_killed_exec_is_lost_and_a_living_one_is_not(live, spawn):
    def start(job, heartbeat):
        return spawn(
            "exec", "--job", job, "--heartbeat", heartbeat, "cat", settings=live, stdin=subprocess.PIPE
        )

    def beats(job):
        values = (record.value for record in raw_records(live) if record.key == job.encode())
        return sum(value.count(b"work.alive") for value in values)

    killed, living = start("exec-killed", 0.5), start("exec-living", 2)
    wait_for(lambda: beats("exec-killed"), interval=0.3)
    killed.kill()
    lost = wait_for(lambda: rows_of(live, "accounting", "exec-killed"), interval=0.5)["exec-killed"]
    assert (lost.status, lost.deliver) == ("lost", None)

    wait_for(lambda: beats("exec-living") > 3, interval=0.5)
    assert rows_of(live, "job-perf", "exec-living") == {}
    living.stdin.close()
    assert wait_for(lambda: rows_of(live, "job-perf", "exec-living"))["exec-living"].status == "finished"


@needs_kcat
def test_the_examples_in_the_docs_run(live, tmp_path):
    environment = child_environment(live, {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})

    def run_examples(page):
        outputs = []
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
            command = {"python": [sys.executable], "sh": ["bash", "-e", "-o", "pipefail"]}[language]
            result = subprocess.run(
                [*command, "-c", code],
                env=environment,
                cwd=tmp_path,
                capture_output=True,
                text=True,
                timeout=120,
            )
            assert result.returncode == 0, f"{code}\n{result.stderr}"
            outputs.append(result.stdout)
        return outputs

    run_examples("publishing.md")
    jobs = {"sort-1", "sum-1", "count-1", "fetch-1", "blast-1", "assemble-1", "shell-1"}
    wait_for(lambda: jobs <= set(rows_of(live, "accounting", "")), interval=0.5)
    work = rows_of(live, "work-perf", "count-1")["count-1"]
    assert (work.size_infile, work.out_infile, work.attrs["x_words"]) == ((18,), (1,), 6)
    assert all(run_examples("subscribing.md"))


def test_real_traffic_matches_the_schemas(live):
    with Publisher(settings=live, timeout=60) as publisher:
        publisher.node_status("schema-node", "online", cores=8, time=time.time() - 300)
        publisher.pool_weight("schema-pool", 1, time=time.time() - 300)
        publisher.job_submit("schema-job", attrs={"owner": 1000, "pool": "schema-pool", "x_tags": ["a"]})
        with publisher.workunit("schema-job", nodes=["n1"], resources={"gpu": 1}) as work, work.stage_in(10):
            work.annotate(x_note=None)
        publisher.work_deliver("schema-failure", exit_status=1)
    write(live, "events", [(None, b"\xff not an event")])
    for event in published(live, "nodes"):
        validator(f"events/{event['type']}.json").validate(event)
    own = [record for record in raw_records(live) if record.key == b"schema-job"]
    assert own
    for record in own:
        validator("input.json").validate(msgpack.unpackb(record.value))

    wait_for(lambda: rows_of(live, "accounting", "schema-"), interval=0.5)
    for topic in DERIVED_TOPICS:
        schema = validator(f"records/{topic}.json")
        for record in wait_for(lambda topic=topic: raw_records(live, topic), timeout=150, interval=0.5):
            if record.value is not None:
                schema.validate(json.loads(record.value))
