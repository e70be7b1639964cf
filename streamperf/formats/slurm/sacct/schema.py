"""The columns of `sacct` that are read, and those that a dump cannot do without."""

import re
from collections.abc import Callable, Mapping

from streamperf.formats import units
from streamperf.formats.columns import Parser, Schema
from streamperf.formats.localtime import moment
from streamperf.formats.reading import UnreadableFile
from streamperf.formats.slurm import fields

COLUMNS = (
    "JobID,JobIDRaw,Cluster,User,Group,Account,Partition,QOS,State,ExitCode,Submit,Eligible,Start,End,Elapsed,"
    "AllocCPUS,NodeList,AllocTRES,ReqTRES,Timelimit,UserCPU,SystemCPU,TotalCPU,MaxRSS,MaxVMSize,"
    "TRESUsageInTot,TRESUsageOutTot,WCKey,JobName"
)
# With --starttime alone, sacct leaves out the steps that ended before it.
COMMAND = (
    "sacct -aXn -S DATE -o JobIDRaw%20 | xargs -r -n 1000 | tr ' ' , | SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 "
    f"xargs -r -n 1 sacct -aDP --noconvert -o {COLUMNS} -j"
)

# The name of a job whose end reached the database before its start. Until that follows, its row has no partition,
# and an array's element looks like a plain job.
SKETCH_NAME = "allocation"

_NO_LIMIT = re.compile(r"unlimited|partition_limit|invalid", re.IGNORECASE)


def _unless_unlimited(parse: Callable[[str], float]) -> Parser:
    return lambda text: None if text[0] > "9" and _NO_LIMIT.fullmatch(text) else parse(text)


_duration = _unless_unlimited(fields.duration)


def _agrees(row: Mapping[str, str]) -> bool:
    """A text that starts or ends with a bar has taken it from an empty field beside it."""
    return not any(text.startswith("|") or text.endswith("|") for text in row.values())


SCHEMA = Schema(
    parsers={
        **dict.fromkeys(("jobid", "jobidraw"), fields.job_id),
        **dict.fromkeys(("submit", "eligible", "start", "end"), moment),
        **dict.fromkeys(("elapsed", "suspended", "timelimit", "usercpu", "systemcpu", "totalcpu"), _duration),
        **dict.fromkeys(("alloccpus", "ncpus", "reqcpus", "allocnodes", "nnodes", "ntasks"), fields.quantity),
        **dict.fromkeys(("maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite", "maxpages"), fields.size),
        **dict.fromkeys(("tresusageintot", "tresusageouttot"), fields.used),
        "averss": fields.size,
        "allocgres": fields.generic,
        **dict.fromkeys(("alloctres", "reqtres"), fields.trackable),
        **dict.fromkeys(("elapsedraw", "uid", "gid", "priority"), units.count),
        **dict.fromkeys(("cluster", "user", "group", "account", "wckey", "partition", "qos", "jobname"), str),
        "timelimitraw": _unless_unlimited(lambda minutes: units.count(minutes) * 60),
        "state": fields.state,
        "exitcode": fields.exit_status,
        "nodelist": fields.node_list,
        "reqmem": fields.memory_request,
    },
    free_text=frozenset(
        {"jobname", "constraints", "comment", "admincomment", "systemcomment", "extra", "submitline"}
        | {"workdir", "container", "licenses", "stdin", "stdout", "stderr"}
    ),
    keys=frozenset({"jobid", "jobidraw"}),
    filled=frozenset(
        {"jobid", "jobidraw", "cluster", "state", "exitcode", "submit", "start", "end", "elapsed"}
        | {"elapsedraw", "alloccpus", "ncpus", "allocnodes", "nnodes", "nodelist", "suspended"}
    ),
    agrees=_agrees,
    separators="|\t;,",
    absent=frozenset({"", "Unknown", "None", "UNKNOWN", "NONE", "N/A", "16?", "nan"}),
)

NO_HEADER = (
    "no header names the columns. Give them with --columns, as in sacct's --format, or make the dump with\n"
    f"  {COMMAND}"
)

# What a dump is poorer for, by the column to ask for and the others that would do.
_WANTED = {
    "Submit": ((), "no job has a waiting time, and pending jobs are reported"),
    "Start": ((), "each start is taken to be End less Elapsed"),
    "End": ((), "each end is taken to be Start plus Elapsed"),
    "Elapsed": (("elapsedraw",), "wall time is End less Start"),
    "State": ((), "the exit code alone says how a job ended"),
    "AllocCPUS": (("ncpus", "alloctres"), "the cores that jobs hold are unknown"),
    "User": (("uid",), "jobs have no owner"),
}


def check_columns(names: set[str], note: Callable[[str], None], source: str | None) -> None:
    """Refuse a dump that cannot tell jobs apart or place them in time, and say what else is missing."""
    missing = [title for title, (others, _) in _WANTED.items() if not names & {title.lower(), *others}]
    times = [title for title in ("Start", "End", "Elapsed") if title in missing]
    needed = ([] if names & SCHEMA.keys else ["JobID"]) + (times if len(times) > 1 else [])
    if needed:
        raise UnreadableFile(
            f"the dump has no column {', '.join(needed)}. It needs JobID and two of Start, End and Elapsed. "
            f"Make it with\n  {COMMAND}"
        )
    for title in missing:
        note(f"the dump has no column {title}, so {_WANTED[title][1]}")
    if "jobid" not in names:
        note("the dump has JobIDRaw but no JobID, so an array's elements are jobs of their own")
    if "cluster" not in names and not source:
        note(
            "the dump has no column Cluster, so its jobs belong to the source `slurm`. If they also come from "
            "a collector or the plugin, give the cluster's name as --source, or they count twice"
        )
