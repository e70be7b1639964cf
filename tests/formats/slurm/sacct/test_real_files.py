"""Each real dump against a count that takes its fields by position."""

import re

import pytest

from streamperf.formats.registry import recognise_format
from streamperf.formats.slurm import sacct
from tests.formats.books import books, clean
from tests.support import shared

AWS = (
    "State,JobID,ReqCPUS,ReqMem,ReqNodes,Constraints,Submit,Eligible,Start,Elapsed,Suspended,End,ExitCode,"
    "DerivedExitCode,AllocNodes,NCPUS,MaxDiskRead,MaxDiskWrite,MaxPages,MaxRSS,MaxVMSize,CPUTime,UserCPU,"
    "SystemCPU,TotalCPU"
)
SONAR = (
    "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,ElapsedRaw,"
    "ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,Suspended,SystemCPU,"
    "TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,Priority,JobName"
)
XDMOD = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,exitcode,"
    "state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)


def imported(name, columns=None):
    text = shared(f"data/sacct/{name}").read_text(encoding="utf-8")
    assert recognise_format(text.splitlines()[:200]) == "sacct"
    return text, clean(sacct, text, columns=columns and columns.split(","))


def seconds(text):
    parts = [int(part) for part in re.split("[-:]", text)][::-1]
    return sum(part * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("awshcs_array.txt", AWS),
        ("awshcs_issue61_start_none.txt", AWS + ",Partition"),
        ("micro_sacct.out", None),
        ("sonar_sacct_output.txt", SONAR),
        ("xdmod_phillips.sacct", XDMOD),
        ("xdmod_utf8.sacct", XDMOD),
    ],
)
def test_jobs_and_wall_time_equal_a_direct_count(name, columns):
    text, events = imported(name, columns)
    lines = [line for line in text.splitlines() if "|" in line]
    names = (columns or lines.pop(0).replace("|", ",")).lower().split(",")
    rows = [dict(zip(names, line.split("|"), strict=True)) for line in lines]
    rows = [row for row in rows if "." not in row["jobid"]]
    ended = [row for row in rows if row["end"] != "Unknown"]
    result = books(events)
    assert len({event.job for event in events}) == len({row["jobid"].split("_")[0] for row in rows})
    assert len(result.jobs) == len({row["jobid"].split("_")[0] for row in ended})
    assert result.wall == sum(seconds(row.get("elapsed") or row["elapsedraw"]) for row in ended)


def test_overlapping_ranges_count_each_element_once():
    result = books(imported("xdmod_job_arrays.sacct", XDMOD)[1])
    ranks = [1, 2, 3, 5, 9, 10, 11, 13, 16, 17, 18, 19, 20, 91, 100, 101, 102]
    assert [attempt.rank for attempt in result.attempts] == ranks
    assert (len(result.jobs), result.wall) == (1, len(ranks) * 3 * 86400)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ubccr_sacct_dump2110.log", [("user001", 2, 56, 0.01)]),
        ("ubccr_sacct_submitline_multiline.log", [("user001", 2, 56, 0.01), ("tonykew", 576, 9600, 7.925)]),
    ],
)
def test_pipes_and_line_breaks_in_fields_shift_nothing(name, expected):
    result = books(imported(name)[1])
    assert [(a.owner, a.cores, a.wallclock, a.usage["cpu"]) for a in result.attempts] == expected
    assert len(result.jobs) == len(expected)
    assert all(attempt.max_mem_usage for attempt in result.attempts)
