"""Running a reader's events through the join, and what is on the books afterwards."""

import time
from collections import Counter
from contextlib import closing
from datetime import UTC
from types import SimpleNamespace

import msgspec

from streamperf.formats.reading import Problem, ReadOptions
from streamperf.importing.checking import check_events
from streamperf.local.in_process import InProcessCluster
from streamperf.model.codec import decode_record
from streamperf.model.records import AttemptRecord, JobPerf
from streamperf.settings import Settings


def read(reader, text, **options):
    """The checked events, the problems and the notes. Times are in UTC unless the options say otherwise."""
    result = SimpleNamespace(events=[], problems=[], notes=[])
    options = ReadOptions(**{"timezone": UTC, "note": result.notes.append} | options)
    for item in reader.read(text.removesuffix("\n").split("\n"), options):
        if isinstance(item, Problem):
            result.problems.append(item)
        else:
            result.events += check_events(item.events)
    result.notes += options.tally.drain()
    return result


def clean(reader, text, **options):
    result = read(reader, text, **options)
    assert result.problems == []
    return result.events


def books(*imports):
    """The latest records after these imports, each of which is sealed before the next. None may conflict."""
    jobs, attempts = {}, {}
    with closing(InProcessCluster(Settings(partitions=2), time.time())) as cluster:
        for events in imports:
            cluster.apply(events)
            for checkpoint in cluster.end_input(time.time()):
                entry = checkpoint.journal
                assert entry.rejected == []
                jobs = {name: job for name, job in jobs.items() if name not in entry.retracted}
                attempts = {key: one for key, one in attempts.items() if key[0] not in entry.retracted}
                for job in (decode_record(data, JobPerf) for data in entry.jobs):
                    jobs[job.id] = msgspec.structs.replace(job, revision=0)
                for key in entry.withdrawn:
                    attempts.pop(tuple(key)[:4], None)
                for one in (decode_record(data, AttemptRecord) for data in entry.attempts):
                    attempts[one.job, one.task, one.rank, one.attempt] = msgspec.structs.replace(
                        one, revision=0
                    )
    ran = [attempts[key] for key in sorted(key for key in attempts if key[3] is not None)]
    return SimpleNamespace(
        jobs=[jobs[key] for key in sorted(jobs)],
        attempts=ran,
        wall=sum(attempt.wallclock or 0 for attempt in ran),
        statuses=Counter(job.status for job in jobs.values()),
    )


def kinds(events):
    return Counter(event.__struct_config__.tag for event in events)
