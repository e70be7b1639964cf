import random
import shutil

import pytest

from streamperf.model.journal import JournalEntry
from streamperf.sink.folder import Folder
from streamperf.sink.reader import BadQuery, FolderReader, NoSinkFolder
from streamperf.sink.reader import jobs as books_module
from streamperf.sink.store import segments
from tests.sink.entries import T0, attempt, perf, whole_jobs, write

JOBS = 4000


def describe(n):
    rng = random.Random(n)
    return {
        "job": f"job-{n}",
        "owner": rng.choice(["ana", "Bo", ""]),
        "status": rng.choice(["finished", "failed"]),
        "end": T0 + 2000 + n // 7,
        "start": T0 + rng.randrange(1000),
        "resp": n + 1,
        "attrs": {"job_number": n % 1000, "name": rng.choice(["BLAST_1", "blast%2", "lattice"])},
    }


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    path = tmp_path_factory.mktemp("books")
    numbers = [
        n for start in range(0, JOBS, 500) for n in random.Random(0).sample(range(start, start + 500), 500)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "FILE_BYTES", 200_000)
        write(
            path,
            *(
                JournalEntry(jobs=[perf(**describe(n)) for n in numbers[at : at + 300]])
                for at in range(0, JOBS, 300)
            ),
        )
    with FolderReader(path) as books:
        yield books


FILTERS = [
    ({}, lambda job: True),
    ({"job": "job-17"}, lambda job: job["job"] == "job-17"),
    ({"job_number": "17"}, lambda job: job["attrs"]["job_number"] == 17),
    ({"name": "lattice"}, lambda job: job["attrs"]["name"] == "lattice"),
    ({"owner": ""}, lambda job: not job["owner"]),
    ({"owner": "Bo", "status": "failed"}, lambda job: (job["owner"], job["status"]) == ("Bo", "failed")),
    (
        {"status": "failed", "until": T0 + 2100},
        lambda job: job["status"] == "failed" and job["end"] < T0 + 2100,
    ),
    ({"since": T0 + 2100, "until": T0 + 2200.5}, lambda job: T0 + 2100 <= job["end"] <= T0 + 2200),
    ({"search": "Blast"}, lambda job: job["attrs"]["name"] != "lattice"),
    ({"search": "%"}, lambda job: job["attrs"]["name"] == "blast%2"),
    ({"search": "LATTICE", "exact": True}, lambda job: job["attrs"]["name"] == "lattice"),
    ({"search": "17", "exact": False}, lambda job: "17" in job["job"] and job["attrs"]["job_number"] != 17),
    ({"status": ["failed", "canceled"]}, lambda job: job["status"] == "failed"),
    ({"search": "bo"}, lambda job: job["owner"] == "Bo"),
]


@pytest.mark.parametrize(("filters", "matches"), FILTERS, ids=[str(given) for given, _ in FILTERS])
def test_pages_hold_each_matching_job_once_latest_first(books, filters, matches):
    found, after = [], None
    while True:
        page = books.jobs(**filters, after=after, limit=450)
        found += [job.job for job in page.jobs]
        if not (after := page.next):
            break
    assert found
    in_order = sorted(map(describe, range(JOBS)), key=lambda job: (-job["end"], job["job"]))
    assert found == [job["job"] for job in in_order if matches(job)]


def test_an_empty_page_is_a_bad_query(books):
    with pytest.raises(BadQuery):
        books.jobs(limit=0)


def test_percentiles_are_nearest_ranks(books):
    first_700 = books.percentiles(until=T0 + 2100, points=(0, 50, 99, 100))
    waits = sorted(describe(n)["start"] - T0 for n in range(700))
    assert (first_700.jobs, first_700.exact) == (700, True)
    assert first_700.response == {0: 1, 50: 350, 99: 693, 100: 700}
    assert first_700.wait == {0: waits[0], 50: waits[349], 99: waits[692], 100: waits[699]}
    assert books.percentiles(until=T0).wait == {}


def test_percentiles_of_very_many_jobs_are_estimated_and_say_so(books, monkeypatch):
    monkeypatch.setattr(books_module, "EXACT_JOBS", 1000)
    estimate = books.percentiles()
    assert not estimate.exact
    assert (estimate.jobs, estimate.response[50]) == pytest.approx((JOBS, JOBS / 2), rel=0.2)


def test_a_job_that_never_started_has_no_wait(tmp_path):
    write(tmp_path, JournalEntry(jobs=[perf(start=0, status="canceled")]))
    with FolderReader(tmp_path) as books:
        assert (books.percentiles().wait, books.percentiles().response[50]) == ({}, 15)


def test_jobs_that_shared_an_id_keep_their_own_attempts(tmp_path):
    write(
        tmp_path,
        JournalEntry(attempts=[attempt(attempt=7), attempt("other")]),
        JournalEntry(attempts=[attempt(rank=1)], jobs=[perf()]),
        JournalEntry(attempts=[attempt(attempt=9)], jobs=[perf(end=T0 + 999)]),
    )
    with FolderReader(tmp_path) as books:
        new, old = books.jobs(job="a").jobs
        assert books.job("a") == books.job("a", new.serial)
        assert [(r.rank, r.attempt) for r in books.job("a").attempts] == [(0, 9)]
        assert [(r.rank, r.attempt) for r in books.job("a", old.serial).attempts] == [(0, 7), (1, 1)]
        assert books.job("other") is None


def test_a_reader_sees_one_moment_and_does_not_hold_up_the_sink(tmp_path):
    with Folder(tmp_path) as folder:
        folder.commit([whole_jobs("a")], {})
        with FolderReader(tmp_path) as books:
            folder.commit([whole_jobs("b")], {})
            assert len(books.jobs().jobs) == 1
        with FolderReader(tmp_path) as books:
            assert len(books.jobs().jobs) == 2


def test_reading_a_folder_that_no_sink_wrote_creates_nothing(tmp_path):
    with pytest.raises(NoSinkFolder, match="--out"), FolderReader(tmp_path):
        pass
    assert not any(tmp_path.iterdir())


def test_a_folder_may_have_any_name(tmp_path):
    write(tmp_path / "plain", whole_jobs("a"))
    with FolderReader(shutil.move(tmp_path / "plain", tmp_path / "a b?c#d%20ü")) as books:
        assert books.job("a").perf.resp == 15
