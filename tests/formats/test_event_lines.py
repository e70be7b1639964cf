import json

import pytest

from streamperf.formats import events
from streamperf.formats.reading import UnreadableFile
from streamperf.model.events import JobSubmit
from tests.formats.traces import read

GOOD = '{"type": "job.submit", "time": 1600000000, "job": 7}'


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"type": "job.submit", "time": 16', "not JSON"),
        (GOOD.replace("7", '"\udcff"'), "not JSON"),
        ("\udc81\udca1a\x01", "not JSON"),
        ("7", "an event is a map"),
        (GOOD.replace("job.submit", "job.nap"), "unknown event type 'job.nap'"),
        (GOOD.replace("job.submit", "work.checkout"), "client_id"),
        (GOOD.replace("1600000000", "NaN"), "`time`"),
        (GOOD.replace("1600000000", "1600000000000"), "milliseconds"),
        ('{"type": "task.ready", "time": 1, "job": "j", "size_infile": [-1]}', "size_infile"),
    ],
)
def test_a_bad_event_is_reported_with_its_line_and_the_rest_is_read(line, reason):
    found, (problem,) = read(events, [GOOD, "", line, GOOD])
    assert found == [JobSubmit(time=1600000000, job="7")] * 2
    assert (problem.line, problem.text) == (3, line)
    assert reason in problem.reason


def test_a_bad_event_in_a_list_is_rejected_alone():
    found, (problem,) = read(events, [f"[{GOOD}, {{}}, {GOOD}]"])
    assert len(found) == 2
    assert problem.reason.startswith("event 2 of the list: ")


def test_indented_json_is_refused_with_the_cure():
    lines = json.dumps([json.loads(GOOD)], indent=2).splitlines()
    assert events.recognise(lines)
    with pytest.raises(UnreadableFile, match="jq -c"):
        read(events, lines)
