"""What `qstat -xml` prints: the list of jobs, and with `-j` their details."""

import re
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from streamperf.formats.ranges import TooManyIndices, indices
from streamperf.formats.sge.record import whole_seconds
from streamperf.formats.sge.requests import Requests, from_resources
from streamperf.importing.collect.gridengine.xml import element, pieces, text, whole
from streamperf.importing.collect.scheduler import SchedulerError

_NUMBER = "<JB_job_number>"
_HARD_REQUESTS = re.compile(
    r"<(?:JB|JRS)_hard_resource_list>(.*?)</(?:JB|JRS)_hard_resource_list>", re.DOTALL
)
_SUSPENDED = frozenset("sSTPN")


class Row(NamedTuple):
    """A job, or those tasks of an array that are in one state."""

    name: str
    owner: str
    state: str
    # When it started if it runs, else when it was submitted.
    time: int
    is_running: bool
    queue: str
    host: str
    slots: int
    tasks: str

    @property
    def ranks(self) -> Sequence[int]:
        """Of an array that is larger than a job may be, only the tasks that run are shown."""
        try:
            return indices(self.tasks) if self.tasks else (0,)
        except TooManyIndices:
            return ()
        except ValueError as error:
            raise SchedulerError(f"`qstat` printed tasks that cannot be read: {error}") from None

    @property
    def is_suspended(self) -> bool:
        return not _SUSPENDED.isdisjoint(self.state)


class Details(NamedTuple):
    """What only `qstat -j` tells, but for the submission time. Many jobs share one of these."""

    group: str = ""
    account: str = ""
    project: str = ""
    department: str = ""
    # The queue that it asks for, if it names just one.
    queue: str = ""
    requests: Requests = Requests()
    awaits_jobs: bool = False


def listed_rows(output: str) -> Iterator[tuple[str, int]]:
    """Each row's job number, and where its text starts: after the priority, which changes all the time."""
    whole(output, "qstat", "job_info")
    if output.count("<job_info") - output.count("<job_info/>") != output.count("</job_info>"):
        raise SchedulerError("the output of `qstat` is cut short")
    find, end = output.find, 0
    while (start := find(_NUMBER, end)) >= 0:
        start += len(_NUMBER)
        name = find("<JB_name>", start)
        end = find("</job_list>", start)
        if not start < name < end:
            raise SchedulerError("`qstat` printed a job with no name")
        yield output[start : find("<", start)], name


def row_text(output: str, start: int) -> str:
    return output[start : output.find("</job_list>", start)]


def parse_row(row: str) -> Row:
    """Times must have been printed in UTC."""
    started = element(row, "JAT_start_time")
    queue, _, host = text(row, "queue_name").partition("@")
    try:
        written = datetime.fromisoformat(started or element(row, "JB_submission_time"))
        parsed = Row(
            text(row, "JB_name"),
            sys.intern(text(row, "JB_owner")),
            element(row, "state"),
            int(written.replace(tzinfo=written.tzinfo or UTC).timestamp()),
            bool(started and queue),
            sys.intern(queue),
            sys.intern(host),
            int(element(row, "slots")),
            element(row, "tasks"),
        )
    except ValueError as error:
        raise SchedulerError(
            f"`qstat` printed a job that cannot be read ({error}): {' '.join(row.split())[:300]}"
        ) from None
    return parsed


def parse_details(output: str) -> Iterator[tuple[str, tuple[int, Details]]]:
    """The number, submission time and details of each job that is still there."""
    for job in pieces(whole(output, "qstat -j", "detailed_job_info", "unknown_jobs"), _NUMBER):
        # A job that waits for others names them with tags of their own.
        if not (submitted := element(job, "JB_submission_time")).isdecimal():
            continue
        resources: dict[str, str] = {}
        for scope in _HARD_REQUESTS.findall(job):
            for request in pieces(scope, "<CE_name>"):
                resources.setdefault(request.partition("<")[0].lower(), text(request, "CE_stringval"))
        asked = element(job, "JB_hard_queue_list") or element(job, "JRS_hard_queue_list")
        queue, *others = {
            name.partition("<")[0].partition("@")[0] for name in pieces(asked, "<QR_name>")
        } or {""}
        details = Details(
            group=text(job, "JB_group"),
            account=text(job, "JB_account"),
            project=text(job, "JB_project"),
            department=text(job, "JB_department"),
            queue="" if others or not re.fullmatch(r"[\w.+-]+", queue) else queue,
            requests=from_resources(resources),
            awaits_jobs="<JB_jid_predecessor_list>" in job or "<JB_ja_ad_predecessor_list>" in job,
        )
        yield job.partition("<")[0], (whole_seconds(int(submitted)), details)
