"""What the books have open of one source, and the events that bring them in line with the queue. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from streamperf.formats.versions import earliest
from streamperf.importing.collect.scheduler import RECORDED, Listing, Unit
from streamperf.model import events as ev
from streamperf.model.codec import encode_msgpack

# A missing record is asked for ever more rarely, and not after this long.
RECORD_WAIT = 3600.0
VANISHED = "left the scheduler's queue with no record"
_NEWS_BITS = 28
_DIGEST_BITS = 4


class Running(Struct, frozen=True, gc=False):
    attempt: int
    start: float
    suspended: bool = False
    # Of the checkout that was published. 0 for one that was found in the books.
    digest: int = 0


class OpenJob(Struct, gc=False):
    waiting: Collection[Unit] = ()
    running: Mapping[Unit, Running] = {}
    # Of the rows that the above follow from. None has them looked at again.
    rows: int | None = None
    # The submit that stands.
    submitted: float = 0.0
    submit_version: int = 0
    submit_digest: int = 0
    is_published: bool = True


class _Missing(Struct, gc=False):
    """A workunit that left the queue, or a run that it left behind, until its record is found."""

    since: float
    last_seen: float
    # None if it was pending.
    run: Running | None
    # Whether the books still have it open.
    is_open: bool
    asked: float = 0.0


class OpenJobs:
    def __init__(self, patience: float) -> None:
        self.listed: dict[str, OpenJob] = {}
        self._patience = patience
        self._missing: dict[str, dict[Unit, _Missing]] = {}
        # The runs that records told of while their workunit was listed, until the queue is seen again.
        self._recorded: dict[tuple[str, Unit], ev.WorkDeliver] = {}
        self._canceled: dict[str, tuple[float, set[Unit]]] = {}

    def adopt(self, books: Mapping[str, OpenJob]) -> None:
        """Take on what the books have open, whoever opened it."""
        for name, theirs in books.items():
            ours = self.listed.setdefault(name, theirs)
            if ours is not theirs and (set(ours.waiting), _runs(ours)) != (
                set(theirs.waiting),
                _runs(theirs),
            ):
                ours.running = {**ours.running, **theirs.running}
                ours.waiting = {*ours.waiting, *theirs.waiting}.difference(ours.running)
                ours.rows = None
        for name in self.listed.keys() - books.keys():
            # It may have been retracted, or be on its way. Saying it again is right either way.
            if (job := self.listed[name]).waiting or job.running:
                job.rows, job.submit_digest, job.is_published = None, 0, False

    def update(self, name: str, rows: int, listing: Listing, now: float, before: float) -> list[ev.Event]:
        """`before` is when the queue was last seen."""
        job = self.listed.get(name) or self.listed.setdefault(name, OpenJob())
        events: list[ev.Event] = [*_submit(job, listing.submit, now)]
        waited = set(job.waiting)
        for unit, since in listing.waiting.items():
            if unit not in waited or not job.is_published:
                events.append(_queued(name, unit, since))
                if run := job.running.get(unit):
                    events.append(_requeue(name, unit, run.attempt, since if since >= run.start else now))
        running = {}
        for unit, checkout in listing.running.items():
            digest = xxh3_64_intdigest(encode_msgpack(checkout))
            run = running[unit] = Running(checkout.attempt, checkout.time, unit in listing.suspended, digest)
            known = job.running.get(unit) if job.is_published else None
            if known is None or known.digest != digest:
                events.append(checkout)
            if run.suspended != bool(known and known.attempt == run.attempt and known.suspended):
                kind = ev.WorkSuspend if run.suspended else ev.WorkResume
                at = max(run.start, listing.suspended.get(unit) or int(now))
                events.append(kind(time=at, job=name, task=unit.task, rank=unit.rank, attempt=run.attempt))
        for unit, told in listing.ended.items():
            if unit in waited or unit in job.running:
                events += told
        self._leave(name, job, listing, now, before)
        job.waiting, job.running, job.rows = tuple(listing.waiting), running or _NONE, rows
        job.is_published = True
        return events

    def drop(self, name: str, now: float, before: float) -> None:
        """The queue no longer lists the job."""
        self._leave(name, self.listed.pop(name), Listing(), now, before)

    def confirm(self) -> Iterator[ev.Event]:
        """After a look at the queue: a workunit that is pending after its run was recorded was requeued."""
        recorded, self._recorded = self._recorded, {}
        waiting = {name: set(self.listed[name].waiting) for name, _ in recorded if name in self.listed}
        for (name, unit), deliver in recorded.items():
            if unit in waiting.get(name, ()):
                yield _requeue(name, unit, deliver.attempt, deliver.time)
            else:
                self._settle(name, unit, deliver.attempt)

    def observe(self, events: Iterable[ev.Event]) -> list[ev.Event]:
        """Take note of what the scheduler's records say. Returns what they prove us wrong in."""
        corrections: list[ev.Event] = []
        for event in events:
            if isinstance(event, ev.WorkDeliver):
                name, unit = event.job, Unit(event.task, event.rank)
                self._settle(name, unit, event.attempt)
                known = self._recorded.get((name, unit))
                if name in self.listed and (known is None or known.attempt <= event.attempt):
                    self._recorded[name, unit] = event
                if name in self._canceled and unit in self._canceled[name][1]:
                    status = event.status or ("failed" if event.exit_status else "finished")
                    corrections.append(_done(name, unit, event.time, status, RECORDED + int(event.time)))
            elif isinstance(event, ev.WorkDone):
                self._settle(event.job, Unit(event.task, event.rank), None)
            elif isinstance(event, ev.JobEnd):
                for unit in list(self._missing.get(event.job, ())):
                    self._settle(event.job, unit, None)
            elif isinstance(event, ev.JobSubmit):
                job = self.listed.get(event.job)
                if job is not None and event.version >> _NEWS_BITS > job.submit_version >> _NEWS_BITS:
                    job.submitted, job.submit_version, job.rows = event.time, event.version, None
        return corrections

    def to_look_up(self, now: float) -> dict[str, Collection[Unit]]:
        return {
            name: list(units)
            for name, units in self._missing.items()
            if any(
                gone.is_open or now - gone.asked >= (gone.asked - gone.since) / 2 for gone in units.values()
            )
        }

    def give_up(self, asked: Iterable[str], unfinished: Collection[str], now: float) -> Iterator[ev.Event]:
        """After a look-up that succeeded: end what has no record, and will not get one."""
        for name in asked:
            for unit, gone in list(self._missing.get(name, {}).items()):
                gone.asked = now
                # The records of a job that is still listed may go on naming elements that were canceled.
                is_certain = gone.run is None and (name in self.listed or name not in unfinished)
                if gone.is_open and (is_certain or now - gone.since >= self._patience):
                    gone.is_open = False
                    if gone.run is not None:
                        yield _vanished(name, unit, gone.run, gone.last_seen)
                    else:
                        self._canceled.setdefault(name, (now, set()))[1].add(unit)
                        yield _done(name, unit, int(gone.since), "canceled", RECORDED - 1 - int(gone.since))
                if not gone.is_open and (is_certain or now - gone.since > RECORD_WAIT):
                    self._forget(name, unit)
        self._canceled = {name: kept for name, kept in self._canceled.items() if now - kept[0] < RECORD_WAIT}

    def awaited_since(self) -> float | None:
        """From when on the records are not known to be whole."""
        missing = chain.from_iterable(units.values() for units in self._missing.values())
        return min((gone.last_seen for gone in missing if gone.last_seen), default=None)

    def _leave(self, name: str, job: OpenJob, listing: Listing, now: float, before: float) -> None:
        """Note what was open and is not listed so any more."""
        missing = self._missing.pop(name, {})
        if missing:
            for unit in chain(listing.waiting, listing.running):
                if unit in missing and missing[unit].is_open:
                    del missing[unit]
        for unit in job.waiting:
            if unit not in listing.waiting and unit not in listing.running:
                missing[unit] = _Missing(now, before, None, not listing.ended.get(unit))
        for unit, run in job.running.items():
            successor = listing.running.get(unit)
            if successor is None or successor.attempt != run.attempt:
                is_open = successor is None and unit not in listing.waiting and not listing.ended.get(unit)
                missing[unit] = _Missing(now, before, run, is_open)
        if missing:
            self._missing[name] = missing

    def _settle(self, name: str, unit: Unit, attempt: int | None) -> None:
        """The records have this attempt, or with None the workunit's end."""
        gone = self._missing.get(name, {}).get(unit)
        if gone and (attempt is None or gone.run is None or attempt >= gone.run.attempt):
            self._forget(name, unit)

    def _forget(self, name: str, unit: Unit) -> None:
        del self._missing[name][unit]
        if not self._missing[name]:
            del self._missing[name]


_NONE: Mapping[Unit, Running] = {}


def _runs(job: OpenJob) -> dict[Unit, tuple[int, bool]]:
    return {unit: (run.attempt, run.suspended) for unit, run in job.running.items()}


def _submit(job: OpenJob, submit: ev.JobSubmit | None, now: float) -> Iterator[ev.JobSubmit]:
    """What a queue says of a job changes, so the latest telling gets the highest version."""
    if submit is None:
        return
    precedence = submit.version >> _NEWS_BITS
    if job.submit_version >> _NEWS_BITS > precedence:
        # A requeue moved the submit time, and the first one stands.
        if job.submitted >= submit.time:
            return
        submit, precedence = replace(submit, time=job.submitted), job.submit_version >> _NEWS_BITS
    digest = xxh3_64_intdigest(encode_msgpack(replace(submit, version=precedence)))
    if digest != job.submit_digest:
        top = 1 << _NEWS_BITS - _DIGEST_BITS
        news = max(top // 2 + int(now - submit.time), top // 2)
        if job.submit_version >> _NEWS_BITS == precedence:
            news = max(news, (job.submit_version >> _DIGEST_BITS) % top + 1)
        version = precedence << _NEWS_BITS | min(news, top - 1) << _DIGEST_BITS | digest % 2**_DIGEST_BITS
        job.submitted, job.submit_version, job.submit_digest = submit.time, version, digest
        yield replace(submit, version=version)


def _queued(name: str, unit: Unit, time: float) -> ev.WorkQueued:
    return ev.WorkQueued(time=time, job=name, task=unit.task, rank=unit.rank, version=earliest(time))


def _requeue(name: str, unit: Unit, attempt: int, time: float) -> ev.WorkRequeue:
    version = RECORDED - 1 - int(time)
    return ev.WorkRequeue(
        time=int(time), job=name, task=unit.task, rank=unit.rank, attempt=attempt, version=version
    )


def _done(name: str, unit: Unit, time: float, status: ev.Status, version: int) -> ev.WorkDone:
    return ev.WorkDone(time=time, job=name, task=unit.task, rank=unit.rank, status=status, version=version)


def _vanished(name: str, unit: Unit, run: Running, last_seen: float) -> ev.WorkDeliver:
    """It is charged for as long as it was seen to run."""
    time = int(max(last_seen, run.start))
    return ev.WorkDeliver(
        time=time,
        job=name,
        task=unit.task,
        rank=unit.rank,
        attempt=run.attempt,
        version=time,
        exit_status=None,
        status="failed",
        reason=VANISHED,
    )
