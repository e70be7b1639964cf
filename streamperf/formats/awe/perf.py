"""The events from which the join builds a given JobPerf again."""

from collections import defaultdict
from typing import Any

from streamperf.formats.awe.dialect import SERVER_ONLY, STATED, Fields
from streamperf.formats.awe.ids import DEFAULT_SOURCE, LATEST_ATTEMPT, Authority, job_name, split_rank
from streamperf.formats.awe.spellings import Job, Task, Work
from streamperf.formats.versions import ranked, versioned
from streamperf.model.events import (
    Event,
    JobEnd,
    JobSubmit,
    TaskEnd,
    TaskReady,
    WorkCheckout,
    WorkDeliver,
    WorkDone,
    WorkQueued,
)

UNKNOWN_CLIENT = "unknown"


def perf_events(perf: Job, source: str | None) -> list[Event]:
    """Of several records of one job, as suspending and resuming it leaves, the latest stands."""
    job, prefix = job_name(str(perf.id), source), f"{perf.id}_"
    tasks = {key.removeprefix(prefix): task for key, task in perf.task_stats.items()}
    works: defaultdict[str, dict[int, Work]] = defaultdict(dict)
    for key, work in perf.work_stats.items():
        task_id, rank = split_rank(key)
        works[task_id.removeprefix(prefix)][rank] = work
    last = perf.end or _last_time(perf)
    if last <= 0:
        raise ValueError("the JobPerf has no time")

    events: list[Event] = []
    stated_works = {}
    for name, ranks in works.items():
        for rank, work in ranks.items():
            events += _work_events(work, {"job": job, "task": name, "rank": rank}, last)
            if not work.deliver and (stated := _stated_work(work)):
                stated_works[f"{name}_{rank}"] = stated
    stated_tasks = {}
    for name, task in tasks.items():
        events += _task_events(task, job, name, len(works[name]))
        if stated := _stated_task(task, list(works[name].values())):
            stated_tasks[name] = stated

    stated = _stated_times(perf, list(perf.work_stats.values()))
    stated |= {
        key: parts for key, parts in (("task_stats", stated_tasks), ("work_stats", stated_works)) if parts
    }
    attrs = {"job_number": perf.id} | perf.attrs | {"source": source or DEFAULT_SOURCE} | {STATED: stated}
    submit = JobSubmit(time=perf.queued or perf.start or last, job=job, tasks=tuple(tasks), attrs=attrs)
    events = [versioned(event, ranked(Authority.PERF_RECORD, last)) for event in (submit, *events)]
    if perf.end:
        end = JobEnd(time=last, job=job, status=perf.status or "finished", events=len(events) + 1)
        return [*events, versioned(end, ranked(Authority.PERF_RECORD, last))]
    # The server writes a record without an end when it suspends a job or gives it up.
    return [*events, versioned(JobEnd(time=last, job=job, status="failed"), ranked(Authority.HEARSAY, last))]


def _last_time(perf: Job) -> float:
    times = [perf.queued, perf.start]
    times += [time for task in perf.task_stats.values() for time in (task.queued, task.start, task.end)]
    return max(times + [time for work in perf.work_stats.values() for time in (work.queued, work.done)])


def _task_events(task: Task, job: str, name: str, works: int) -> list[Event]:
    events: list[Event] = []
    if task.queued:
        sizes = _sizes(task.size_infile)
        events.append(
            TaskReady(time=task.queued, job=job, task=name, totalwork=works or 1, size_infile=sizes)
        )
    if task.end:
        status, sizes = task.status or "finished", _sizes(task.size_outfile)
        events.append(TaskEnd(time=task.end, job=job, task=name, status=status, size_outfile=sizes))
    return events


def _work_events(work: Work, where: dict[str, Any], last: float) -> list[Event]:
    events: list[Event] = []
    if work.queued or not (work.checkout or work.deliver or work.done):
        events.append(WorkQueued(time=work.queued or last, **where))
    if work.checkout:
        client = str(work.client_id) or UNKNOWN_CLIENT
        events.append(WorkCheckout(time=work.checkout, attempt=LATEST_ATTEMPT, client_id=client, **where))
    if work.deliver:
        stated = _stated_work(work)
        events.append(
            WorkDeliver(
                time=work.deliver,
                attempt=LATEST_ATTEMPT,
                status=work.status,
                exit_status=0 if work.status in (None, "finished") else None,
                runtime=None if work.runtime is None else max(0, work.runtime),
                time_data_in=max(0, work.time_data_in),
                time_data_out=max(0, work.time_data_out),
                max_mem_usage=work.max_mem_usage if 0 < work.max_mem_usage < 2**63 else None,
                size_predata=_sizes(work.size_predata),
                size_infile=_sizes(work.size_infile),
                size_outfile=_sizes(work.size_outfile),
                attrs={STATED: stated} if stated else None,
                **where,
            )
        )
    if work.done:
        events.append(WorkDone(time=work.done, status=work.status or "finished", **where))
    return events


def _sizes(sizes: int | list[int]) -> tuple[int, ...]:
    if isinstance(sizes, list):
        return tuple(max(0, size) for size in sizes)
    return (sizes,) if sizes > 0 else ()


def _stated_work(work: Work) -> Fields:
    """What the record says, wherever the join would work out something else."""
    stated = {key: value for key, default in SERVER_ONLY.items() if (value := getattr(work, key)) != default}
    stated |= _stated_span("resp", work.resp, work.queued, work.done)
    stated |= _stated_span("clientresp", work.clientresp, work.checkout, work.deliver)
    stated |= {key: 0 for key in ("queued", "done", "max_mem_usage") if not getattr(work, key)}
    if not work.done:
        stated["resp"] = work.resp or 0
    if bool(work.client_id) != bool(work.checkout):
        stated["client_id"] = work.client_id
    return stated


def _stated_task(task: Task, works: list[Work]) -> Fields:
    stated = _stated_times(task, works)
    for key in ("size_infile", "size_outfile"):
        given, sizes = getattr(task, key), _sizes(getattr(task, key))
        # The join fills an empty list from the workunits.
        if (given and given != list(sizes)) or (not sizes and any(getattr(work, key) for work in works)):
            stated[key] = given or []
    return stated


def _stated_times(record: Job | Task, works: list[Work]) -> Fields:
    stated = _stated_span("resp", record.resp, record.queued, record.end)
    # The server's clock gives the start, and a client's the checkout.
    if record.start != min((work.checkout for work in works if work.checkout), default=0):
        stated["start"] = int(record.start)
    for key in ("queued", "end"):
        if not getattr(record, key):
            stated |= {key: 0, "resp": record.resp or 0}
    return stated


def _stated_span(key: str, given: float | None, start: float, end: float) -> Fields:
    derived = max(0, int(end) - int(start)) if start and end else 0
    return {} if given in (None, derived) else {key: int(given or 0)}
