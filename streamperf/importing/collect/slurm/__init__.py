"""Collecting from Slurm. A poll asks the controller twice, with sinfo and squeue, however large the cluster."""

import getpass
import os
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import NamedTuple

from streamperf.formats.slurm import cluster, squeue
from streamperf.formats.slurm.runs import RUNNING, WAITING, Run, checkout_event, run_events, submit_event
from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.scheduler import ONLY_UNIT, Found, Listing, Node, SchedulerError, Unit
from streamperf.importing.collect.slurm.accounting import Accounting, ask
from streamperf.model.events import Event, JobSubmit

# Clocks that differ by less are taken to agree, since Slurm tells its time in whole seconds and with a delay.
_SKEW_SECONDS = 5.0


class _Turn(NamedTuple):
    """A job's latest suspension or resumption, and how long it had run by then."""

    is_suspended: bool
    time: float
    ran: float


def connect(commands: Commands, source: str | None) -> "Slurm":
    began = time.time()
    with _reading("scontrol"):
        config = cluster.read_config(ask(commands, "scontrol", "show", "config"))
    skew = 0.0
    if config.time and not began - _SKEW_SECONDS < config.time < time.time() + _SKEW_SECONDS:
        skew = config.time + 0.5 - time.time()
    return Slurm(commands, config, source or config.cluster, skew)


class Slurm:
    patience = 600.0

    def __init__(self, commands: Commands, config: cluster.Config, source: str, skew: float = 0.0) -> None:
        self.source = source
        self._commands = commands
        self.cluster = config.cluster
        self._skew = skew
        self._notes: dict[str, str] = {}
        self._accounting = Accounting(commands, source, self._notes) if config.has_accounting else None
        self._weights: Mapping[str, float] = {}
        # By raw id, of the jobs that were seen suspended.
        self._turns: dict[str, _Turn] = {}
        self._sees_all = not config.has_private_jobs or self._is_operator()
        if not self._sees_all:
            self._notes["private"] = (
                "Slurm has PrivateData=jobs, so this user sees only some of the jobs. "
                "Collect as a user whose AdminLevel is Operator."
            )
        if self._accounting is None:
            self.patience = 0.0
            self._notes["accounting"] = (
                "Slurm keeps no accounting database. So there is no measured usage, no backfill, no charge for "
                "a run that was requeued, and no record of jobs that leave squeue while no collector runs."
            )

    @property
    def notes(self) -> list[str]:
        return list(self._notes.values())

    def now(self) -> float:
        return time.time() + self._skew

    def nodes(self) -> Mapping[str, Node]:
        output = ask(self._commands, "sinfo", "--local", "--all", "--Node", "--noheader", cluster.NODE_FORMAT)
        with _reading("sinfo"):
            return {host: Node(*node) for host, node in cluster.read_nodes(output).items()}

    def weights(self) -> Mapping[str, float]:
        """Not every site has fair shares, so a failure is only noted."""
        if self._accounting is not None:
            try:
                output = ask(self._commands, "sshare", "--all", "--noheader", "-P", cluster.SHARE_FORMAT)
                with _reading("sshare"):
                    self._weights = cluster.read_weights(output)
                self._notes.pop("shares", None)
            except SchedulerError as error:
                self._notes["shares"] = f"the pools' weights are not kept current: {error}"
        return self._weights

    def queue(self) -> Mapping[str, Sequence[str]]:
        # No job's name can hold what is chosen anew for each call.
        ending = f"@{secrets.token_hex(6)}"
        options = ("--local", "--all", "--states=all", "--noheader", squeue.format_option(ending))
        output, now = ask(self._commands, "squeue", *options), self.now()
        jobs: dict[str, list[str]] = {}
        resized = []
        turns: dict[str, _Turn] = {}
        with _reading("squeue"):
            for job, row, raw_id, used, is_unusual in squeue.read_queue(output, ending, self.source):
                if is_unusual or raw_id in self._turns:
                    line = squeue.Line.of(row)
                    turns |= self._turn(line, used, now)
                    if line.is_resized and self._accounting and line.state not in WAITING:
                        resized.append(line)
                        continue
                jobs.setdefault(job, []).append(row)
            for line in self._accounting.after_resize(resized) if self._accounting else ():
                jobs.setdefault(squeue.line_job(line, self.source), []).append(line.row)
        self._turns = turns
        return jobs

    def describe(self, job: str, rows: Sequence[str]) -> Listing:
        listing = Listing()
        # Who speaks for the job: its first part, and of an array what is still pending.
        speakers = []
        for line in map(squeue.Line.of, rows):
            try:
                run, reason = squeue.line_run(line, self.source, self.cluster)
            except ValueError as error:
                self._notes["squeue"] = f"job {line.raw_id} is left out of the queue: a field must be {error}"
                continue
            self._list(listing, job, line, run)
            is_waiting = run.state in WAITING
            order = (run.id.component or 0, not is_waiting, int(line.raw_id))
            speakers.append((order, run, reason if is_waiting else ""))
        if speakers:
            _, run, reason = min(speakers, key=lambda speaker: speaker[0])
            run.submit = min(other.first_seen for _, other, _ in speakers)
            # The database has the last word on a job that has ended.
            run.end = None
            if reason:
                run.attrs["reason"] = reason
            listing.submit = submit_event(run, job)
        return listing

    def records(self, start: float, end: float) -> Iterable[Sequence[Event]]:
        return self._accounting.ended(start, end) if self._accounting else ()

    def look_up(self, missing: Mapping[str, Collection[Unit]]) -> Found:
        found = self._accounting.look_up(missing) if self._accounting else Found()
        if self._sees_all:
            return found
        told = {event.job for event in found.events if isinstance(event, JobSubmit)}
        return found._replace(hidden=missing.keys() - told - set(found.unfinished))

    def _list(self, listing: Listing, job: str, line: squeue.Line, run: Run) -> None:
        task = run.task
        units = [Unit(task, rank) for rank in chain(*run.id.elements)]
        units = units or [Unit(task) if run.id.component else ONLY_UNIT]
        if run.state in WAITING:
            listing.waiting |= dict.fromkeys(units, run.first_seen)
        elif run.state in squeue.ENDING or (run.end is not None and line.is_resized and self._accounting):
            listing.ended |= dict.fromkeys(units, ())
        elif run.state in RUNNING and run.start is not None:
            unit = units[0]
            listing.running[unit] = checkout_event(run, job, unit.rank)
            turn = self._turns.get(line.raw_id)
            if run.state == "SUSPENDED":
                listing.suspended[unit] = turn.time if turn else None
            elif turn:
                listing.resumed[unit] = turn.time
        elif run.end is not None:
            told: dict[Unit, list[Event]] = {unit: [] for unit in units}
            for event in run_events(run, job):
                if not isinstance(event, JobSubmit):
                    told[Unit(task, getattr(event, "rank", 0))].append(event)
            # A canceled range may name an element that ran.
            for unit, events in told.items():
                if run.start is not None or unit not in listing.ended:
                    listing.ended[unit] = events

    def _turn(self, line: squeue.Line, used: str, now: float) -> dict[str, _Turn]:
        """squeue tells how long a job has run, from which follows when it was stopped and when it went on."""
        ran, is_suspended = squeue.seconds(used), line.state == "SUSPENDED"
        if ran is None or not line.start.isdigit() or line.state not in RUNNING:
            return {}
        if not is_suspended and line.raw_id not in self._turns:
            return {}
        last = self._turns.get(line.raw_id) or _Turn(False, float(line.start), 0.0)
        if is_suspended and not last.is_suspended:
            last = _Turn(True, last.time + ran - last.ran, ran)
        elif last.is_suspended and not is_suspended:
            last = _Turn(False, max(last.time + 1, int(now) - (ran - last.ran)), last.ran)
        return {line.raw_id: last}

    def _is_operator(self) -> bool:
        with suppress(SchedulerError, OSError, KeyError):
            level = ask(self._commands, "sacctmgr", "-nP", "show", "user", getpass.getuser(), "format=Admin")
            return os.getuid() == 0 or level.strip() in ("Operator", "Administrator")
        return os.getuid() == 0


@contextmanager
def _reading(command: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SchedulerError(f"cannot read what `{command}` printed: {error}") from None
