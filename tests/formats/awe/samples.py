"""One AWE job, as each of its logs tells of it."""

from datetime import UTC, datetime

JOB = "0a1b2c3d-0000-4000-8000-123456789abc"
TASK = f"{JOB}_#main/align_reads"
WORK = f"{TASK}_0"
T = 1_709_632_800

WORK_PERF = {
    "queued": T + 1,
    "done": T + 73,
    "resp": 72,
    "checkout": T + 12,
    "deliver": T + 72,
    "clientresp": 60,
    "time_predata_in": 0.25,
    "time_data_in": 4.5,
    "time_data_out": 1.25,
    "runtime": 53,
    "dockerprep": 2,
    "max_mem_usage": -1,
    "max_memory_total_rss": 700,
    "max_memory_total_swap": -1,
    "client_id": "c1",
    "size_predata": 0,
    "size_infile": 4000,
    "size_outfile": 300,
}
TASK_PERF = {
    "queued": T + 1,
    "start": T + 10,
    "end": T + 74,
    "resp": 73,
    "size_infile": [1000, 3000],
    "size_outfile": [],
}
PERF = {
    "id": JOB,
    "queued": T,
    "start": T + 10,
    "end": T + 75,
    "resp": 75,
    "task_stats": {TASK: TASK_PERF},
    "work_stats": {WORK: WORK_PERF},
}


def log(*entries):
    """Lines from pairs of seconds after T and an entry."""
    stamp = "[%Y/%m/%d %H:%M:%S UTC] [INFO] "
    return "".join(f"{datetime.fromtimestamp(T + after, UTC):{stamp}}{entry}\n" for after, entry in entries)


def checkout(after, client="c1"):
    return after, f"WC;workids={WORK};clientid={client};available=1000"


QUEUED = [(0, f"JQ;jobid={JOB};name=reads;project=soil;user=ana"), (1, f"TQ;taskid={TASK};totalwork=1")]
DONE = [(73, f"WD;workid={WORK};clientid=c1"), (74, f"TD;taskID={TASK}"), (75, f"JD;jobid={JOB};name=reads")]
SERVER_LOG = log(*QUEUED, checkout(10), *DONE)
CLIENT_LOG = log(
    (-60, "CR;clientid=c1"),
    (12, f"WC;workid={WORK}"),
    (12, f"FI;workid={WORK} url=http://shock/1"),
    (17, f"FR;workid={WORK};url=http://shock/1"),
    (17, f"WS;workid={WORK};cmd=bwa;args=[a;workid=b]"),
    (70, f"WE;workid={WORK}"),
    (70, f"FO;workid={WORK};filename=o;url=http://shock/2"),
    (71, f"FD;workid={WORK};filename=o;url=http://shock/2"),
    (72, f"WD;workid={WORK}"),
)
