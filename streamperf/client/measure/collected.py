"""Where a command's measurements go inside a job that a collector books."""

import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

from streamperf.client.measure.attempt import user_attrs
from streamperf.client.measure.slurm_job import SlurmJob, ask_controller
from streamperf.formats.sge.identity import own_job
from streamperf.formats.slurm.runs import DEFAULT_SOURCE, job_id_of

log = logging.getLogger(__name__)


class CollectedWork(NamedTuple):
    job: str
    task: str
    rank: int


def collected_work(environment: Mapping[str, str], source: str) -> CollectedWork | None:
    """The workunit under its collector's id, or None if that cannot be told."""
    if environment.get("SLURM_JOB_ID"):
        job = ask_controller(environment) or _guess(environment)
        source = source or environment.get("SLURM_CLUSTER_NAME") or DEFAULT_SOURCE
        return CollectedWork(
            job_id_of(source, job.number, job.owner, job.submit), str(job.component), job.element or 0
        )
    if (name := own_job(environment, source or None)) is None:
        log.warning("streamperf: this command is not measured: the job's spool folder cannot be read")
        return None
    return CollectedWork(name, "0", _number(environment.get("SGE_TASK_ID")) or 0)


def _guess(environment: Mapping[str, str]) -> SlurmJob:
    """Right unless the job was submitted in an earlier period, or from within an array."""
    log.warning("streamperf: squeue does not answer, so the measurements may miss their job")
    return SlurmJob(
        number=environment.get("SLURM_ARRAY_JOB_ID") or environment["SLURM_JOB_ID"],
        element=_number(environment.get("SLURM_ARRAY_TASK_ID")),
        component=0,
        owner=environment.get("SLURM_JOB_USER") or user_attrs()["owner"],
        submit=int(time.time()),
    )


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None
