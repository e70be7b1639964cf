import bz2
import gzip
import lzma
import os
import threading

import cramjam
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamperf.errors import StreamperfError
from streamperf.formats.writers.gwf import HEADER as GWF_HEADER
from streamperf.importing import streams
from streamperf.importing.importer import Importer
from streamperf.importing.options import ImportOptions
from streamperf.importing.report import SHOWN_BAD_ROWS
from tests.formats.traces import SWF_HEADER, gwf_row, swf_row
from tests.support import wait_for

TRACE = "".join(line + "\n" for line in [*SWF_HEADER, swf_row(1), swf_row(2)]).encode()
EVENT = b'{"type": "job.submit", "time": 1600000000, "job": "j", "attrs": {"x_a": [1]}}\n'


def imported(path, data, **options):
    path.write_bytes(data)
    batches = list(Importer([path], ImportOptions(**options)).batches())
    return [event for b in batches for event in b.events], [bad for b in batches for bad in b.rejected]


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(TRACE),
        gzip.compress(TRACE[:70]) + gzip.compress(TRACE[70:]),
        lzma.compress(TRACE),
        bz2.compress(TRACE),
        bytes(cramjam.zstd.compress(TRACE)),
        TRACE.replace(b"\n", b"\r\n"),
        TRACE.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + TRACE,
        TRACE.rstrip(),
        b"; Note: Ume\xe5\n" + TRACE,
        b"\0" * 5000 + TRACE,
        b"\n" * 500 + TRACE,
    ],
    ids=[
        "gzip",
        "two gzips",
        "xz",
        "bzip2",
        "zstd",
        "crlf",
        "cr",
        "bom",
        "no last newline",
        "latin-1",
        "hole",
        "blank lines",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    events, rejected = imported(tmp_path / "no-extension", data)
    assert (events, rejected) == imported(tmp_path / "clean", TRACE)
    assert len(events) == 9


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"Dear diary\n", "its format is none of .* --format"),
        (TRACE.decode().encode("utf-16"), "not UTF-8"),
        (b"WorkflowID, JobID, SubmitTime\n0, 1, 2\n", "3 comma-separated columns"),
        (None, "cannot read .*bad: No such file"),
    ],
)
def test_one_unreadable_file_refuses_the_import_before_it_starts(tmp_path, data, message):
    (tmp_path / "good").write_bytes(TRACE)
    if data:
        (tmp_path / "bad").write_bytes(data)
    with pytest.raises(StreamperfError, match=message):
        Importer([tmp_path / "good", tmp_path / "bad"])


def test_an_empty_file_is_no_error(tmp_path, capsys):
    assert imported(tmp_path / "empty", b"\n") == ([], [])
    assert "empty: the file is empty" in capsys.readouterr().err


def test_a_gzip_cut_short_gives_its_rows_and_says_that_the_rest_is_missing(tmp_path):
    rows = "".join(swf_row(number) + "\n" for number in range(3, 5000)).encode()
    events, (bad,) = imported(tmp_path / "cut.gz", gzip.compress(TRACE + rows)[:-3000])
    assert "cut short" in bad.reason
    assert 1000 < bad.line - len(SWF_HEADER) - 1 == len(events) // 4


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress, cramjam.zstd.compress])
def test_damage_is_reported_in_every_compression(tmp_path, compress):
    data = bytes(compress(TRACE))
    for damaged in (data[:-9], data[:20] + b"\xff" * 20 + data[40:]):
        assert "damaged or cut short" in imported(tmp_path / "damaged", damaged)[1][-1].reason


def test_a_folder_stands_for_its_daily_files(tmp_path, capsys):
    (tmp_path / "20260102.gz").write_bytes(gzip.compress(TRACE))
    (tmp_path / "20260101").write_bytes(TRACE)
    (tmp_path / "20260101.bak").write_text("no log")
    assert [os.path.basename(path) for path in Importer([tmp_path]).paths] == ["20260101", "20260102.gz"]
    assert "skipped 1 file with no date in the name, such as 20260101.bak" in capsys.readouterr().err


def test_an_endless_line_is_refused_with_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE_CHARACTERS", 1000)
    _, (bad,) = imported(tmp_path / "trace", TRACE + b"1" * 2000)
    assert bad.line == 6 and "1,000 characters" in bad.reason


def test_a_row_with_an_invalid_event_is_rejected_whole(tmp_path):
    row = swf_row(3, run=10**11).encode()
    events, (bad,) = imported(tmp_path / "trace", TRACE + row + b"\n")
    assert (len(events), bad.source, bad.line, bad.data) == (9, str(tmp_path / "trace"), 6, row)
    assert "work.deliver" in bad.reason and "future" in bad.reason


def test_an_event_too_large_for_a_record_is_rejected(tmp_path):
    lines = [gwf_row(ProjectID="p" * 1_100_000), gwf_row(JobID=2)]
    events, (bad,) = imported(tmp_path / "trace", "\n".join(lines).encode())
    assert len(events) == 4 and "may have 65,536 bytes" in bad.reason


def test_bad_bytes_in_an_event_are_rejected_and_kept(tmp_path):
    line = EVENT.replace(b'"j"', b'"\xff"')
    events, (bad,) = imported(tmp_path / "events", EVENT + line)
    assert (len(events), bad.line, bad.data) == (1, 2, line.rstrip())


def test_all_bad_rows_are_counted_but_few_are_shown(tmp_path, capsys):
    path = tmp_path / "\x1b[2Jtrace"
    path.write_bytes(TRACE + b"9 oops\n" * 500)
    importer = Importer([path])
    assert sum(len(batch.rejected) for batch in importer.batches()) == 500
    shown = capsys.readouterr().err
    assert shown.count("\n") == SHOWN_BAD_ROWS + 1 and "trace: line 6: " in shown and "\x1b" not in shown
    assert str(importer.summary) == "2 rows read as 9 events, 500 bad rows rejected"
    assert not importer.summary.ok


def test_a_pipes_rows_come_out_before_it_ends(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    batches = Importer([tmp_path / "pipe"]).batches()
    next(batches)
    with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
        pipe.write(EVENT)
        assert len(wait_for(lambda: next(batches).events)) == 1
    assert not any(batch.events for batch in batches)


def test_an_abandoned_import_stops_reading(tmp_path):
    (tmp_path / "events").write_bytes(EVENT * 50_000)
    before = set(threading.enumerate())
    batches = Importer([tmp_path / "events"]).batches()
    next(batches)
    (reader,) = set(threading.enumerate()) - before
    batches.close()
    wait_for(lambda: not reader.is_alive())


SAMPLES = {"swf": TRACE, "gwf": (GWF_HEADER + gwf_row() + "\n").encode(), "events": EVENT * 2}
NASTY = [
    b"",
    b" ",
    b"\t",
    b"\n",
    b'"',
    b",",
    b"-",
    b".5",
    b"e400",
    b"9" * 30,
    b"\xff",
    b"\0",
    b"\\ud800",
    b"[" * 999,
]
edits = st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(NASTY) | st.binary(max_size=8))


@pytest.mark.parametrize("name", SAMPLES)
@settings(derandomize=True, deadline=None, max_examples=int(os.environ.get("STREAMPERF_TEST_FUZZ", 150)))
@given(edits=st.lists(edits, max_size=6), named=st.booleans())
def test_any_bytes_give_events_or_a_located_error(tmp_path_factory, name, edits, named):
    data, path = SAMPLES[name], tmp_path_factory.getbasetemp() / "fuzzed"
    for share, removed, added in edits:
        at = int(share * len(data))
        data = data[:at] + added + data[at + removed :]
    try:
        _, rejected = imported(path, data, format=name if named else None)
    except StreamperfError as error:
        assert str(path) in str(error)
    else:
        assert all(bad.line is None or 1 <= bad.line <= len(data.splitlines()) for bad in rejected)


@pytest.mark.parametrize(
    "data",
    [
        EVENT + b'{"type": "job.submit", "time": 9000000000, "job": "j"}\n{"type": "job.submit"}\n',
        b"JobID|State|Start|Elapsed\n1|COMPLETED|2400-01-01T00:00:00|00:01\n2|COMPLETED|soon|00:01\n",
    ],
    ids=["events", "sacct"],
)
def test_a_row_past_a_limit_has_the_kind_that_a_worker_would_give_it(tmp_path, data):
    assert [bad.kind for bad in imported(tmp_path / "file", data)[1]] == ["limit", "invalid"]
