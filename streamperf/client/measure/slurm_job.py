"""Asking which Slurm job and step this is. Its environment cannot say: sbatch passes on the submitter's."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# How long a busy controller may hold up the command.
PATIENCE_SECONDS = 5.0
_FORMAT = "JobID:|,ArrayJobID:|,ArrayTaskID:|,HetJobID:|,HetJobOffset:|,UserName:|,SubmitTime:|"
_ROW = re.compile(
    r"^(\d+)\|(\d+)\|(\d+|N/A)\|(\d+|N/A)\|(\d+|N/A)\|([^|]*)\|(\d+)\|", re.ASCII | re.MULTILINE
)


class SlurmJob(NamedTuple):
    # The array's or the heterogeneous job's, if it is part of one.
    number: str
    element: int | None
    component: int
    owner: str
    submit: int


def ask_controller(variables: Mapping[str, str]) -> SlurmJob | None:
    """None if it cannot be asked, or does not know the job."""
    raw_id = variables["SLURM_JOB_ID"]
    # The last element has its array's number, which alone would list all the others.
    is_last = variables.get("SLURM_ARRAY_JOB_ID") == raw_id and "SLURM_ARRAY_TASK_ID" in variables
    name = f"{raw_id}_{variables['SLURM_ARRAY_TASK_ID']}" if is_last else raw_id
    environment = {key: value for key, value in variables.items() if not key.startswith("SQUEUE_")}
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        output = subprocess.run(
            ["squeue", "--noheader", "--states=all", f"--jobs={name}", f"--Format={_FORMAT}"],
            env=environment | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=True,
        ).stdout
        for job, array, index, leader, offset, owner, submit in _ROW.findall(output):
            if job == raw_id:
                number, component = (array, 0) if leader == "N/A" else (leader, int(offset))
                return SlurmJob(number, None if index == "N/A" else int(index), component, owner, int(submit))
    return None


def is_batch_script(variables: Mapping[str, str]) -> bool:
    """Whether the task that this process belongs to is the job's script, and not one that srun started."""
    job, task = variables["SLURM_JOB_ID"], Path("/proc", variables.get("SLURM_TASK_PID", "none"))
    with suppress(OSError, ValueError, IndexError):
        if os.fsencode(f"/job{job.zfill(5)}/slurm_script") in (task / "cmdline").read_bytes():
            return True
        # The script may have replaced itself with its last command.
        parent = (task / "stat").read_bytes().rpartition(b")")[2].split()[1].decode()
        return os.fsencode(f"[{job}.batch]") in Path("/proc", parent, "cmdline").read_bytes()
    return False
