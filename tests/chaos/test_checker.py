"""The checker can fail: each kind of damage to good results is noticed."""

import copy
import shutil
from random import Random

import pytest

from streamperf.model.journal import JournalEntry
from streamperf.sink.folder import Folder
from tests.core.test_properties import LATER, run
from tests.oracle.books import Books
from tests.oracle.check import Subscriber, check_folder, check_topics
from tests.oracle.streams import START, stream


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    events, out = stream(Random(3), 12), tmp_path_factory.mktemp("good")
    trial = run(Random(3), events, timely=True)
    with Folder(out) as folder:
        folder.commit(trial.journal, {})
    books = Books(events, LATER)
    check_topics(books, trial.subscriber, timely=True)
    check_folder(books, out, timely=True)
    return events, books, trial.subscriber, out


@pytest.fixture
def out(good, tmp_path):
    return shutil.copytree(good[3], tmp_path / "out")


@pytest.mark.parametrize("name", ["perf.jsonl", "accounting", "workload.gwf"])
@pytest.mark.parametrize("copies", [0, 2])
def test_a_lost_or_repeated_line_is_noticed(good, out, name, copies):
    *lines, last = (out / name).read_text().splitlines(keepends=True)
    (out / name).write_text("".join(lines) + last * copies)
    with pytest.raises(AssertionError, match=name):
        check_folder(good[1], out, timely=True)


def test_an_attempt_billed_twice_is_noticed_in_a_stream_that_was_not_timely(good, out):
    (out / "accounting").write_text((out / "accounting").read_text() * 2)
    with pytest.raises(AssertionError, match="delivered attempts"):
        check_folder(good[1], out, timely=False)


def test_a_step_counted_twice_is_noticed(good, out):
    with Folder(out) as folder:
        folder.commit([JournalEntry(deltas=[(START + 120, "cores.busy", 0, 1, 0, 0)])], {})
    with pytest.raises(AssertionError, match="mean/cores/busy"):
        check_folder(good[1], out, timely=True)


def test_a_lost_event_is_noticed(good):
    events, _, subscriber, _ = good
    lost = {"type": "work.deliver", "time": START, "job": "j0", "rank": 999}
    with pytest.raises(AssertionError, match="work-perf: 1 missing"):
        check_topics(Books([*events, lost], LATER), subscriber, timely=True)


def test_a_wrong_field_is_noticed(good):
    subscriber = copy.deepcopy(good[2])
    next(iter(subscriber.rows["task-perf"].values()))["resp"] += 1
    with pytest.raises(AssertionError, match=r"task-perf .*/resp"):
        check_topics(good[1], subscriber, timely=True)


@pytest.mark.parametrize("second", [1, 3])
def test_a_repeated_or_skipped_revision_is_noticed(second):
    subscriber = Subscriber()
    for revision in (1, second):
        subscriber.see("accounting", b'["a", "0", 0, 1]', b'{"revision": %d}' % revision)
    with pytest.raises(AssertionError, match=f"revision {second} after 1"):
        check_topics(Books([], LATER), subscriber, timely=True)
