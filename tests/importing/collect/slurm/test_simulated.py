"""Reconciling, against a simulated Slurm whose failures can be chosen."""

import random
import time
from contextlib import closing

import pytest

from streamperf.formats.slurm import sacct
from streamperf.formats.slurm.runs import PERIOD
from streamperf.importing.collect.conclusions import VANISHED
from streamperf.model.events import JobSubmit
from tests.formats.books import clean, kinds
from tests.formats.slurm.sample_files import sample
from tests.importing.collect.slurm.simulated import ALIVE, Books, Collector, Simulated

START = 700 * PERIOD + 86_400


@pytest.fixture
def books():
    books = Books()
    with closing(books.cluster):
        yield books


@pytest.fixture
def slurm():
    return Simulated(START)


def follow(slurm, *collectors, polls=2, seconds=5):
    for _ in range(polls):
        slurm.pass_time(seconds)
        for collector in collectors:
            collector.poll()


def happen(chance, slurm):
    if chance.random() < 0.25:
        slurm.submit(chance.choice([0, 0, 3]))
    for job in list(slurm.jobs):
        if chance.random() < 0.75:
            continue
        choices = {
            "PENDING": [slurm.start] * 4 + [slurm.cancel, lambda job: slurm.start(job, "CONFIGURING")],
            "CONFIGURING": [slurm.start],
            "SUSPENDED": [lambda job: setattr(job, "state", "RUNNING"), slurm.cancel],
            "RUNNING": [
                *(slurm.finish, slurm.finish, slurm.cancel, slurm.requeue),
                lambda job: slurm.requeue(job, "NODE_FAIL"),
                lambda job: slurm.finish(job, "NODE_FAIL"),
                lambda job: setattr(job, "state", "SUSPENDED"),
                lambda job: job.cores > 1 and slurm.resize(job),
            ],
        }
        if job.state in choices:
            chance.choice(choices[job.state])(job)
    slurm.pass_time(chance.randrange(2, 9))


@pytest.mark.parametrize("seed", range(24))
def test_whatever_fails_and_is_killed_the_books_come_to_equal_slurms(seed, books):
    chance = random.Random(seed)
    # Some cross the edge of a period, after which a requeued job has another id.
    slurm = Simulated(START if seed % 3 else 700 * PERIOD - 150)
    collectors = [Collector(slurm, books) for _ in range(1 + seed % 2)]
    for step in range(80):
        happen(chance, slurm)
        slurm.database_lags = chance.random() < (0.7 if slurm.database_lags else 0.1)
        slurm.failing = chance.choice([()] * 6 + [("sacct",), ("squeue",), ("sinfo", "squeue", "sacct")])
        for place, collector in enumerate(collectors):
            if chance.random() < 0.07:
                collector.poll(killed_after=chance.randrange(6))
                for _ in range(chance.choice([0, 0, 12])):
                    happen(chance, slurm)
                collectors[place] = Collector(slurm, books, max(collectors, key=lambda one: one.through))
            elif chance.random() < 0.7:
                collector.poll()
            if chance.random() < 0.05:
                collectors[place].poller.adopt(books.read())
        if step % 20 == 19:
            slurm.database_lags, slurm.failing = False, ()
            follow(slurm, *collectors, polls=3)
            assert books.counters() == slurm.counters()
    for job in list(slurm.jobs):
        if job.state in ("PENDING", *ALIVE):
            slurm.cancel(job)
    follow(slurm, *collectors, polls=3)
    assert books.counters() == {}
    follow(slurm, *collectors, polls=3, seconds=300)
    ran = books.ran()
    assert len(ran) == sum(bool(job.start) for job in slurm.rows.values())
    assert sum(one.cores * one.wallclock for one in ran) == slurm.core_seconds()
    assert all(one.usage == {"cpu": 1} for one in ran)


def test_a_poll_publishes_only_what_changed_and_asks_the_controller_twice(slurm, books):
    jobs = slurm.submit(50) + slurm.submit()
    slurm.start(jobs[0])
    collector = Collector(slurm, books)
    follow(slurm, collector)
    slurm.calls.clear()
    slurm.pass_time(5)
    assert collector.poll() == []
    slurm.start(jobs[1])
    assert kinds(collector.poll()) == {"work.checkout": 1}
    assert slurm.calls == {"sinfo": 2, "squeue": 2, "sacct": 2}


def test_a_scheduler_that_fails_ends_no_job_and_kills_no_node(slurm, books):
    slurm.start(slurm.submit(2)[0])
    collector = Collector(slurm, books)
    follow(slurm, collector)
    slurm.failing, slurm.nodes = ("squeue", "sacct"), ""
    for _ in range(5):
        slurm.pass_time(3600)
        assert collector.poll() == []
    assert len(collector.poller.errors) == 3


def test_a_node_that_is_no_longer_listed_is_removed_even_after_a_restart(slurm, books):
    slurm.nodes += "n2|down+not_responding|0/0/4/4|(null)\n"
    follow(slurm, Collector(slurm, books))
    names = ("nodes.online", "nodes.offline", "nodes.unreachable")
    assert books.counters(names) == dict.fromkeys(names, 1)
    slurm.nodes = slurm.nodes.partition("\n")[0]
    follow(slurm, Collector(slurm, books))
    assert books.counters(names) == {"nodes.online": 1}


def test_a_run_that_the_database_never_ends_is_charged_for_as_long_as_it_was_seen(slurm, books):
    slurm.start(slurm.submit()[0])
    collector = Collector(slurm, books)
    follow(slurm, collector)
    slurm.jobs = []
    follow(slurm, collector, seconds=200)
    assert books.counters()["work.running"] == 1
    follow(slurm, collector, seconds=300)
    assert [(one.status, one.reason, one.wallclock) for one in books.ran()] == [("failed", VANISHED, 10)]


def test_the_reason_follows_the_queue_even_after_a_requeue(slurm, books):
    (job,) = slurm.submit()
    collector, told = Collector(slurm, books), []
    for change in (
        lambda job: None,
        lambda job: setattr(job, "reason", "Resources"),
        slurm.start,
        slurm.requeue,
    ):
        change(job)
        for _ in range(2):
            slurm.pass_time(3)
            told += [event for event in collector.poll() if isinstance(event, JobSubmit)]
        standing = max(told, key=lambda event: event.version)
        assert (standing.time, standing.attrs.get("reason", "None")) == (START, job.reason)


def test_suspensions_are_placed_to_the_second(slurm, books):
    (job,) = slurm.submit()
    slurm.start(job)
    collector = Collector(slurm, books)
    for state in ("SUSPENDED", "RUNNING", "SUSPENDED", "RUNNING"):
        slurm.pass_time(3)
        job.state = state
        follow(slurm, collector, polls=1, seconds=7)
    slurm.finish(job)
    follow(slurm, collector)
    (one,) = books.ran()
    assert one.suspended == ((START + 3, START + 13), (START + 23, START + 33))


def test_it_ends_an_element_that_a_dump_left_pending(slurm, books):
    books.publish(clean(sacct, sample("i1").replace("2026", "2022"), source="sim"))
    assert books.counters() == {"work.queued": 1}
    follow(slurm, Collector(slurm, books))
    assert books.counters(("work.queued", "work.canceled", "jobs.running")) == {"work.canceled": 1}


def test_jobs_that_may_be_hidden_from_this_user_are_left_alone(slurm, books, monkeypatch):
    monkeypatch.setattr("os.getuid", lambda: 1000)
    slurm.config += "\nPrivateData = jobs,usage"
    books.publish(clean(sacct, sample("i1").replace("2026", "2022"), source="sim"))
    collector = Collector(slurm, books)
    follow(slurm, collector, seconds=3600)
    assert books.counters() == {"work.queued": 1}
    assert "PrivateData" in collector.scheduler.notes[0]


def test_without_a_database_the_queue_alone_ends_jobs(slurm, books):
    slurm.config, slurm.failing = "AccountingStorageType = (null)", ("sacct", "sshare")
    (job,) = slurm.submit()
    slurm.start(job)
    collector = Collector(slurm, books)
    follow(slurm, collector)
    slurm.finish(job)
    follow(slurm, collector)
    assert [(one.status, one.wallclock) for one in books.ran()] == [("finished", 10)]
    assert collector.poller.errors == []


def test_a_row_that_the_database_has_yet_to_fill_in_is_waited_for(books):
    slurm = Simulated(int(time.time()) - 100)
    collector = Collector(slurm, books)
    job = slurm.submit(2)[1]
    slurm.start(job)
    for oddities in {"JobID": job.raw, "JobName": "allocation", "Partition": ""}, {}:
        job.oddities = oddities
        slurm.finish(job)
        follow(slurm, collector)
    assert [one.rank for one in books.ran()] == [1]


def test_a_backfill_goes_in_pieces_and_books_each_run_once(slurm, books):
    collector = Collector(slurm, books)
    for _ in range(10):
        (job,) = slurm.submit()
        slurm.start(job)
        slurm.pass_time(3 * 3600)
        slurm.finish(job)
    slurm.pass_time(100)
    pieces = 0
    while pieces == 0 or collector.poller.is_behind:
        books.publish([event for batch in collector.poller.backfill() for event in batch])
        pieces += 1
    assert (pieces, len(books.ran())) == (6, 10)
