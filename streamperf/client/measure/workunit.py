"""One attempt at a workunit, reported and measured by a `with` block."""

import asyncio
import logging
import os
import socket
import subprocess
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

from streamperf.client.measure.attempt import File, as_text, file_sizes, next_attempt
from streamperf.client.measure.meter import Meter
from streamperf.client.publish.calls import Attrs, EventCalls, Name
from streamperf.client.publish.sender import Sender, may_end_abruptly
from streamperf.errors import InvalidEvent

log = logging.getLogger(__name__)


class Workunit:
    """Entering sends the checkout, heartbeats follow, and leaving sends the deliver.

    An exception makes the attempt fail, and is raised again. Each entry is a new attempt.
    """

    def __init__(
        self,
        calls: EventCalls,
        sender: Sender,
        identity: tuple[Name, Name, int],
        attempt: int | None,
        heartbeat: float | None,
        checkout: dict[str, Any],
    ) -> None:
        self._calls, self._sender = calls, sender
        self._identity, self._given_attempt, self._heartbeat = identity, attempt, heartbeat
        self._checkout = checkout
        if checkout["client_id"] is None:
            checkout["client_id"] = socket.gethostname()
        self._attempt = 0
        self._attrs: Attrs = {}
        self._results: dict[str, Any] = {}

    @property
    def attempt(self) -> int:
        """This attempt's number, once it is entered."""
        return self._attempt

    def stage_in(self, *files: File, predata: Sequence[File] = ()) -> AbstractContextManager[None]:
        """Time a block that fetches input. `files` and `predata`, the reference data, are sized at its end."""
        return self._phase("time_data_in", size_infile=files, size_predata=predata)

    def compute(self) -> AbstractContextManager[None]:
        """Time a block as the runtime. Without one, all that is not staging counts."""
        return self._phase("runtime")

    def stage_out(self, *files: File) -> AbstractContextManager[None]:
        """Time a block that stores output. `files` are sized at its start if they all exist, else at its end."""
        # The block may well move them away.
        present = all(isinstance(file, int) or os.path.exists(file) for file in files)
        return self._phase("time_data_out", size_outfile=file_sizes(files) if present else files)

    def add_input(self, *files: File) -> None:
        """Record input files, as paths or as sizes in bytes."""
        self._results.setdefault("size_infile", []).extend(file_sizes(files))

    def add_output(self, *files: File) -> None:
        """Record output files, as paths or as sizes in bytes."""
        self._results.setdefault("size_outfile", []).extend(file_sizes(files))

    def annotate(self, **attrs: Any) -> None:
        """Add attrs to the deliver."""
        self._attrs |= attrs

    def fail(self, reason: str = "", exit_status: int = 1) -> None:
        """Make the attempt fail without an exception."""
        self._results |= {"status": "failed", "reason": as_text(reason), "exit_status": exit_status}

    def __enter__(self) -> Self:
        self._attempt = next_attempt() if self._given_attempt is None else self._given_attempt
        self._attrs, self._results = {}, {}
        key = (*self._identity, self._attempt)
        self._calls.work_checkout(*key, heartbeat=self._heartbeat, **self._checkout)
        self._pid, self._started = os.getpid(), time.monotonic()
        self._meter = Meter(self._heartbeat, lambda: self._calls.work_alive(*key))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._deliver(error) and may_end_abruptly():
            self._sender.flush()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._deliver(error) and may_end_abruptly():
            await asyncio.to_thread(self._sender.flush)

    @contextmanager
    def _phase(self, duration: str, **files: Sequence[File]) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._results[duration] = self._results.get(duration, 0.0) + time.monotonic() - started
            self._meter.sample()
        for field, named in files.items():
            self._results.setdefault(field, []).extend(file_sizes(named))

    def _deliver(self, error: BaseException | None) -> bool:
        if os.getpid() != self._pid:
            return False  # A forked child is leaving its parent's block.
        usage, peak = self._meter.stop()
        key = (*self._identity, self._attempt)
        measured: dict[str, Any] = {
            "wallclock": time.monotonic() - self._started,
            "usage": usage,
            "max_mem_usage": peak,
        }
        try:
            self._calls.work_deliver(*key, attrs=self._attrs, **measured | self._results | _outcome(error))
        except InvalidEvent as invalid:
            # The work is done by now: a bad annotation must cost neither the job nor its accounting.
            log.warning("streamperf: delivering without attrs and sizes: %s", invalid)
            kept: dict[str, Any] = {
                name: self._results[name] for name in ("status", "reason") if name in self._results
            }
            self._calls.work_deliver(*key, **measured | kept | _outcome(error))
        return True


def _outcome(error: BaseException | None) -> dict[str, Any]:
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return {}
    reason = as_text("".join(traceback.format_exception_only(error)).strip())
    if isinstance(error, KeyboardInterrupt | asyncio.CancelledError | GeneratorExit):
        return {"status": "canceled", "reason": reason, "exit_status": 130}
    exit_status = 1
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        exit_status = error.code & 0xFF
    elif isinstance(error, subprocess.CalledProcessError):
        exit_status = error.returncode if error.returncode >= 0 else 128 - error.returncode
    return {"status": "failed", "reason": reason, "exit_status": exit_status}
