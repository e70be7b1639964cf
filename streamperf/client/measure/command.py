"""Running a command as a workunit."""

import os
import signal
import socket
import time
from collections.abc import Sequence
from typing import Any

from streamperf.client.measure.attempt import as_text, file_sizes, next_attempt, user_attrs
from streamperf.client.measure.process import Command
from streamperf.client.measure.tree import TreeMeter
from streamperf.client.publish.publisher import Publisher
from streamperf.model.events import WorkCheckout, WorkMeasure
from streamperf.model.intake import check_event
from streamperf.settings import Settings

# How long a silent broker may hold up the command's caller.
PATIENCE_SECONDS = 1.25

_CANCELING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def describe(
    argv: Sequence[str], job: str, client_id: str | None, attrs: dict[str, Any], **fields: Any
) -> WorkCheckout:
    """The checkout for running `argv` here and now. Raises InvalidEvent before anything has run."""
    executable = as_text(argv[0])
    defaults = {"name": os.path.basename(executable), "executable": executable, **user_attrs()}
    checkout = WorkCheckout(
        time=time.time(),
        job=job,
        attempt=next_attempt(),
        client_id=client_id or socket.gethostname(),
        attrs=defaults | attrs,
        **fields,
    )
    check_event(checkout, checkout.time)
    return checkout


def run(
    argv: Sequence[str],
    checkout: WorkCheckout,
    settings: Settings,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    only_measure: bool = False,
) -> int:
    """Run the command, report it, and return its wait status.

    With `only_measure`, someone else reports the workunit's attempt, and the command is one step of it.
    """
    publisher = Publisher(settings=settings, timeout=PATIENCE_SECONDS)
    key = (checkout.job, checkout.task, checkout.rank, checkout.attempt)
    heartbeat = checkout.heartbeat if checkout.heartbeat and not only_measure else float("inf")
    size_infile = file_sizes(inputs)
    meter = TreeMeter()
    checkout.time, started = time.time(), time.monotonic()
    command = Command(argv)
    if not only_measure:
        publisher.publish(checkout)
    next_beat = started + heartbeat
    while (wait_status := meter.reap(command.pid)) is None:
        if time.monotonic() >= meter.next_sample:
            meter.sample(leave_out=command.probe.pid)
        if time.monotonic() >= next_beat:
            next_beat = time.monotonic() + heartbeat
            publisher.work_alive(*key)
        command.relay_signal(min(next_beat, meter.next_sample) - time.monotonic())
    ended, wallclock = time.time(), time.monotonic() - started
    command.probe.close()
    usage, peak = meter.stop()
    measured: dict[str, Any] = {
        "time": ended,
        "runtime": wallclock,
        "usage": usage,
        "max_mem_usage": peak,
        "size_infile": size_infile,
        "size_outfile": file_sizes(outputs),
    }
    job, task, rank, attempt = key
    if only_measure:
        step = f"{checkout.client_id[:200]}:{command.pid}"
        publisher.publish(WorkMeasure(job=job, task=task, rank=rank, step=step, **measured))
    else:
        publisher.work_deliver(
            job, task, rank, attempt, wallclock=wallclock, **measured, **_outcome(wait_status)
        )
    publisher.close()
    return wait_status


def _outcome(wait_status: int) -> dict[str, Any]:
    code = os.waitstatus_to_exitcode(wait_status)
    if code >= 0:
        return {"exit_status": code}
    return {
        "exit_status": 128 - code,
        "status": "canceled" if -code in _CANCELING else "failed",
        "reason": f"signal {-code} ({signal.strsignal(-code)})",
    }
