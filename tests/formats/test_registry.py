import pytest

from streamperf.formats.registry import recognise_format
from streamperf.importing.files import HEAD_LINES
from streamperf.importing.streams import Stream, read_lines
from tests.formats.traces import gwf_row
from tests.support import shared


@pytest.mark.parametrize(
    ("folder", "pattern", "name"),
    [
        ("example", "events.jsonl", "events"),
        ("data/swf", "*", "swf"),
        ("data/gwf", "*", "gwf"),
        ("data/gridengine-run", "accounting", "sge"),
        ("data/sge", "[gow]*", "sge"),
        ("data/sacct", "[mu]*", "sacct"),
        ("data/pbs", "*", "pbs"),
        ("data/lsf", "*", "lsf"),
        ("data/nextflow", "*", "nextflow"),
    ],
)
def test_real_files_are_recognised_from_content(folder, pattern, name):
    found = set()
    for path in shared(folder).glob(pattern):
        with Stream(str(path)) as stream:
            head = [line for _, line in zip(range(HEAD_LINES), read_lines(stream), strict=False)]
        found.add(recognise_format(head))
    assert found == {name}


def test_a_gwf_row_of_numbers_is_not_taken_for_swf():
    assert recognise_format([gwf_row(UserID=1, JobStructure=-1).replace("\t", " ")]) == "gwf"


@pytest.mark.parametrize("head", [["Dear diary,"], ["a,b,c", "1,2,3"], ['{"name": "x"}'], ["; comment"]])
def test_other_files_are_not_recognised(head):
    assert recognise_format(head) is None
