"""Damaged input gives events, or an error with its place, and never another exception."""

import json
from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamperf.errors import InvalidEvent
from streamperf.formats import awe, lsf, nextflow, pbs
from streamperf.formats.reading import Problem, ReadOptions, UnreadableFile
from streamperf.formats.slurm import sacct
from streamperf.formats.slurm.jobcomp import message_events
from streamperf.importing.checking import check_events
from tests.formats.awe.samples import CLIENT_LOG, PERF, SERVER_LOG
from tests.formats.lsf_lines import finish
from tests.formats.nextflow import test_rows as trace
from tests.formats.pbs.logs import simulate
from tests.formats.slurm.messages import FINISHED, message
from tests.formats.slurm.sacct.dumps import PENDING, REQUEUED, RERUN, dump

SAMPLES = [
    (
        sacct,
        dump(
            REQUEUED,
            {"JobID": "7.0", "MaxRSS": "1G"},
            RERUN | {"ReqMem": "2Gc"},
            PENDING | {"JobID": "9_[1-4]"},
        ),
    ),
    (nextflow, trace.HEADER + trace.INDEX + trace.FAILED + trace.RETRY),
    (awe, SERVER_LOG + CLIENT_LOG),
    (awe, json.dumps(PERF, indent=1)),
    (pbs, "\n".join(line for _, line in simulate(5, 3)[0])),
    (
        lsf,
        "\n".join([finish(), finish(8, index=2, hosts=("4*n1",), request="rusage[ngpus_physical=1]", ran=1)]),
    ),
]
TOKENS = [
    *'|\t,;"\n\r\0-_[]{}:.=09',
    "",
    "9" * 18,
    "9" * 400,
    "1e999",
    "NaN",
    "null",
    "0001",
    "9999",
    "None",
    "\ufffd",
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 2000),
        st.sampled_from([0, 0, 1, 2, 4, 19, 60]),
        st.sampled_from(TOKENS) | st.text(max_size=5),
    ),
    min_size=1,
    max_size=5,
)
QUICK = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def damaged(text, edits):
    for position, length, token in edits:
        position %= len(text) + 1
        text = text[:position] + token + text[position + length :]
    return text


@pytest.mark.parametrize(
    ("reader", "sample"), SAMPLES, ids=["sacct", "nextflow", "awe-log", "awe-perf", "pbs", "lsf"]
)
@QUICK
@given(edits=EDITS)
def test_a_damaged_file_gives_events_or_located_problems(reader, sample, edits):
    lines = damaged(sample, edits).split("\n")
    reader.recognise(lines)
    with suppress(UnreadableFile):
        for item in reader.read(lines, ReadOptions(timezone=ZoneInfo("Europe/Oslo"))):
            assert isinstance(item, Problem) <= item.line <= len(lines)
            if isinstance(item, Problem):
                assert item.reason
            else:
                with suppress(InvalidEvent):
                    check_events(item.events)


@QUICK
@given(st.binary(max_size=40) | EDITS.map(lambda edits: damaged(message(FINISHED).decode(), edits).encode()))
def test_a_damaged_message_gives_events_or_a_reason(data):
    try:
        assert check_events(message_events(data))
    except InvalidEvent as error:
        assert str(error)
