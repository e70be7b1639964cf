"""The table of ACLs in docs/kafka.md, against a broker that enforces them."""

import asyncio
import itertools
import json
import os
import re

import pytest
from aiokafka.admin import NewTopic

from streamperf.kafka.connection import open_admin, open_producer
from streamperf.kafka.topics import ensure_topics
from streamperf.local.ports import free_port
from streamperf.local.stack import is_ready
from tests.kafka.secured import PASSWORD
from tests.support import ROOT, streamperf, wait_for

SLURM_TOPIC = "jobcomp"


def login(secured, user, cluster):
    return secured.settings("SASL_SSL", sasl_mechanism="SCRAM-SHA-512", sasl_username=user, cluster=cluster)


@pytest.fixture
def empty_slurm(tmp_path):
    """The environment of a Slurm with no jobs and no nodes."""
    (folder := tmp_path / "bin").mkdir()
    for name, output in {"scontrol": "echo ClusterName = empty", "sinfo": "", "squeue": ""}.items():
        (folder / name).write_text(f"#!/bin/sh\n{output}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def slurm_topic(secured):
    async def fill():
        async with open_admin(secured.settings("PLAINTEXT")) as admin:
            await admin.create_topics([NewTopic(SLURM_TOPIC, 1, 1)])
        async with open_producer(secured.settings("PLAINTEXT")) as producer:
            await producer.send_and_wait(SLURM_TOPIC, b"not from Slurm")

    asyncio.run(fill())
    return SLURM_TOPIC


async def grant_the_documented_acls(secured, cluster):
    page = (ROOT / "docs/kafka.md").read_text().partition("## ACLs")[2]
    for roles, resource, names, operations in re.findall(
        r"(?m)^\| (.+?) \| (\S+) \| (`.+?) \| (.+?) \|$", page
    ):
        names = re.findall("`(.+?)`", names.replace("CLUSTER", cluster).replace("SLURM_TOPIC", SLURM_TOPIC))
        for role, operation, name in itertools.product(roles.split(", "), operations.split(", "), names):
            await secured.grant(role, operation, resource, name)


def test_every_role_works_with_its_own_login_and_the_documented_acls(
    secured, spawn, tmp_path, empty_slurm, slurm_topic
):
    def run(role, *arguments):
        result = streamperf(*arguments, settings=login(secured, role, "acls"), check=True)
        assert PASSWORD not in result.stdout + result.stderr
        return result.stdout

    def start(role, *arguments):
        started.append(spawn(*arguments, settings=login(secured, role, "acls"), env=empty_slurm))

    def wait_until(condition):
        wait_for(lambda: condition() or any(role.poll() is not None for role in started))
        assert all(role.poll() is None and PASSWORD not in role.log.read_text() for role in started)

    def written(name):
        return (out / name).read_text() if (out / name).exists() else ""

    asyncio.run(grant_the_documented_acls(secured, "acls"))
    started, out, worker_port, collector_port, http_port = (
        [],
        tmp_path / "out",
        *(free_port() for _ in range(3)),
    )
    start("worker", "worker", "--health", worker_port)
    wait_until(lambda: is_ready(worker_port))
    trace = tmp_path / "events.jsonl"
    trace.write_text('{"type": "job.end", "job": "imported", "time": 5, "events": 1}\nnot an event\n')
    start("sink", "sink", "--out", out)
    start("importer", "import", trace, "--follow")
    start("slurm", "slurm", "--topic", slurm_topic)
    start("collector", "collect", "slurm", "--health", collector_port)
    run("publisher", "exec", "--job", "measured", "--", "true")
    run("publisher", "flush")  # `exec` spools rather than wait for a busy machine
    wait_until(lambda: all(text in written("rejected.jsonl") for text in ("not an event", "not from Slurm")))
    wait_until(lambda: "imported" in written("perf.jsonl") and is_ready(collector_port))

    status = json.loads(run("reader", "status", "--wait", 60, "--json"))
    assert [finding["code"] for finding in status["findings"]] == ["rejects"]
    assert [(row["source"], row["state"]) for row in status["collectors"]] == [("empty", "live")]
    jobs = run("reader", "subscribe", "job-perf", "--from-start", "--until-end", "--group", "billing")
    assert {json.loads(line)["id"] for line in jobs.splitlines()} == {"imported", "measured"}
    run("reader", "job", "measured")
    run("importer", "retract", "--job", "imported", "--yes")
    run("worker", "repair", "--accept")
    start("reader", "serve", "--out", out, "--http-port", http_port)
    wait_until(lambda: is_ready(http_port))


@pytest.mark.parametrize("user", ["stranger", "onlooker"])
def test_a_role_that_is_refused_says_so_and_fails(secured, spawn, tmp_path, empty_slurm, slurm_topic, user):
    """The stranger has no ACL. The onlooker may only describe the cluster's topics."""
    asyncio.run(ensure_topics(secured.settings("PLAINTEXT", cluster=user)))
    asyncio.run(secured.grant("onlooker", "Describe", "topic", "onlooker.*"))
    (trace := tmp_path / "events.jsonl").write_text('{"type": "job.end", "job": "a", "time": 5}\n')
    commands = (
        ["worker"],
        ["sink", "--out", tmp_path / "out"],
        ["import", trace],
        ["slurm", "--topic", slurm_topic],
        ["collect", "slurm"],
        ["status"],
    )
    roles = [spawn(*command, settings=login(secured, user, user), env=empty_slurm) for command in commands]
    for role in roles:
        assert role.wait(60) == 1
        assert "ACL" in role.log.read_text() and "Traceback" not in role.log.read_text(), role.args
