"""Events per CPU-second of the readers for Slurm, Grid Engine, PBS, LSF, Nextflow and AWE, on generated logs."""

import gzip
import json
import random
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from streamperf.formats import awe, lsf, nextflow, pbs, sge
from streamperf.formats.reading import CheckedRow, Format, ReadOptions, Row
from streamperf.formats.slurm import sacct, sacct_json
from streamperf.formats.slurm.jobcomp import message_events
from streamperf.formats.slurm.sacct.schema import COLUMNS
from streamperf.importing.checking import check_events

JOBS = 20_000
REAL_JSON = Path(__file__).parents[1] / "tests/formats/slurm/samples/end-sacct.json.gz"


def lives() -> Iterator[tuple[int, int, int, int]]:
    """Each job's number, submit, start and end."""
    chance = random.Random(0)
    for number in range(JOBS):
        submit = 1_717_200_000 + number * 20
        start = submit + chance.randrange(3600)
        yield number, submit, start, start + chance.randrange(1, 20_000)


def written(seconds: int, form: str = "%Y-%m-%dT%H:%M:%S") -> str:
    return format(datetime.fromtimestamp(seconds, UTC), form)


def sacct_dump(steps: tuple[str, ...]) -> Iterator[str]:
    yield COLUMNS.replace(",", "|")
    for number, submit, start, end in lives():
        took, tres = written(end - start, "%H:%M:%S"), "billing=8,cpu=8,mem=24G,node=1"
        times = "|".join(map(written, (submit, submit, start, end)))
        run, cpu = f"COMPLETED|0:0|{times}|{took}|8|n{number % 200}|{tres}", f"{took}|00:01.500|{took}"
        whose = f"hpc|u{number % 50}|lab|lab|short|normal"
        yield f"{number}|{number}|{whose}|{run}|{tres}|1-00:00:00|{cpu}||||||job{number}"
        for step in steps:
            rss, size = end % 99_991 * 1024, end % 999_983 * 1024
            used = (
                f"cpu={took},energy=0,fs/disk={end % 77_777},mem={rss},pages=0,vmem={size}|energy=0,fs/disk=9"
            )
            yield f"{number}.{step}|{number}.{step}|hpc|||lab|||{run}|||{cpu}|{rss}|{size}|{used}||{step}"


def json_dump() -> Iterator[str]:
    """A real job of Slurm 22.05 with its step twice over, under other numbers and times."""
    job = json.loads(gzip.decompress(REAL_JSON.read_bytes()))["jobs"][0]
    times = {
        "submission": "@submit",
        "eligible": "@submit",
        "start": "@start",
        "end": "@end",
        "elapsed": "@took",
    }
    job |= {"job_id": "@number", "time": job["time"] | times, "steps": job["steps"][:1] * 2}
    lines = json.dumps({"jobs": [job]}, indent=2).splitlines()[2:-2]
    places = [(at, *line.split('"@')) for at, line in enumerate(lines) if '"@' in line]
    yield '{"jobs": ['
    for number, submit, start, end in lives():
        values = {"number": number + 1, "submit": submit, "start": start, "end": end, "took": end - start}
        for at, before, rest in places:
            name, _, after = rest.partition('"')
            lines[at] = f"{before}{values[name]}{after}"
        yield from [","] * bool(number) + lines
    yield "]}"


def accounting() -> Iterator[str]:
    for number, submit, start, end in lives():
        times = f"{submit}:{start}:{end}:0:0:{end - start}:{end % 997}.25:1.5:{end % 99_991}.0"
        rest = "alpha:science:smp:8:0:51.0:0.1:0.1:-l h_rt=86400,h_vmem=3G -pe smp 8:0.0:NONE:1000000.0:0:0"
        yield f"all.q:n{number % 200}:lab:u{number % 50}:job{number}:{number}:sge:0:{times}:{'7:' * 14}{rest}"


def pbs_log(kinds: str) -> Iterator[str]:
    asked = " ".join(
        f"Resource_List.{item}" for item in ("mem=24gb", "ncpus=8", "select=1:ncpus=8", "walltime=24:00:00")
    )
    for number, submit, start, end in lives():
        took = written(end - start, "%H:%M:%S")
        queued = f"user=u{number % 50} group=lab jobname=job{number} queue=short ctime={submit} qtime={submit} {asked}"
        started = f"{queued} start={start} exec_host=n{number % 200}/0*8"
        used = " ".join(
            f"resources_used.{item}" for item in (f"cput={took}", f"mem={end % 99_991}kb", f"walltime={took}")
        )
        ended = f"{started} end={end} Exit_status=0 {used}"
        for when, kind, message in ((submit, "Q", queued), (start, "S", started), (end, "E", ended)):
            if kind in kinds:
                yield f"{written(when, '%m/%d/%Y %H:%M:%S')};{kind};{number}.head;{message}"


def lsb_acct() -> Iterator[str]:
    for number, submit, start, end in lives():
        head = (
            f'"JOB_FINISH" "10.1" {end} {number} 1 0 8 {submit} 0 0 {start} "u{number % 50}" "short"'
            + ' ""' * 8
        )
        run = (
            f'"{submit}.{number}" 0 1 "8*n{number % 200}" 64 60.0 "job{number}" "run.sh" {end % 997}.25'
            + " 7" * 18
        )
        yield f'{head} {run} "" "lab" 0 8 "" "" 0 {end % 99_991} 0' + ' "" "" "" "" 0 "" 0' * 5


def trace() -> Iterator[str]:
    yield "task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\tpeak_vmem\trchar\twchar"
    for number, submit, start, end in lives():
        spans = "\t".join(f"{span // 60}m {span % 60}s" for span in (end - submit, end - start))
        sizes = "\t".join(f"{end % modulus / 10} MB" for modulus in (9973, 9967, 9949, 9941))
        when = written(submit, "%Y-%m-%d %H:%M:%S.250")
        yield f"{number}\tab/{number:06x}\tRNA:ALIGN (s{number})\tCOMPLETED\t0\t{when}\t{spans}\t98.5%\t{sizes}"


def event_log() -> Iterator[str]:
    for number, submit, start, end in lives():
        job = uuid.UUID(int=number)
        for when, entry in (
            (submit, f"JQ;jobid={job};name=reads;project=soil;user=ana"),
            (submit, f"TQ;taskid={job}_0;totalwork=1"),
            (start, f"WC;workids={job}_0_0;clientid=c1"),
            (end, f"WD;workid={job}_0_0;clientid=c1"),
            (end, f"TD;taskid={job}_0"),
            (end, f"JD;jobid={job}"),
        ):
            yield written(when, "[%Y/%m/%d %H:%M:%S CEST] [INFO] ") + entry


def perf_log() -> Iterator[str]:
    for number, submit, start, end in lives():
        job, times = str(uuid.UUID(int=number)), {"queued": submit, "start": start, "end": end}
        work = {"queued": submit, "done": end, "checkout": start, "deliver": end, "client_id": "c1"}
        yield json.dumps(
            {"id": job, **times, "task_stats": {f"{job}_0": times}, "work_stats": {f"{job}_0_0": work}}
        )


def messages() -> Iterator[bytes]:
    for number, *times in lives():
        fields = dict(zip(("@submit", "@start", "@end"), map(written, times), strict=True))
        job = {"jobid": number, "username": "ana", "nodes": "n1", "total_cpus": 8, "state": "COMPLETED"}
        yield json.dumps(fields | job | {"elapsed": times[2] - times[1], "exit_code": "0:0"}).encode()


def report(name: str, events: int, began: float) -> None:
    print(f"{name:28} {events / (time.process_time() - began):9,.0f} events per CPU-second")


def measure(name: str, reader: Format, lines: list[str]) -> None:
    began, events = time.process_time(), 0
    for row in reader.read(lines, ReadOptions(timezone=ZoneInfo("Europe/Oslo"))):
        assert isinstance(row, Row), row
        events += len(row.events if type(row) is CheckedRow else check_events(row.events))
    report(name, events, began)


def main() -> None:
    print(f"{JOBS:,} jobs each, read and checked")
    measure("sacct", sacct, list(sacct_dump(())))
    measure("sacct, two steps a job", sacct, list(sacct_dump(("batch", "extern"))))
    measure("sacct-json, two steps a job", sacct_json, list(json_dump()))
    measure("sge", sge, list(accounting()))
    measure("pbs, E lines", pbs, list(pbs_log("E")))
    measure("pbs, Q, S and E lines", pbs, list(pbs_log("QSE")))
    measure("lsf", lsf, list(lsb_acct()))
    measure("nextflow", nextflow, list(trace()))
    measure("awe event log", awe, list(event_log()))
    measure("awe perf records", awe, list(perf_log()))
    batch = list(messages())
    began = time.process_time()
    report("jobcomp/kafka", sum(len(check_events(message_events(data))) for data in batch), began)


if __name__ == "__main__":
    main()
