"""The worked example comes out exactly."""

import json
import subprocess
import time
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from tests.chaos.clients import Listener
from tests.oracle.books import Books
from tests.oracle.check import agree, check_folder, check_topics
from tests.oracle.streams import disordered
from tests.support import streamperf

EXAMPLE = Path(__file__).with_name("example")


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


EVENTS, PERF, WINDOWS = (
    lines((EXAMPLE / f"{name}.jsonl").read_text()) for name in ("events", "perf", "windows")
)
ORDERS = {"given": EVENTS, "reversed": EVENTS[::-1], "shuffled": disordered(Random(4), EVENTS)}


def run(order, folder, *options, **how):
    (folder / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in ORDERS[order]))
    streamperf("run", folder / "events.jsonl", "--out", folder / "out", *options, check=True, **how)
    return folder / "out"


def assert_is_the_example(out):
    written = sorted(lines((out / "perf.jsonl").read_text()), key=lambda job: job["id"])
    span = ("--from", WINDOWS[0]["start"], "--to", WINDOWS[-1]["end"], "--window", 60)
    windows = lines(streamperf("counters", "--out", out, *span, "--json", check=True).stdout)
    for expected, found in zip(PERF + WINDOWS, written + windows, strict=True):
        agree(expected, found, "example")
    for name, count in {"accounting": 6, "workload.gwf": 7, "rejected.jsonl": 0}.items():
        assert sum(not line.startswith("#") for line in (out / name).read_text().splitlines()) == count
    check_folder(Books(EVENTS, time.time()), out, timely=True)


def test_the_oracle_gives_it():
    books = Books(EVENTS, time.time())
    for job in PERF:
        assert books.topics["job-perf"][job["id"],] == job
    for window in WINDOWS:
        agree(window, books.history.window(window["start"], window["end"]), "oracle")


@pytest.mark.parametrize(
    ("order", "encoding"), [("given", "json"), ("reversed", "msgpack"), ("shuffled", "msgpack")]
)
def test_in_process(order, encoding, tmp_path):
    assert_is_the_example(run(order, tmp_path, "--in-process", env={"STREAMPERF_ENCODING": encoding}))


@pytest.mark.parametrize(("order", "encoding"), [("shuffled", "json"), ("reversed", "msgpack")])
def test_through_kafka_with_its_topics(order, encoding, settings, tmp_path):
    settings = replace(settings, encoding=encoding)
    assert_is_the_example(run(order, tmp_path, settings=settings))

    listener = Listener(settings).start()
    listener.catch_up()
    listener.stop()
    books = Books(EVENTS, time.time())
    check_topics(books, listener.subscriber, timely=True)
    agree(books.history.value(time.time()), listener.records["counters"][-1]["value"], "counters")
    assert listener.encodings == {encoding}


def test_the_real_qacct_bills_each_owner(real_qacct, tmp_path):
    out = run("shuffled", tmp_path, "--in-process")
    report = subprocess.run(
        [real_qacct, "-f", out / "accounting", "-o"], capture_output=True, text=True, check=True
    )
    assert [line.split()[:2] for line in report.stdout.splitlines()[2:]] == [["ana", "158"], ["bo", "45"]]
