"""One run of a Slurm job, and the events that it stands for."""

from functools import lru_cache
from itertools import chain
from math import log2
from typing import Any, Literal

from msgspec import Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from streamperf.formats.slurm.fields import JobId
from streamperf.formats.versions import earliest, latest, versioned
from streamperf.model.attrs import Usage
from streamperf.model.codec import encode_msgpack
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
MAY_RUN_AGAIN = _RUNS_AGAIN | {"NODE_FAIL", "PREEMPTED", "BOOT_FAIL"}
_SELF_EXPLAINING = frozenset({"COMPLETED", "FAILED"})
# Elements of an array and runs of a job may differ in all other attrs, so each checkout has those.
_OF_THE_JOB = ("owner", "group", "site", "x_qos")
# Ids that are stored were made with these names read as no name.
_NAMELESS = frozenset({"Unknown", "None", "UNKNOWN", "NONE", "N/A", "16?", "nan"})

# Whose word on a run wins. The part before a resize has the last word on its start, which the next part shares.
_OPEN, _UNKNOWN_END, _CONTROLLER, _DATABASE, _BEFORE_RESIZE = range(5)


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
    eligible: float | None = None
    raw_id: int | None = None
    usage: Usage | None = None
    max_rss: int | None = None
    # How many steps the usage is from, and whether more may follow.
    steps: int = 0
    more_steps: bool = False
    # The accounting database knows of suspensions and usage. The controller's queue and plugin do not.
    told_by: Literal["database", "plugin", "queue"] = "database"

    @property
    def first_seen(self) -> float:
        return self.submit or self.start or self.end or 0

    @property
    def is_last(self) -> bool:
        """Whether it has ended, and Slurm will not run it again."""
        return self.end is not None and self.state in OUTCOMES and self.state not in MAY_RUN_AGAIN

    @property
    def is_plain(self) -> bool:
        return not self.id.elements and self.id.component is None

    @property
    def task(self) -> str:
        return str(self.id.component or 0)


def job_id_of(source: str, number: int | str, owner: object, submit: float) -> str:
    return f"{source}:{number}:{_digest(int(submit // PERIOD), owner)}"


@lru_cache(2**14)
def _digest(period: int, owner: object) -> str:
    return xxh3_64_hexdigest(f"{period} {'' if owner in _NAMELESS else owner}".encode())[:8]


def job_name(run: Run) -> str:
    return job_id_of(run.source, run.id.number, run.attrs.get("owner", ""), run.first_seen)


def describing(attrs: dict[str, Any]) -> dict[str, Any]:
    """A job's attrs, from those that Slurm has a field for. Each account is a pool."""
    known = {key: value for key, value in attrs.items() if value is not None and value != ""}
    if "account" in known:
        known["pool"] = known["account"]
    if "partition" in known:
        known["queue"] = known["partition"]
    if "qos" in known:
        known["x_qos"] = known["qos"]
    return known


def run_events(run: Run, job: str) -> list[Event]:
    """Whatever order tellings of one job arrive in, their versions let the same ones stand."""
    trust = _trust(run)
    status = OUTCOMES.get(run.state, "failed")
    task, plain, submit = run.task, run.is_plain, run.submit
    events: list[Event] = [] if submit is None else [submit_event(run, job)]
    for rank in dict.fromkeys(chain(*run.id.elements)) if run.id.elements else (0,):
        if submit is not None:
            events.append(WorkQueued(time=submit, job=job, task=task, rank=rank, version=earliest(submit)))
        if run.start is not None:
            events.append(checkout_event(run, job, rank))
            if run.end is not None:
                events += _ending(run, job, rank, trust)
        # The plugin tells of an array that is canceled while pending as of a plain job, so rank 0 is left to
        # the job's end, which cancels it only if it never ran.
        elif run.end is not None and not (plain and status == "canceled" and submit):
            done = WorkDone(time=run.end, job=job, task=task, rank=rank, status=status)
            events.append(versioned(done, latest(run.end, min(trust, _DATABASE))))
    if plain and run.end is not None and run.is_last:
        end = JobEnd(time=run.end, job=job, status=status, events=None if run.more_steps else len(events) + 1)
        events.append(versioned(end, latest(run.end, trust)))
    return events


def submit_event(run: Run, job: str) -> JobSubmit:
    """While more of the job may be pending, the queue's word stands, since it says why."""
    assert run.submit is not None
    attrs = {"job_number": run.id.number, "source": run.source, **run.attrs}
    if run.is_plain and run.is_last:
        trust = _trust(run)
    else:
        trust = int(run.told_by == "queue" or _trust(run) >= _DATABASE)
        # An array would otherwise have as many different submits as elements.
        attrs.pop("priority", None)
    return versioned(JobSubmit(time=run.submit, job=job, attrs=attrs), earliest(run.submit, trust))


def checkout_event(run: Run, job: str, rank: int) -> WorkCheckout:
    assert run.start is not None
    attrs = run.attrs | {"source": run.source}
    if run.submit is None:
        attrs["job_number"] = run.id.number
    else:
        for key in _OF_THE_JOB:
            attrs.pop(key, None)
    if run.eligible:
        attrs["eligible"] = int(run.eligible)
    if "billing" in run.allocated:
        attrs["billing"] = run.allocated["billing"]
    if run.id.elements:
        attrs["task_number"] = rank
    if run.raw_id is not None and not run.is_plain:
        attrs["raw_id"] = run.raw_id
    checkout = WorkCheckout(
        time=run.start,
        job=job,
        task=run.task,
        rank=rank,
        attempt=int(run.start),
        client_id=run.nodes[0] if run.nodes else run.source,
        cores=run.cores,
        nodes=run.nodes if len(run.nodes) > 1 else (),
        resources=_generic_resources(run.allocated, attrs),
        attrs=attrs or None,
        # Slurm moves the start of a job that has to wait for its nodes to boot.
        provisional=run.end is None,
    )
    return versioned(checkout, _trust(run))


def requeue_event(run: Run, job: str) -> WorkRequeue:
    assert run.start is not None
    assert run.end is not None
    rank = run.id.elements[0][0] if run.id.elements else 0
    requeue = WorkRequeue(time=run.end, job=job, task=run.task, rank=rank, attempt=int(run.start))
    return versioned(requeue, 16 + _trust(run))


def _trust(run: Run) -> int:
    if run.end is None:
        return _OPEN
    if run.state not in OUTCOMES:
        return _UNKNOWN_END
    if run.told_by != "database":
        return _CONTROLLER
    return _BEFORE_RESIZE if run.state == "RESIZING" else _DATABASE


def _ending(run: Run, job: str, rank: int, trust: int) -> list[Event]:
    assert run.start is not None
    assert run.end is not None
    task, attempt = run.task, int(run.start)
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
        suspended=_suspended(run),
        max_mem_usage=run.max_rss,
        usage=run.usage,
    )
    _let_the_fuller_win(deliver, trust << 32 | run.steps)
    events: list[Event] = [deliver]
    # A run that is requeued in the next period goes on under another id, so this one must not wait for it.
    if run.state in _RUNS_AGAIN and run.end // PERIOD == run.first_seen // PERIOD:
        events.append(requeue_event(run, job))
    return events


def _suspended(run: Run) -> float:
    """A second may be lost to rounding."""
    if run.start is None or run.end is None or run.elapsed is None:
        return 0.0
    return missing if (missing := float(run.end - run.start - run.elapsed)) > 1 else 0.0


def _let_the_fuller_win(deliver: WorkDeliver, precedence: int) -> None:
    """As `versioned`, but that of two windows with equally many steps the one with more CPU time wins.

    The lowest 28 bits are a 1, 10 bits of CPU time, one for a known exit status, 6 of length and 10 of digest.
    """
    try:
        content = encode_msgpack(deliver)
    except OverflowError:
        return  # the check that every imported event meets refuses it
    cpu = min(int(25 * log2(1 + 1000 * deliver.usage.get("cpu", 0))), 1023) if deliver.usage else 0
    fullness = (1 << 10 | cpu) << 7 | (deliver.exit_status is not None) << 6 | min(len(content) // 8, 63)
    deliver.version = precedence << 28 | fullness << 10 | xxh3_64_intdigest(content) >> 54


def _generic_resources(allocated: dict[str, float], attrs: dict[str, Any]) -> dict[str, float] | None:
    """`gres/gpu:a100=1` counts the same device as `gres/gpu=1`, and is used only where that is absent.

    The GPUs' models go into `attrs`.
    """
    resources: dict[str, float] = {}
    models = []
    for name, amount in allocated.items():
        if not (amount and name.startswith("gres/")):
            continue
        kind, _, model = name.partition(":")
        if model and kind == "gres/gpu":
            models.append(model)
        if not (model and kind in allocated):
            key = kind.removeprefix("gres/") or kind
            resources[key] = resources.get(key, 0.0) + amount
    if models:
        attrs["gpu_type"] = ",".join(sorted(models))
    return dict(sorted(resources.items())) if resources else None
