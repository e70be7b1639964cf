"""Sinks that split the partitions, beside one that has them all."""

import json
import shutil
import urllib.request
from random import Random

import pytest

from streamperf.errors import StreamperfError
from streamperf.local.ports import LOOPBACK, free_port
from streamperf.local.stack import is_ready
from streamperf.model.journal import JournalEntry
from streamperf.sink.backup import back_up
from streamperf.sink.database import Origin
from streamperf.sink.folder import Folder
from streamperf.sink.reader import FolderReader
from streamperf.sink.slices import WHOLE, Slice
from streamperf.sink.store import segments
from tests.sink.entries import T0, attempt, lines, perf, whole_jobs
from tests.support import streamperf, wait_for

ORIGIN = Origin("site", "journal")
HALVES = Slice(1, 2), Slice(2, 2)


def fill(books, own, *entries, origin=ORIGIN):
    with Folder(own.folder_in(books)) as folder:
        folder.claim(own)
        folder.follow(origin)
        for entry in entries:
            folder.commit([entry], {})


def news_of(random, job, revision):
    if revision > 1 and random.random() < 0.3:
        return JournalEntry(retracted=[job])
    end, cores = T0 + 60 * random.randrange(5000), random.randrange(1, 9)
    return JournalEntry(
        attempts=[attempt(job, revision=revision, end=end, cores=cores)],
        jobs=[perf(job, revision=revision, end=end)],
        deltas=[(end, "cores.free", cores, 30 * cores, 0, cores)],
    )


def answers(path, jobs):
    with FolderReader(path) as books:
        pages = [books.jobs(limit=7)]
        while pages[-1].next:
            pages.append(books.jobs(limit=7, after=pages[-1].next))
        day = T0 // 86400 * 86400
        return (
            [(job.job, job.end) for page in (*pages, books.jobs(search="B-1")) for job in page.jobs],
            [books.job(job) for job in jobs],
            sorted((record.job, record.cores) for record in books.attempts()),
            [list(books.windows(day, day + 5 * 86400, length)) for length in (7200, 86400)],
            (books.job_count(), books.extent(), books.most_cores()(), books.percentiles()),
        )


@pytest.mark.parametrize("seed", range(3))
def test_slices_answer_as_one_folder_does_through_revisions_and_retractions(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(segments, "FILE_BYTES", 3000)
    random, jobs = Random(seed), [f"job-{number}" for number in range(20)]
    news = [(job, 1) for job in jobs] + [(job, 2) for job in random.sample(jobs, 6)]
    entries = [(jobs.index(job), news_of(random, job, revision)) for job, revision in news]
    fill(tmp_path / "whole", WHOLE, *(entry for _, entry in entries))
    for own in (Slice(number, 3) for number in (1, 2, 3)):
        fill(tmp_path / "split", own, *(entry for partition, entry in entries if own.has(partition)))
    back_up(tmp_path / "split", tmp_path / "copy")
    expected = answers(tmp_path / "whole", jobs)
    assert len(expected[2]) >= 14
    assert answers(tmp_path / "split", jobs) == answers(tmp_path / "copy", jobs) == expected


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda one, other: shutil.rmtree(other), "slice-2-of-2 is missing"),
        (
            lambda one, other: shutil.copytree(one, other, dirs_exist_ok=True),
            "holds slice 1/2, not slice 2/2",
        ),
        (lambda one, other: (one.parent / "slice-1-of-3").mkdir(), "among 2 and among 3 sinks"),
        (lambda one, other: shutil.copy(one / "sink.db", one.parent), "among 1 and among 2 sinks"),
    ],
)
def test_books_that_are_not_whole_give_no_total(tmp_path, mistake, said):
    for own in HALVES:
        fill(tmp_path, own, whole_jobs(str(own.number)))
    mistake(*(own.folder_in(tmp_path) for own in HALVES))
    with pytest.raises(StreamperfError, match=said), FolderReader(tmp_path):
        pass


def test_slices_of_two_kafkas_or_one_slice_alone_give_no_total(tmp_path):
    for own in HALVES:
        fill(tmp_path, own, whole_jobs("a"), origin=Origin("site", str(own)))
    for path, said in (
        (tmp_path, "different clusters"),
        (HALVES[0].folder_in(tmp_path), "not all partitions"),
    ):
        with pytest.raises(StreamperfError, match=said), FolderReader(path):
            pass


@pytest.mark.parametrize(
    ("out", "own", "said"),
    [
        (".", "1/1", "among 1 and among 2"),
        (".", "1/3", "among 2 and among 3"),
        ("slice-1-of-2", "1/1", "holds slice 1/2, not all partitions"),
        ("new", "9/9", "which 9 sinks cannot split"),
        ("new", "3/2", "such as 2/4"),
    ],
)
def test_a_sink_that_would_double_or_miss_jobs_is_refused(settings, tmp_path, out, own, said):
    fill(tmp_path, HALVES[0], whole_jobs("a"))
    result = streamperf("sink", "--out", tmp_path / out, "--slice", own, settings=settings)
    assert result.returncode and said in result.stderr


def test_two_sinks_keep_the_books_of_one_and_a_missing_one_is_told(settings, spawn, tmp_path):
    def run(*words, **options):
        return streamperf(*words, settings=settings, **options)

    def start(own):
        return spawn("sink", "--out", split, "--slice", own, settings=settings)

    def reports(out):
        asked = ("usage --by owner --json", "export gwf", "counters --window 3600 --csv", "jobs --json")
        texts = [run(*words.split(), "--out", out, check=True).stdout for words in asked]
        return texts[:-1], [json.loads(line)["job"] for line in texts[-1].splitlines()]

    def sinks_metric():
        text = urllib.request.urlopen(f"http://{LOOPBACK}:{port}/metrics").read().decode()
        return next(line.split()[1] for line in text.splitlines() if line.startswith("streamperf_sinks "))

    whole, split, trace, port = tmp_path / "whole", tmp_path / "split", tmp_path / "a.swf", free_port()
    rows = (f"{n} {100 * n} 5 {7 * n} 2 -1 -1 2 -1 -1 1 {n % 3} 1 1 1 1 -1 -1\n" for n in range(1, 41))
    trace.write_text(f"; Version: 2.2\n; UnixStartTime: {T0}\n" + "".join(rows))
    spawn("worker", settings=settings, env={"STREAMPERF_GRACE": "0.5"})
    start("1/2")
    spawn("serve", "--out", split, "--http-port", port, settings=settings)
    run("import", trace, check=True)
    wait_for(lambda: "No sink has run for slice 2/2" in run("status").stdout and is_ready(port))
    assert sinks_metric() == "0.0"
    assert run("usage", "--out", split).returncode == 1

    second = start("2/2")
    wait_for(lambda: sum(len(lines(own.folder_in(split) / "perf.jsonl")) for own in HALVES) == 40)
    assert "sealing" not in run("status", "--wait", 60, check=True).stdout
    assert sinks_metric() == "1.0"
    assert all(lines(own.folder_in(split) / "accounting") for own in HALVES)
    spawn("sink", "--out", whole, settings=settings)
    wait_for(lambda: len(lines(whole / "perf.jsonl")) == 40)
    assert reports(split) == (expected := reports(whole))

    second.terminate()
    wait_for(lambda: "No sink is running for slice 2/2" in run("status").stdout)
    run("rebuild", "--out", HALVES[1].folder_in(split), check=True)
    assert "incomplete" in run("usage", "--out", split).stderr
    start("2/2")
    wait_for(lambda: not run("status", "--wait", 60).returncode)
    assert reports(split) == expected
