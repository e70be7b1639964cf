"""The rows of the tables, and the fields of the two files of attempts."""

from math import floor

from tests.oracle.facts import Fact
from tests.oracle.join import first

GWF_STATUS = {"finished": 1, "failed": 0, "lost": 0, "canceled": 5}


def whole(time):
    return None if time is None else floor(time)


def rounded(duration):
    return floor(duration + 0.5)


def span(start, end):
    return None if start is None or end is None else max(0, floor(end) - floor(start))


def _common(part):
    return {
        "queued": whole(part.queued) or 0,
        "end": whole(part.end),
        "resp": span(part.queued, part.end) or 0,
        "status": part.status,
    }


def work_perf(work):
    last = work.attempts[-1] if work.attempts else None
    checkout, deliver = (last and last.checkout) or Fact(), (last and last.deliver) or Fact()
    clientresp = span(checkout["time"], deliver["time"]) or 0
    data_in, data_out = rounded(deliver["time_data_in"]), rounded(deliver["time_data_out"])
    return _common(work) | {
        "checkout": whole(checkout["time"]) or 0,
        "deliver": whole(deliver["time"]) or 0,
        "clientresp": clientresp,
        "time_data_in": data_in,
        "time_data_out": data_out,
        "runtime": rounded(first(deliver["runtime"], max(0, clientresp - data_in - data_out))),
        "max_mem_usage": deliver["max_mem_usage"] or 0,
        "client_id": checkout["client_id"] or "",
        "size_predata": deliver["size_predata"],
        "size_infile": deliver["size_infile"],
        "out_infile": deliver["size_outfile"],
        "attempts": len(work.attempts),
    }


def task_perf(task):
    def sizes(stated, field, key):
        return (stated and stated[field]) or [size for work in task.works for size in work_perf(work)[key]]

    return _common(task) | {
        "start": whole(task.start) or 0,
        "size_infile": sizes(task.ready, "size_infile", "size_infile"),
        "out_infile": sizes(task.stated_end, "size_outfile", "out_infile"),
    }


def job_perf(job):
    return _common(job) | {
        "id": job.name,
        "start": whole(job.start) or 0,
        "task_stats": {f"{job.name}_{task.name}": task_perf(task) for task in job.tasks},
        "work_stats": {f"{job.name}_{work.task.name}_{work.rank}": work_perf(work) for work in job.works},
    }


def attempt_record(work, attempt):
    """As on the `accounting` topic, with None for what is unknown. `attempt` is None for work that never ran."""
    job = work.task.job
    checkout = (attempt and attempt.checkout) or Fact(cores=None)
    deliver = (attempt and attempt.deliver) or Fact(exit_status=None)
    wallclock = deliver["wallclock"]
    announced = len(job.tasks) > 1 or (work.task.ready or Fact())["totalwork"] > 1
    return {
        "status": (attempt or work).status,
        "bag": len(job.works) > 1 or (announced and not job.status),
        "queued": whole(attempt.queued if attempt else work.stated_queued),
        "checkout": whole(checkout["time"]),
        "deliver": whole(deliver["time"]),
        "end": whole((attempt or work).end),
        "wallclock": span(checkout["time"], deliver["time"]) if wallclock is None else rounded(wallclock),
        "cores": checkout["cores"],
        "client_id": checkout["client_id"],
        "exit_status": deliver["exit_status"],
        "max_mem_usage": deliver["max_mem_usage"],
        "usage": deliver["usage"],
        "resources": checkout["resources"],
        "suspended": _whole_seconds(attempt.pauses if attempt else []) or None,
        "time_data_in": rounded(deliver["time_data_in"]) or None,
        "time_data_out": rounded(deliver["time_data_out"]) or None,
        "runtime": None if deliver["runtime"] is None else rounded(deliver["runtime"]),
        **{name: deliver[name] or None for name in ("size_predata", "size_infile", "size_outfile")},
        "attrs": attempt.attrs if attempt else (job.submit and job.submit["attrs"]) or {},
    }


def _whole_seconds(pauses):
    seconds = {second for since, until in pauses for second in range(floor(since), floor(until))}
    starts = sorted(second for second in seconds if second - 1 not in seconds)
    ends = sorted(second + 1 for second in seconds if second + 1 not in seconds)
    return [[start, end] for start, end in zip(starts, ends, strict=True)]


def _cpu(usage):
    return usage and usage.get("cpu", usage.get("ru_utime", 0) + usage.get("ru_stime", 0))


def accounting_fields(key, record):
    """Fields of a line of `accounting`, by their number."""
    usage, attrs, lost = record["usage"] or {}, record["attrs"], record["status"] == "lost"
    start = first(record["checkout"], record["end"] - (record["wallclock"] or 0))
    return {
        1: attrs.get("queue", "NONE"),
        2: record["client_id"] or "UNKNOWN",
        4: attrs.get("owner", "UNKNOWN"),
        5: key[0],
        9: 0 if lost else first(record["queued"], start),
        10: 0 if lost else start,
        11: 0 if lost else record["end"],
        13: record["exit_status"] or 0,
        14: record["wallclock"] or 0,
        15: f"{usage.get('ru_utime', 0):f}",
        16: f"{usage.get('ru_stime', 0):f}",
        32: attrs.get("project", "NONE"),
        35: record["cores"] or 0,
        36: key[2],
        37: f"{_cpu(usage) or 0:f}",
    }


def gwf_fields(key, record):
    """Fields of a row of `workload.gwf`, by their number."""
    attrs, cores, cpu, memory = (
        record["attrs"],
        record["cores"] or 1,
        _cpu(record["usage"]),
        record["max_mem_usage"],
    )
    unknown_exit = record["status"] == "finished" and record["exit_status"] is None and key[3] is not None
    fields = {
        2: first(record["queued"], record["checkout"], record["end"] - (record["wallclock"] or 0)),
        3: None
        if (record["checkout"] or 0) < (record["queued"] or 0)
        else span(record["queued"], record["checkout"]),
        4: record["wallclock"],
        5: record["cores"],
        6: None if cpu is None else f"{cpu / cores:.3f}".rstrip("0").rstrip("."),
        7: None if memory is None else round(memory / 1024 / cores),
        11: None if unknown_exit else GWF_STATUS[record["status"]],
        12: attrs.get("owner"),
        15: attrs.get("queue"),
        19: "BoT" if record["bag"] else "UNITARY",
        20: key[0] if record["bag"] else None,
        29: attrs.get("project"),
    }
    return {number: first(value, -1) for number, value in fields.items()}
