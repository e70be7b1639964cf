"""PBS logs for tests."""

import random
from datetime import UTC, datetime
from typing import NamedTuple

# Noon on 2023-11-15, UTC.
T = 1_700_049_600


def entry(time, kind, job, message="", zone=UTC):
    return f"{datetime.fromtimestamp(time, zone):%m/%d/%Y %H:%M:%S};{kind};{job}.head;{message}"


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def message(submit=T, **changes):
    """In a key, `R_` stands for `Resource_List.` and `used_` for `resources_used.`. None leaves a key out."""
    fields = {"user": "ana", "group": "lab", "jobname": "align", "queue": "batch"}
    fields |= {"ctime": submit, "qtime": submit, "etime": submit} | changes
    text = " ".join(f"{key}={value}" for key, value in fields.items() if value is not None)
    return text.replace(" R_", " Resource_List.").replace(" used_", " resources_used.")


def started(job=7, submit=T, start=T + 10, zone=UTC, **changes):
    return entry(start, "S", job, message(submit, **{"start": start, "exec_host": "n1/0*2"} | changes), zone)


def ended(job=7, submit=T, start=T + 10, end=T + 70, kind="E", zone=UTC, **changes):
    fields = {
        "start": start,
        "exec_host": "n1/0*2",
        "end": end,
        "Exit_status": 0,
        "used_walltime": clock(end - start),
    }
    return entry(end, kind, job, message(submit, **fields | changes), zone)


class Run(NamedTuple):
    job: int
    owner: str
    queued: int
    # None if it was deleted while it waited.
    start: int | None
    end: int
    cores: int
    gpus: int


def simulate(seed, jobs, origin=T, zone=UTC):
    """The lines of plain, rerun, deleted and array jobs, with their times, and the runs that they tell of."""
    chance = random.Random(seed)
    lines, runs = [], []
    for number in range(1, jobs + 1):
        submit, owner = origin + chance.randrange(3000), chance.choice(["ana", "bo", "chen"])
        cores, gpus = chance.choice([1, 4, 32]), chance.choice([0, 0, 2])
        asks = {"user": owner, "R_ncpus": cores, "R_ngpus": gpus}
        holds = asks | {"exec_host": f"n{number}/0*{cores}", "zone": zone}
        kind = chance.choice(["plain", "plain", "rerun", "deleted", "array"])
        name = f"{number}[]" if kind == "array" else number
        array = {"array_indices": "1-5:2"} if kind == "array" else {}
        lines.append((submit, entry(submit, "Q", name, message(submit, **asks, **array), zone)))
        if kind == "deleted":
            end = submit + chance.randrange(1, 900)
            lines.append((end, entry(end, "D", number, f"requestor={owner}@login", zone)))
            runs.append(Run(number, owner, submit, None, end, cores, gpus))
            continue
        own = []
        for unit in [f"{number}[{index}]" for index in (1, 3, 5)] if array else [number]:
            queued = submit
            for count, last in enumerate("RE" if kind == "rerun" else "E", 1):
                start = queued + chance.randrange(1, 600)
                end = start + chance.randrange(1, 900)
                lines.append((start, started(unit, submit, start, **holds)))
                lines.append((end, ended(unit, submit, start, end, last, run_count=count, **holds)))
                own.append(Run(number, owner, queued, start, end, cores, gpus))
                queued = end
        if array:
            first, last = min(run.start for run in own), max(run.end for run in own)
            lines.append((first, started(name, submit, first, zone, **asks, **array, exec_host=None)))
            lines.append((last, ended(name, submit, first, last, zone=zone, **asks, **array, exec_host=None)))
        runs += own
    return sorted(lines, key=lambda line: line[0]), runs
