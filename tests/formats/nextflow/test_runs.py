"""Whole runs of Nextflow 24.10.0: one that fails, and its `-resume`."""

import random
import time
from contextlib import closing
from datetime import UTC
from pathlib import Path

import pytest

from streamperf.formats import nextflow
from streamperf.formats.reading import ReadOptions
from streamperf.importing.checking import check_events
from streamperf.local.in_process import InProcessCluster
from streamperf.model.codec import decode_record
from streamperf.model.events import WorkCheckout
from streamperf.model.records import JobPerf
from streamperf.settings import Settings
from tests.formats.books import books, clean

REAL = Path(__file__).parent / "real"
FAILING, RESUMED = ((REAL / f"nf-trace-{name}.txt").read_text() for name in ("run1", "resumed"))
HEADER, *ROWS = FAILING.splitlines()
END = 1_798_214_200


def shuffled(seed):
    return "\n".join([HEADER, *random.Random(seed).sample(ROWS, len(ROWS))])


def published_while_following(lines):
    """The job's statuses as they are published, if every row is given time to be sealed."""
    statuses = []
    with closing(InProcessCluster(Settings(partitions=1), time.time())) as cluster:
        for row in nextflow.read(lines, ReadOptions(timezone=UTC, following=True)):
            cluster.apply(check_events(row.events))
            for checkpoint in cluster.end_input(time.time()):
                statuses += [
                    (row.line, decode_record(job, JobPerf).status) for job in checkpoint.journal.jobs
                ]
    return statuses


def test_workunits_have_nextflows_names_and_folders():
    result = books(clean(nextflow, FAILING))
    failed = [(a.attrs["name"], a.attrs["x_hash"]) for a in result.attempts if a.status == "failed"]
    assert failed == [("B (2)", "e0/7dd75f"), ("C", "54/abf29e"), ("QC (3)", "ed/7cd7d1")]
    assert (result.jobs[0].workunits, len(result.attempts), result.attempts[0].attrs["source"]) == (
        10,
        11,
        "nextflow",
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_trace_in_another_order_adds_nothing(seed):
    memory = {}
    first = clean(nextflow, FAILING, memory=memory)
    checkouts = [event for event in first if isinstance(event, WorkCheckout)]
    in_one_import = clean(nextflow, shuffled(seed), memory=memory)
    in_a_later_one = clean(nextflow, shuffled(seed), recall=lambda source, ids: checkouts)
    assert books(first, in_one_import) == books(first, in_a_later_one) == books(first)
    assert books(clean(nextflow, shuffled(seed))).jobs[0].workunits == 10


def test_a_piece_of_a_known_run_adds_nothing_and_another_run_stays_apart():
    memory = {}
    texts = FAILING, "\n".join([HEADER, *ROWS[-3:]]), RESUMED
    result = books(*(clean(nextflow, text, memory=memory) for text in texts))
    assert (len(result.jobs), len(result.attempts)) == (2, 13)


def test_a_follower_adds_only_the_rows_that_no_known_job_has():
    piece = clean(nextflow, "\n".join([HEADER, *ROWS[1:]]))
    checkouts = [event for event in piece if isinstance(event, WorkCheckout)]
    whole = clean(nextflow, FAILING, following=True, recall=lambda source, ids: checkouts)
    assert len(books(piece, whole).attempts) == len(ROWS)


def test_a_followed_run_is_published_once_when_it_has_ended():
    assert published_while_following([HEADER, *ROWS]) == [(0, "failed")]
    ended = published_while_following([*RESUMED.splitlines(), f"# exit 0 at {END}"])
    assert {status for _, status in ended} == {"finished"} and ended[0][0] == 0


@pytest.mark.parametrize("place", [0, 1, None], ids=["above the header", "sorted first", "last"])
def test_the_end_line_gives_the_runs_true_end_and_status(place):
    lines = RESUMED.splitlines()
    lines.insert(len(lines) if place is None else place, f"# exit 0 at {END}")
    (job,) = books(clean(nextflow, RESUMED), clean(nextflow, "\n".join(lines))).jobs
    assert (job.status, job.end) == ("finished", END)


def test_following_and_importing_give_the_same_books():
    followed = clean(nextflow, FAILING, following=True)
    assert (
        books(followed) == books(clean(nextflow, FAILING)) == books(followed[:-1], clean(nextflow, FAILING))
    )


def test_a_followed_trace_whose_head_is_cut_off_stays_one_run():
    kept = {}
    imports = [
        clean(nextflow, "\n".join([HEADER, *rows]), following=True, kept=kept)
        for rows in (ROWS[:2], ROWS[1:])
    ]
    assert books(*imports) == books(clean(nextflow, FAILING))


def test_a_retry_overrules_a_failure_that_never_started():
    text = "task_id,name,status,submit,realtime\n1,A (1),FAILED,1700000000000,-\n2,A (1),COMPLETED,1700000005000,1000"
    assert books(clean(nextflow, text)).statuses == {"finished": 1}
