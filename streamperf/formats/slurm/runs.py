"""One run of a Slurm job, and the events that it stands for."""

from itertools import chain
from typing import Any

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from streamperf.formats.slurm.fields import JobId
from streamperf.formats.versions import earliest, latest, versioned
from streamperf.model.attrs import Usage
from streamperf.model.events import (
    Event,
    JobEnd,
    JobSubmit,
    Status,
    WorkCheckout,
    WorkDeliver,
    WorkDone,
    WorkQueued,
    WorkRequeue,
)

# Slurm resets a job's submit time when it requeues it, and reuses job numbers. So a job is told by its
# cluster, its number, its owner and the period, not the moment, in which it was submitted.
PERIOD = 28 * 86400
DEFAULT_SOURCE = "slurm"

WAITING = frozenset({"PENDING", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"})
RUNNING = frozenset(
    {"RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "SIGNALING", "STAGE_OUT", "STOPPED"}
)
# How a run ends in each state.
OUTCOMES: dict[str, Status] = {
    "COMPLETED": "finished",
    "RESIZING": "finished",
    "CANCELLED": "canceled",
    "REVOKED": "canceled",
    **dict.fromkeys(
        ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "LAUNCH_FAILED"), "failed"
    ),
    **dict.fromkeys(("NODE_FAIL", "PREEMPTED", "REQUEUED"), "failed"),
}
_RUNS_AGAIN = frozenset({"REQUEUED", "RESIZING"})
_MAY_RUN_AGAIN = _RUNS_AGAIN | {"NODE_FAIL", "PREEMPTED", "BOOT_FAIL"}
_SELF_EXPLAINING = frozenset({"COMPLETED", "FAILED"})
# Elements of an array and runs of a job may differ in these.
_OF_THE_RUN = ("queue", "partition", "priority", "req_cores", "req_time", "req_memory")


class Run(Struct, kw_only=True, gc=False):
    """`start` is None if it never started, and `end` if it has not ended."""

    source: str
    id: JobId
    state: str
    submit: float | None
    start: float | None
    end: float | None
    elapsed: float | None
    exit_status: int | None
    cores: int | None
    nodes: tuple[str, ...]
    allocated: dict[str, float]
    attrs: dict[str, Any]
    usage: Usage | None = None
    max_rss: int | None = None
    # How many steps the usage is from, and whether more may follow.
    steps: int = 0
    more_steps: bool = False
    # Whether the accounting database says so. It knows of suspensions and usage, and the plugin does not.
    accounted: bool = True

    @property
    def first_seen(self) -> float:
        return self.submit or self.start or self.end or 0

    @property
    def is_last(self) -> bool:
        """Whether it has ended, and Slurm will not run it again."""
        return self.end is not None and self.state in OUTCOMES and self.state not in _MAY_RUN_AGAIN


def job_name(run: Run, *, exact: bool = False) -> str:
    """The job's id. `exact` sets it apart from another that had its number within one period."""
    when = run.first_seen if exact else int(run.first_seen // PERIOD)
    digest = xxh3_64_hexdigest(f"{when} {run.attrs.get('owner', '')}".encode())
    return f"{run.source}:{run.id.number}:{digest[:8]}"


def run_events(run: Run, job: str) -> list[Event]:
    """Whatever order tellings of one job arrive in, their versions let the same ones stand."""
    trust = 0 if run.end is None else 1 if run.state not in OUTCOMES else 3 if run.accounted else 2
    status = OUTCOMES.get(run.state, "failed")
    task = str(run.id.component or 0)
    events: list[Event] = []
    attrs = {"job_number": run.id.number, **run.attrs}
    if run.submit is not None:
        events.append(
            versioned(JobSubmit(time=run.submit, job=job, attrs=attrs), earliest(run.submit, trust))
        )
        attrs = {key: attrs[key] for key in _OF_THE_RUN if key in attrs}
    plain = not run.id.elements and run.id.component is None
    for rank in dict.fromkeys(chain(*run.id.elements)) or (0,):
        if run.submit is not None:
            events.append(
                WorkQueued(time=run.submit, job=job, task=task, rank=rank, version=earliest(run.submit))
            )
        if run.start is not None:
            events += _attempt(
                run, job, task, rank, trust, attrs | {"task_number": rank} if run.id.elements else attrs
            )
        # The plugin tells of an array that is canceled while pending as of a plain job, so rank 0 is left to
        # the job's end, which cancels it only if it never ran.
        elif run.end is not None and not (plain and status == "canceled" and run.submit):
            done = WorkDone(time=run.end, job=job, task=task, rank=rank, status=status)
            events.append(versioned(done, latest(run.end, trust)))
    if plain and run.end is not None and run.is_last:
        end = JobEnd(time=run.end, job=job, status=status, events=None if run.more_steps else len(events) + 1)
        events.append(versioned(end, latest(run.end, trust)))
    return events


def _attempt(run: Run, job: str, task: str, rank: int, trust: int, attrs: dict[str, Any]) -> list[Event]:
    assert run.start is not None
    attempt = int(run.start)
    checkout = WorkCheckout(
        time=run.start,
        job=job,
        task=task,
        rank=rank,
        attempt=attempt,
        client_id=run.nodes[0] if run.nodes else run.source,
        cores=run.cores,
        nodes=run.nodes if len(run.nodes) > 1 else (),
        resources=_generic_resources(run.allocated),
        attrs=attrs or None,
    )
    if run.end is None:
        return [versioned(checkout, trust)]
    deliver = WorkDeliver(
        time=run.end,
        job=job,
        task=task,
        rank=rank,
        attempt=attempt,
        exit_status=run.exit_status,
        status=OUTCOMES.get(run.state, "failed"),
        reason="" if run.state in _SELF_EXPLAINING else run.state.lower().replace("_", " "),
        wallclock=run.elapsed,
        runtime=run.elapsed,
        max_mem_usage=run.max_rss,
        usage=run.usage,
    )
    events: list[Event] = [versioned(checkout, trust), versioned(deliver, trust << 32 | run.steps)]
    # A run that is requeued in the next period goes on under another id, so this one must not wait for it.
    if run.state in _RUNS_AGAIN and run.end // PERIOD == run.first_seen // PERIOD:
        requeue = WorkRequeue(time=run.end, job=job, task=task, rank=rank, attempt=attempt)
        events.append(versioned(requeue, trust))
    return events


def _generic_resources(allocated: dict[str, float]) -> dict[str, float] | None:
    """`gres/gpu:a100=1` counts the same device as `gres/gpu=1`, and is used only where that is absent."""
    resources: dict[str, float] = {}
    for name, amount in allocated.items():
        if not (amount and name.startswith("gres/")):
            continue
        kind, _, model = name.partition(":")
        if not (model and kind in allocated):
            key = kind.removeprefix("gres/") or kind
            resources[key] = resources.get(key, 0.0) + amount
    return resources or None
