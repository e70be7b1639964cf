"""What the books have open of one source, and the events that bring them in line with the queue. No I/O."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streamperf.importing.collect import conclusions
from streamperf.importing.collect.conclusions import NEWS_BITS, digest_of
from streamperf.importing.collect.missing import Gone, Missing, Running, began_after
from streamperf.importing.collect.scheduler import Listing, Unit
from streamperf.model import events as ev

# Shared by all jobs that have nothing to put in a map, and never changed.
NOTHING: Any = {}


class Ran(NamedTuple):
    """A workunit's last run that ended."""

    attempt: int
    end: float
    is_requeued: bool = False
    # If only the queue has told of it, its start. A record that ends after that is its own, under any number.
    listed_start: float = math.inf


class OpenJob(Struct, gc=False):
    waiting: Collection[Unit]
    running: Mapping[Unit, Running]
    ran: dict[Unit, Ran]
    # Those whose end the queue has told.
    ended: Collection[Unit] = ()
    # Those that it lists as ending.
    ending: Collection[Unit] = ()
    # Of the rows that the above follow from. None has them looked at again.
    rows: int | None = None
    # The submit that stands.
    submitted: float = 0.0
    submit_version: int = 0
    submit_digest: int = 0
    is_published: bool = True

    def note_run(self, unit: Unit, ran: Ran) -> None:
        if self.ran is NOTHING:
            self.ran = {}
        known = self.ran.get(unit)
        if known is None or (
            ran.attempt != known.attempt and (ran.end >= known.end or ran.end > known.listed_start)
        ):
            self.ran[unit] = ran
        elif ran.attempt == known.attempt and ran.is_requeued:
            self.ran[unit] = known._replace(is_requeued=True)


class OpenJobs:
    def __init__(self, patience: float) -> None:
        self.listed: dict[str, OpenJob] = {}
        self.missing = Missing(patience)

    def adopt(self, books: Mapping[str, OpenJob]) -> None:
        """Take on what the books have open, whoever opened it."""
        for name, theirs in books.items():
            theirs.waiting = tuple(unit for unit in theirs.waiting if not self.missing.has(name, unit))
            if any(self.missing.has(name, unit) for unit in theirs.running):
                theirs.running = {
                    u: run for u, run in theirs.running.items() if not self.missing.has(name, u)
                }
            ours = self.listed.setdefault(name, theirs)
            if ours is not theirs and _open(ours) != _open(theirs):
                # What either has open is looked up if the queue does not list it.
                theirs.running = {**ours.running, **theirs.running}
                theirs.waiting = {*ours.waiting, *theirs.waiting}.difference(theirs.running)
                theirs.ended, theirs.is_published = set(ours.ended).difference(*_open(theirs)), False
                self.listed[name] = theirs
        for name in self.listed.keys() - books.keys():
            # It may have been retracted, or be on its way. Saying it again is right either way.
            if (job := self.listed[name]).waiting or job.running:
                job.rows, job.submit_digest, job.is_published = None, 0, False

    def update(self, name: str, rows: int, listing: Listing, now: float, before: float) -> list[ev.Event]:
        """`before` is when the queue was last seen."""
        job = self.listed.get(name) or self.listed.setdefault(name, OpenJob((), NOTHING, NOTHING))
        if back := self.missing.listed_again(name, chain(listing.waiting, listing.running)):
            job.running = {**job.running, **back}
        events = [*_submit(job, listing.submit, now), *_waiting(name, job, listing, now)]
        running = {}
        for unit, checkout in listing.running.items():
            running[unit] = _run(job, unit, checkout, listing, now, events)
        ended = set(job.ended).difference(listing.waiting, listing.running)
        self._note_leavers(name, job, listing, now, before)
        for unit, told in listing.ended.items():
            if told and not (unit in ended or unit in listing.waiting or unit in listing.running):
                ended.add(unit)
                events += told
                self._await_record(name, job, unit, told, Gone(now, before, is_open=False))
        job.waiting, job.running, job.ended = tuple(listing.waiting), running or NOTHING, tuple(ended)
        job.ending = tuple(unit for unit, told in listing.ended.items() if not told)
        job.rows, job.is_published = rows, True
        return events

    def drop(self, name: str, now: float, before: float) -> None:
        """The queue no longer lists the job."""
        self._note_leavers(name, self.listed.pop(name), Listing(), now, before)

    def seen_queue(self) -> None:
        """After `update` and `drop` for all that changed."""
        self.missing.seen_queue(lambda name: self.listed[name].ending if name in self.listed else ())

    def observe(self, events: Iterable[ev.Event], now: float) -> list[ev.Event]:
        """Take note of what the scheduler's records say. Returns what they prove us wrong in."""
        corrections: list[ev.Event] = []
        for event in events:
            if isinstance(event, ev.WorkDeliver | ev.WorkRequeue):
                unit = Unit(event.task, event.rank)
                if isinstance(event, ev.WorkDeliver):
                    corrections += self.missing.delivered(event)
                if job := self.listed.get(event.job):
                    is_requeued = isinstance(event, ev.WorkRequeue)
                    if isinstance(event, ev.WorkDeliver) and _was_seen_requeued(job.ran.get(unit), event):
                        is_requeued = True
                        corrections.append(conclusions.requeued(event.job, unit, event.attempt, event.time))
                    job.note_run(unit, Ran(event.attempt, event.time, is_requeued))
                    if job.waiting:
                        # If it is still pending at the next poll, it was requeued.
                        job.rows = None
                if isinstance(event, ev.WorkRequeue) and not (
                    job and (unit in job.running or unit in job.waiting)
                ):
                    self.missing.requeued(event.job, unit, event.time, now)
            elif isinstance(event, ev.WorkDone):
                self.missing.ended(event.job, Unit(event.task, event.rank))
            elif isinstance(event, ev.JobEnd):
                self.missing.ended(event.job, None)
            elif isinstance(event, ev.JobSubmit):
                job = self.listed.get(event.job)
                if job is not None and event.version >> NEWS_BITS > job.submit_version >> NEWS_BITS:
                    job.submitted, job.submit_version, job.rows = event.time, event.version, None
        return corrections

    def _note_leavers(self, name: str, job: OpenJob, listing: Listing, now: float, before: float) -> None:
        for unit in job.waiting:
            if unit not in listing.waiting and unit not in listing.running:
                ran = job.ran.get(unit)
                if ran is None or ran.is_requeued:
                    self.missing.add(name, unit, Gone(now, before, True, after=ran.end if ran else -1.0))
        for unit, run in job.running.items():
            successor, ran = listing.running.get(unit), job.ran.get(unit)
            is_recorded = ran is not None and not ran.is_requeued and _is_record_of(ran, run)
            if (successor is None or successor.attempt != run.attempt) and not is_recorded:
                is_open = successor is None and unit not in listing.waiting
                self.missing.add(name, unit, Gone(now, before, is_open, run))

    def _await_record(
        self, name: str, job: OpenJob, unit: Unit, told: Iterable[ev.Event], gone: Gone
    ) -> None:
        """The queue has ended the workunit, but only the records know what it used."""
        for event in told:
            if isinstance(event, ev.WorkDeliver):
                if (ran := job.ran.get(unit)) is not None and ran.attempt == event.attempt:
                    return
                gone.run = job.running.get(unit) or Running(event.attempt, event.time)
                job.note_run(unit, Ran(event.attempt, event.time))
        self.missing.add(name, unit, gone)


def _is_record_of(ran: Ran, run: Running) -> bool:
    return ran.attempt == run.attempt or ran.end > run.start


def _was_seen_requeued(ran: Ran | None, deliver: ev.WorkDeliver) -> bool:
    """Whether this is the record, under another number, of a run that the queue showed going back to pending."""
    if ran is None or ran.attempt == deliver.attempt:
        return False
    return deliver.time > ran.listed_start and not began_after(deliver, ran.end)


def _open(job: OpenJob) -> tuple[set[Unit], dict[Unit, tuple[int, bool]]]:
    return set(job.waiting), {unit: (run.attempt, run.is_suspended) for unit, run in job.running.items()}


def _submit(job: OpenJob, submit: ev.JobSubmit | None, now: float) -> Iterator[ev.Event]:
    if submit is None:
        return
    precedence = submit.version >> NEWS_BITS
    if job.submit_version >> NEWS_BITS > precedence:
        if job.submitted >= submit.time:
            return
        # A requeue moved the submit time, and the first one stands.
        submit, precedence = replace(submit, time=job.submitted), job.submit_version >> NEWS_BITS
    submit = replace(submit, version=precedence << NEWS_BITS)
    if (digest := digest_of(submit)) != job.submit_digest:
        submit = conclusions.latest_submit(submit, digest, now, job.submit_version)
        job.submitted, job.submit_version, job.submit_digest = submit.time, submit.version, digest
        yield submit


def _waiting(name: str, job: OpenJob, listing: Listing, now: float) -> Iterator[ev.Event]:
    waited = set(job.waiting) if job.is_published else ()
    for unit, since in listing.waiting.items():
        if unit not in waited:
            yield conclusions.queued(name, unit, since)
        if (run := job.running.get(unit)) and not (unit in job.ran and _is_record_of(job.ran[unit], run)):
            job.note_run(unit, Ran(run.attempt, since if since > run.start else now, False, run.start))
        if (ran := job.ran.get(unit)) and not ran.is_requeued:
            job.ran[unit] = ran._replace(is_requeued=True)
            yield conclusions.requeued(name, unit, ran.attempt, ran.end)


def _run(
    job: OpenJob, unit: Unit, checkout: ev.WorkCheckout, listing: Listing, now: float, events: list[ev.Event]
) -> Running:
    """Adds to `events`."""
    known = job.running.get(unit)
    if known is None or known.attempt != checkout.attempt:
        known = Running(checkout.attempt, checkout.time)
    run = known._replace(digest=digest_of(checkout))
    if run.digest != known.digest or not job.is_published:
        events.append(checkout)
        if run.is_suspended and not job.is_published:
            events.append(conclusions.turned(checkout.job, unit, run.attempt, run.turned, True))
    if run.is_suspended != (unit in listing.suspended):
        told = listing.resumed.get(unit) if run.is_suspended else listing.suspended[unit]
        time = max(run.start, run.turned + 1, told or int(now))
        run = run._replace(is_suspended=not run.is_suspended, turned=time)
        events.append(conclusions.turned(checkout.job, unit, run.attempt, time, run.is_suspended))
    return run
