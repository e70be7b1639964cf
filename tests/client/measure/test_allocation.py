import subprocess

import pytest

from streamperf.client.measure.allocation import find_allocation
from streamperf.client.measure.collected import collected_work
from tests.formats.slurm.sacct import dumps
from tests.support import wait_for

SLURM = {"SLURM_JOB_ID": "51", "SLURM_JOB_PARTITION": "gpu", "SLURM_JOB_ACCOUNT": "lab", "SLURM_PROCID": "0"}
ARRAY = {"SLURM_ARRAY_JOB_ID": "50", "SLURM_ARRAY_TASK_ID": "7"}
STEP = {
    "SLURM_STEP_ID": "2",
    "SLURM_PROCID": "5",
    "SLURM_JOB_CPUS_PER_NODE": "64",
    "SLURM_CPUS_PER_TASK": "4",
}
GRID_ENGINE = {
    "JOB_ID": "9",
    "SGE_TASK_ID": "undefined",
    "NSLOTS": "8",
    "QUEUE": "all.q",
    "SGE_ACCOUNT": "lab",
}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, (None, "0", 0, 1)),
        ({"JOB_ID": "of some other program"}, (None, "0", 0, 1)),
        (SLURM | {"SLURM_JOB_CPUS_PER_NODE": "72(x2),36"}, ("51", "0", 0, 180)),
        (SLURM | {"SLURM_NTASKS": "2", "SLURM_CPUS_PER_TASK": "3"}, ("51", "0", 0, 6)),
        (SLURM | {"SLURM_CPUS_ON_NODE": "lots", "SLURM_ARRAY_JOB_ID": ""}, ("51", "0", 0, 1)),
        (SLURM | ARRAY | {"SLURM_CPUS_ON_NODE": "4"}, ("50", "0", 7, 4)),
        (SLURM | STEP, ("51", "step2", 5, 4)),
        (SLURM | ARRAY | STEP, ("50", "7.step2", 5, 4)),
        (SLURM | {"SLURM_STEP_ID": "4294967290", "SLURM_JOB_CPUS_PER_NODE": "64"}, ("51", "0", 0, 64)),
        (GRID_ENGINE, ("9", "0", 0, 8)),
        (GRID_ENGINE | {"SGE_TASK_ID": "3"}, ("9", "0", 3, 8)),
    ],
)
def test_job_task_rank_and_cores_come_from_the_scheduler(environment, expected):
    assert find_allocation(environment)[:4] == expected


@pytest.mark.parametrize(("index", "expected"), [("N/A", ("51", "0", 0)), ("7", ("50", "0", 7))])
def test_the_controller_says_whether_an_arrays_variables_are_the_submitters(index, expected, tmp_path):
    squeue = answering(tmp_path, f"51|{expected[0]}|{index}|N/A|N/A|ana|1700000000|")
    assert find_allocation(SLURM | ARRAY | squeue)[:3] == expected


def test_a_batch_script_is_no_step_whatever_it_inherited():
    with subprocess.Popen(
        ["sh", "-c", "read line", "/spool/job00051/slurm_script"], stdin=subprocess.PIPE
    ) as script:
        wait_for(lambda: find_allocation(SLURM | STEP | {"SLURM_TASK_PID": str(script.pid)}).task == "0", 10)


@pytest.mark.parametrize(
    ("row", "sacct_id"),
    [("51|51|N/A|N/A|N/A", "51"), ("51|50|7|N/A|N/A", "50_7"), ("51|51|N/A|50|1", "50+1")],
)
def test_measurements_go_to_the_workunit_that_sacct_tells_of(row, sacct_id, tmp_path):
    squeue = answering(tmp_path, f"{row}|ana|{dumps.at(dumps.DEFAULTS['Submit'])}|")
    (attempt,) = dumps.accounted({"JobID": sacct_id}).attempts
    work = collected_work(SLURM | ARRAY | squeue | {"SLURM_CLUSTER_NAME": "hpc"}, "")
    assert work == (attempt.job, attempt.task, attempt.rank)


def answering(folder, row):
    (folder / "squeue").write_text(f"#!/bin/sh\necho '{row}'\n")
    (folder / "squeue").chmod(0o755)
    return {"PATH": str(folder)}


def test_queue_and_account_become_attrs():
    assert find_allocation(GRID_ENGINE).attrs == {"job_number": "9", "queue": "all.q", "account": "lab"}


def test_a_job_named_by_the_user_does_not_take_the_schedulers_numbers():
    found = find_allocation(SLURM | ARRAY)
    assert found.attrs_for("mine") == {"queue": "gpu", "partition": "gpu", "account": "lab"}
    assert found.attrs_for(None).items() >= {"job_number": "50", "task_number": 7}.items()
