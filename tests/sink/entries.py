"""Journal entries for tests, and reading back what the sink made of them."""

from streamperf.model.codec import encode_msgpack
from streamperf.model.journal import JournalEntry
from streamperf.model.records import AttemptRecord, JobPerf, Rejected
from streamperf.sink.files import FILES
from streamperf.sink.folder import Folder

T0 = 1_700_000_040


def attempt(job="a", encode=encode_msgpack, **fields):
    ran = {
        "queued": T0,
        "checkout": T0 + 5,
        "deliver": T0 + 15,
        "end": T0 + 15,
        "wallclock": 10,
        "exit_status": 0,
    }
    plain = {
        "task": "0",
        "rank": 0,
        "attempt": 1,
        "revision": 1,
        "status": "finished",
        "bag": False,
        "cores": 2,
    }
    who = {"owner": fields.get("attrs", {}).get("owner", "ana"), "client_id": "n1", "attrs": {"owner": "ana"}}
    return encode(AttemptRecord(v=1, job=job, **ran | plain | who | fields))


def lost(job="a", **fields):
    return attempt(job, status="lost", deliver=None, wallclock=None, exit_status=None, **fields)


def perf(job="a", encode=encode_msgpack, **fields):
    times = {"queued": T0, "start": T0 + 5, "end": T0 + 15, "resp": 15}
    plain = {"status": "finished", "owner": "ana", "attrs": {}, "revision": 1}
    parts = {"tasks": 1, "workunits": 1, "task_stats": {}, "work_stats": {}}
    return encode(JobPerf(v=1, id=job, job=job, **times | plain | parts | fields))


def reject(reason):
    return Rejected(v=1, time=T0, kind="invalid", reason=reason, source="test", data=b"\xff")


def whole_jobs(*jobs):
    """An entry that adds a line to every file for each job, and counts it as finished."""
    return JournalEntry(
        jobs=[perf(job) for job in jobs],
        attempts=[attempt(job) for job in jobs],
        rejected=[reject(job) for job in jobs],
        deltas=[(T0, "jobs.finished", len(jobs), 45 * len(jobs), 0, len(jobs))],
    )


def write(path, *entries):
    """Commit each entry on its own, and return the folder's state."""
    with Folder(path) as folder:
        for entry in entries:
            folder.commit([entry], {})
        return folder.state


def contents(path):
    return {name: (path / name).read_bytes() for name in FILES}


def data_lines(*texts):
    return [line for text in texts for line in text.decode().splitlines() if not line.startswith("#")]


def lines(path):
    return data_lines(path.read_bytes()) if path.exists() else []
