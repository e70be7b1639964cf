"""What Slurm or Grid Engine tells a job about itself, through its environment."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamperf.client.measure.attempt import as_text
from streamperf.client.measure.slurm_job import ask_controller, is_batch_script

# Slurm numbers its own steps, such as the batch script, from here up.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0


class Allocation(NamedTuple):
    job: str | None = None
    task: str = "0"
    rank: int = 0
    cores: int = 1
    attrs: Mapping[str, Any] = {}

    def attrs_for(self, job: str | None) -> dict[str, Any]:
        """A job that the user names may span many of the scheduler's, so it does not take their numbers."""
        numbers = () if job in (None, self.job) else ("job_number", "task_number")
        return {name: value for name, value in self.attrs.items() if name not in numbers}


def find_allocation(environment: Mapping[str, str]) -> Allocation:
    variables = {name: as_text(value) for name, value in environment.items() if value}
    if "SLURM_JOB_ID" in variables:
        return _slurm(variables, environment)
    # Many programs set a JOB_ID.
    if "JOB_ID" in variables and any(name.startswith("SGE_") or name == "NSLOTS" for name in variables):
        return _grid_engine(variables)
    return Allocation()


def _slurm(variables: Mapping[str, str], environment: Mapping[str, str]) -> Allocation:
    def number(name: str) -> int | None:
        return _number(variables.get("SLURM_" + name))

    job = variables.get("SLURM_ARRAY_JOB_ID", variables["SLURM_JOB_ID"])
    index, step = number("ARRAY_TASK_ID"), number("STEP_ID")
    # A job that was submitted from an array's element, or from a step, has that one's variables.
    if job != variables["SLURM_JOB_ID"] and (told := ask_controller(environment)) and told.element is None:
        job, index = variables["SLURM_JOB_ID"], None
    if step is not None and is_batch_script(variables):
        step = None
    attrs = _present(
        job_number=job,
        task_number=index,
        name=variables.get("SLURM_JOB_NAME"),
        owner=variables.get("SLURM_JOB_USER"),
        queue=variables.get("SLURM_JOB_PARTITION"),
        partition=variables.get("SLURM_JOB_PARTITION"),
        account=variables.get("SLURM_JOB_ACCOUNT"),
    )
    if step is not None and step < _FIRST_SPECIAL_STEP:
        # srun starts one copy for each of the step's tasks, and each holds only its own cores.
        task = f"step{step}" if index is None else f"{index}.step{step}"
        return Allocation(job, task, number("PROCID") or 0, number("CPUS_PER_TASK") or 1, attrs)
    # As in "72(x2),36".
    per_node = re.findall(r"(\d{1,6})(?:\(x(\d{1,6})\))?", variables.get("SLURM_JOB_CPUS_PER_NODE", ""))
    cores = sum(int(cpus) * int(nodes or 1) for cpus, nodes in per_node) or number("CPUS_ON_NODE")
    return Allocation(
        job,
        "0",
        (number("PROCID") or 0) if index is None else index,
        cores or (number("NTASKS") or 1) * (number("CPUS_PER_TASK") or 1),
        attrs,
    )


def _grid_engine(variables: Mapping[str, str]) -> Allocation:
    # Outside an array job, SGE_TASK_ID is "undefined".
    index, slots = _number(variables.get("SGE_TASK_ID")), _number(variables.get("NSLOTS"))
    attrs = _present(
        job_number=variables["JOB_ID"],
        task_number=index,
        name=variables.get("JOB_NAME"),
        queue=variables.get("QUEUE"),
        account=variables.get("SGE_ACCOUNT"),
        granted_pe=variables.get("PE"),
    )
    return Allocation(variables["JOB_ID"], "0", index or 0, slots or 1, attrs)


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


def _present(**attrs: object) -> dict[str, Any]:
    return {name: value for name, value in attrs.items() if value is not None}
