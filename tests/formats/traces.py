"""What the tests of GWF, SWF and importing share."""

import time
from contextlib import closing

from streamperf.formats import gwf
from streamperf.formats.reading import Problem, ReadOptions, Row
from streamperf.importing.checking import check_events
from streamperf.local.in_process import InProcessCluster
from streamperf.model.codec import decode_record
from streamperf.model.records import AttemptRecord
from streamperf.settings import Settings

SWF_HEADER = ["; Computer: Test", "; UnixStartTime: 1600000000", "; MaxProcs: 8"]


def swf_row(number=1, submit=None, wait=5, run=100, procs=2, status=1):
    submit = number * 10 if submit is None else submit
    return f"{number} {submit} {wait} {run} {procs} 31.69 2048 2 3600 -1 {status} 7 3 -1 1 -1 -1 -1"


def gwf_row(**fields):
    usual = {"JobID": 1, "SubmitTime": 1600000000, "WaitTime": 5, "RunTime": 100, "NProcs": 2, "Status": 1}
    usual |= {"UserID": "ana", "JobStructure": "UNITARY"}
    return "\t".join(str((usual | fields).get(name, -1)) for name in gwf.FIELDS)


def read(module, lines, **options):
    """The checked events and the problems that a format's reader finds."""
    items = list(module.read(lines, ReadOptions(**options)))
    events = [event for item in items if isinstance(item, Row) for event in check_events(item.events)]
    return events, [item for item in items if isinstance(item, Problem)]


def sealed_records(events):
    with closing(InProcessCluster(Settings(partitions=1), time.time())) as cluster:
        cluster.apply(events)
        journals = [checkpoint.journal for checkpoint in cluster.end_input(time.time())]
    assert not any(journal.rejected for journal in journals)
    return [decode_record(record, AttemptRecord) for journal in journals for record in journal.attempts]


def values(cells):
    """Numbers as numbers, so that 2.50 equals 2.5."""

    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    return tuple(map(value, cells))
