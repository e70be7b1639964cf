"""Comparing an import with the books, to catch the mistakes that would bill known work again."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import count

from aiokafka.errors import KafkaError

from streamperf.errors import StreamperfError
from streamperf.importing.batches import Batch
from streamperf.importing.bookmarks import Bookmark
from streamperf.importing.importer import Importer
from streamperf.importing.known import find_jobs, known_jobs
from streamperf.importing.runs import Run, runs_in
from streamperf.kafka.connection import ConnectionFailure
from streamperf.model.events import BaseEvent, Event, JobEvent, WorkCheckout
from streamperf.settings import Settings
from streamperf.state.books import open_books
from streamperf.text import counted

# This many of an import's first events are compared, and as many of its last.
SAMPLED_EVENTS = 2000
_HOLD_SECONDS = 0.5
_HALF_HOUR = 1800
# Between UTC-12 and UTC+14.
_MAX_SHIFT = 26 * 3600
_SURVEY_SECONDS = 3.0
_LOOKUP_SECONDS = 30.0
# Of the jobs that must be decoded to learn anything, all are until this many, and then only a share.
_DECODED_JOBS = 500
_DECODED_SHARE = 100


async def compared_batches(
    settings: Settings, importer: Importer, bookmarks: Mapping[str, Bookmark] | None = None
) -> AsyncIterator[Batch]:
    """The importer's batches. The first are compared before they are given out, and the last afterwards."""
    comparison = Comparison(settings, importer.warn)
    await comparison.survey()
    batches = importer.batches(bookmarks, comparison.recall)
    held: list[Batch] = []
    first: list[Event] = []
    deadline = float("inf")
    while len(first) < SAMPLED_EVENTS and time.monotonic() < deadline:
        if (batch := await asyncio.to_thread(next, batches, None)) is None:
            break
        if batch.events or batch.rejected or batch.bookmarks:
            held.append(batch)
            first += batch.events
            deadline = min(deadline, time.monotonic() + _HOLD_SECONDS)
    await comparison.check(first[:SAMPLED_EVENTS])
    for batch in held:
        yield batch
    last = deque(first[SAMPLED_EVENTS:], maxlen=SAMPLED_EVENTS)
    catching_up = importer.options.follow
    while batch := await asyncio.to_thread(next, batches, None):
        comparison.check_sources(batch.events[-20:])
        last.extend(batch.events)
        yield batch
        if catching_up and not batch.events:
            catching_up = False
            await comparison.check(last, published=True)
    if not importer.options.follow:
        await comparison.check(last, published=True)


class Comparison:
    """It only ever warns: books that cannot be read do not stop an import."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self._settings = settings
        self._warn = warn
        self._known_sources: set[str] = set()
        self._sources: set[str] = set()
        self._recalled: list[JobEvent] = []
        self._told_of_shift = False
        self._has_jobs = True

    async def survey(self) -> None:
        """Learn the sources in the books, as far as a few seconds allow. Call it before publishing."""
        decoded = count()
        prefixes: set[str] = set()

        def sampled(job_id: str) -> bool:
            prefix, colon, _ = job_id.partition(":")
            if colon and prefix not in prefixes and len(prefixes) < _DECODED_JOBS:
                prefixes.add(prefix)
                return True
            return (number := next(decoded)) < _DECODED_JOBS or not number % _DECODED_SHARE

        async with self._forgiving(), open_books(self._settings) as books, _within(_SURVEY_SECONDS):
            async for job in known_jobs(books, sampled):
                self._known_sources.add(job.source or "")
            self._has_jobs = bool(self._known_sources)

    def recall(self, source: str, ids: Collection[str]) -> list[WorkCheckout]:
        """`ReadOptions.recall`. It is called from a reading thread."""
        events = asyncio.run(self._recall(source, ids)) if self._has_jobs else []
        self._recalled += events
        return [event for event in events if isinstance(event, WorkCheckout)]

    async def check(self, sample: Collection[Event], published: bool = False) -> None:
        self.check_sources(sample)
        if self._told_of_shift or not self._has_jobs or not (runs := runs_in(sample)):
            return
        known = list(self._recalled)
        async with (
            self._forgiving("its times were not compared with theirs"),
            open_books(self._settings) as books,
            _within(_LOOKUP_SECONDS),
        ):
            async for job in find_jobs(books, {run.checkout.job for run in runs}, unread=not published):
                known += job.events
        if shift := common_shift(runs, runs_in(known)):
            seconds, amount = shift
            self._told_of_shift = True
            self._warn(
                f"this import has {counted(amount, 'run')} or more that the books hold {abs(seconds) / 3600:g} h "
                f"{'earlier' if seconds > 0 else 'later'}. Is --timezone right? Both tellings are billed. "
                "To mend that, run `streamperf retract` with the files and the wrong zone, then import them again."
            )

    def check_sources(self, sample: Iterable[BaseEvent]) -> None:
        named = (attrs.get("source") for event in sample if (attrs := getattr(event, "attrs", None)))
        for source in sorted({str(name) for name in named if name is not None} - self._sources):
            self._sources.add(source)
            for known in sorted(self._known_sources - {source}):
                if known.casefold() == source.casefold():
                    self._warn(
                        f"the source {source!r} differs only in case from {known!r}, which the books hold. If they "
                        f"are one cluster, `streamperf retract --source` takes the wrong one out."
                    )

    async def _recall(self, source: str, ids: Collection[str]) -> list[JobEvent]:
        decoded = count()

        def wanted(job_id: str) -> bool:
            return job_id in ids or (job_id.startswith(f"{source}:") and next(decoded) < _DECODED_JOBS)

        events: list[JobEvent] = []
        async with (
            self._forgiving("a known run in another order may count again"),
            open_books(self._settings) as books,
            _within(_LOOKUP_SECONDS),
        ):
            async for job in known_jobs(books, wanted):
                events += job.events
        return events

    @asynccontextmanager
    async def _forgiving(self, consequence: str = "") -> AsyncIterator[None]:
        try:
            yield
        except (StreamperfError, KafkaError) as error:
            if isinstance(error, ConnectionFailure):
                self._has_jobs = False
                self._warn(f"nothing was compared with the books ({error})")
            elif consequence:
                self._warn(f"the books could not be read, so {consequence} ({error})")


@asynccontextmanager
async def _within(seconds: float) -> AsyncIterator[None]:
    """Large books are not a silent broker, which a TimeoutError would be taken for."""
    try:
        async with asyncio.timeout(seconds) as limit:
            yield
    except TimeoutError:
        if not limit.expired():
            raise
        raise StreamperfError(f"that took over {seconds:g} s") from None


def common_shift(runs: Sequence[Run], known: Sequence[Run]) -> tuple[int, int] | None:
    """The seconds by which most of the runs that can be compared lie after their twins, and how many do."""
    starts: defaultdict[Hashable, set[float]] = defaultdict(set)
    for run in known:
        starts[_work(run)].add(run.checkout.time)
    lengths = {(_work(run), run.checkout.time): run.seconds for run in known}
    repeats = Counter(map(_work, runs))
    shifts: Counter[int] = Counter()
    for run in runs:
        work, start = _work(run), run.checkout.time
        others = starts[work] - {start}
        # Work that runs again and again may well do so on the hour.
        if len(others) == 1 and repeats[work] == 1:
            shift = round(start - (other := others.pop()))
            twin = not shift % _HALF_HOUR and abs(shift) <= _MAX_SHIFT and lengths[work, other] == run.seconds
            shifts[shift if twin else 0] += 1
    shift, amount = max(shifts.items(), key=lambda item: (item[1], item[0] != 0), default=(0, 0))
    return (shift, amount) if shift else None


def _work(run: Run) -> Hashable:
    """What was run, apart from when. A Nextflow run's id depends on its times, and a task's hash does not."""
    start = run.checkout
    return (start.attrs or {}).get("x_hash", start.job), start.task, start.rank
