import json

import pytest

from streamperf.model.codec import encode_json
from streamperf.model.journal import JournalEntry
from streamperf.sink.folder import Folder
from streamperf.sink.reader import FolderReader
from tests.sink.entries import T0, attempt, contents, lines, lost, perf, reject, write

KEY = ("a", "0", 0, 1)


def sealed(*records):
    return [JournalEntry(attempts=[record]) for record in records]


@pytest.fixture(params=["a commit each", "one commit"])
def book(request, tmp_path):
    """Returns the wall times in `accounting`, those that an export sees, and the corrected lines by file."""

    def book(*entries):
        with Folder(tmp_path) as folder:
            for batch in [entries] if request.param == "one commit" else [[entry] for entry in entries]:
                folder.commit(batch, {})
        with FolderReader(tmp_path) as books:
            latest = sorted(record.wallclock for record in books.attempts())
            corrected = {name: count for name, count in books.state.corrected.items() if count}
        return [int(line.split(":")[13]) for line in lines(tmp_path / "accounting")], latest, corrected

    return book


BOTH = {"accounting": 1, "workload.gwf": 1}


def test_a_correction_leaves_the_old_lines_and_is_counted_once(book):
    revisions = [attempt(), attempt(revision=2, wallclock=20), attempt(revision=3, wallclock=30)]
    assert book(*sealed(*revisions)) == ([10], [30], BOTH)


def test_only_lines_whose_text_would_differ_are_counted(book):
    assert book(*sealed(attempt(), attempt(revision=2, reason="no line shows this"))) == ([10], [10], {})
    assert book(*sealed(attempt(revision=3, client_id="n2"))) == ([10], [10], {"accounting": 1})
    assert book(*sealed(attempt(revision=4))) == ([10], [10], {})


def test_a_deliver_after_a_loss_gets_lines_of_its_own_but_only_once(book, tmp_path):
    assert book(*sealed(lost(), attempt(revision=2))) == ([0, 10], [10], {})
    assert book(*sealed(attempt(revision=3, wallclock=11))) == ([0, 10], [11], BOTH)
    assert [row.split("\t")[0] for row in lines(tmp_path / "workload.gwf")] == ["1", "2"]


def test_a_withdrawn_attempt_leaves_exports_until_it_comes_again(book):
    assert book(*sealed(lost()), JournalEntry(withdrawn=[KEY])) == ([0], [], BOTH)
    assert book(*sealed(lost(revision=2))) == ([0], [None], {})
    assert book(JournalEntry(withdrawn=[KEY]), *sealed(attempt(revision=3))) == ([0, 10], [10], {})


def test_a_workunit_without_attempts_gets_a_gwf_row_only(book, tmp_path):
    assert book(*sealed(attempt(attempt=None, wallclock=None, status="canceled"))) == ([], [None], {})
    assert len(lines(tmp_path / "workload.gwf")) == 1
    ran_after_all = JournalEntry(withdrawn=[("a", "0", 0, None)], attempts=[attempt()])
    assert book(ran_after_all) == ([10], [10], {"workload.gwf": 1})


def test_new_work_under_a_forgotten_id_stands_beside_the_old(book):
    assert book(*sealed(attempt(), attempt(wallclock=20), attempt(wallclock=30))) == (
        [10, 20, 30],
        [10, 20, 30],
        {},
    )
    assert book(*sealed(attempt(revision=2, wallclock=31))) == ([10, 20, 30], [10, 20, 31], BOTH)


def test_new_and_known_keys_can_share_an_entry(book):
    mixed = [attempt("b", wallclock=1), attempt(revision=2, wallclock=2), attempt("c", wallclock=3)]
    assert book(*sealed(attempt()), JournalEntry(attempts=mixed)) == ([10, 1, 3], [1, 2, 3], BOTH)


def test_every_revision_of_a_job_gets_a_line_and_the_last_counts(tmp_path):
    write(tmp_path, JournalEntry(jobs=[perf()]), JournalEntry(jobs=[perf(revision=2, end=T0 + 99)]))
    assert [json.loads(line)["end"] for line in lines(tmp_path / "perf.jsonl")] == [T0 + 15, T0 + 99]
    with FolderReader(tmp_path) as books:
        assert [(job.revision, job.end) for job in books.jobs().jobs] == [(2, T0 + 99)]


def test_both_encodings_give_the_same_files(tmp_path):
    write(tmp_path / "packed", JournalEntry(jobs=[perf()], attempts=[attempt()]))
    write(
        tmp_path / "json",
        JournalEntry(jobs=[perf(encode=encode_json)], attempts=[attempt(encode=encode_json)]),
    )
    assert contents(tmp_path / "packed") == contents(tmp_path / "json")


def test_users_text_adds_no_line(tmp_path):
    name = "a\nb\r\x00\x85\u2028\u2029:\tü"
    write(
        tmp_path, JournalEntry(jobs=[perf(name)], attempts=[attempt(name, bag=True)], rejected=[reject(name)])
    )
    assert [len(lines(tmp_path / file)) for file in contents(tmp_path)] == [1] * 4
    assert json.loads(lines(tmp_path / "perf.jsonl")[0])["job"] == name
    with FolderReader(tmp_path) as books:
        assert [record.job for record in books.job(name).attempts] == [name]
