"""Reading a sink's folder from any process, while the sink runs or not."""

import math
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import polars as pl

from streamperf.errors import StreamperfError
from streamperf.model.codec import decode_record
from streamperf.model.counters import pools_of
from streamperf.model.limits import MAX_INT
from streamperf.model.records import AttemptRecord, Window
from streamperf.sink import database, upgrade
from streamperf.sink.database import FolderState, NoSinkFolder
from streamperf.sink.problems import problems_of
from streamperf.sink.reader import jobs
from streamperf.sink.reader.history import History
from streamperf.sink.reader.jobs import Cursor, JobPage, JobSummary, Percentiles, SealedJob
from streamperf.sink.reader.states import every_slice, together
from streamperf.sink.store.attempts import ATTEMPTS, for_reports, standing
from streamperf.sink.store.history import MINUTES
from streamperf.sink.store.jobs import JOBS
from streamperf.sink.store.segments import Segment, Table, in_groups

__all__ = ["BadQuery", "FolderReader", "JobPage", "JobSummary", "NoSinkFolder", "Percentiles", "SealedJob"]

_PART_ROWS = 1_000_000


class BadQuery(StreamperfError, ValueError):
    """A question that is wrong, whatever the folder holds."""


class FolderReader:
    """The folder as it stood on entering: all answers agree, whatever the sink commits meanwhile.

    Entering is cheap. Leave soon, because SQLite's log grows for as long as a reader stays. Frames stay valid
    for a day after leaving. The slices in a folder are read as one.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(database.explained(self.path))
            places, self._states = [], {}
            for own in every_slice(self.path):
                with database.explained(own.folder_in(self.path)):
                    folder, db = upgrade.open_upgraded(own.folder_in(self.path))
                    stack.enter_context(closing(db))
                    db.execute("BEGIN")
                    self._states[own] = database.load_state(db)
                places.append((db, folder))
            self.state: FolderState = together(self.path, self._states)
            self.attempt_table, self._jobs, minutes = (
                Table(*places[0], layout, *places[1:]) for layout in (ATTEMPTS, JOBS, MINUTES)
            )
            self._search = cache(partial(jobs.Search, self._jobs))
            self._history = History([db for db, _ in places], minutes)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._resources.__exit__(*exception)

    @property
    def caveat(self) -> str:
        """What a reader of these answers must be told, if anything."""
        return " ".join(
            f"{problem.message}. {problem.advice}"
            for own, state in self._states.items()
            for problem in problems_of(state, own.folder_in(self.path), with_files=False)
        )

    def extent(self) -> tuple[int, int] | None:
        """The starts of the first and the last minute in which a counter changed."""
        return self._history.extent()

    def pools(self) -> list[str]:
        return pools_of(self._history.entries())

    def most_cores(self) -> Callable[[], int]:
        """Works out the highest `cores.total` at the end of any minute. It can be called after leaving."""
        return self._history.most_cores()

    def windows(self, start: int, end: int, length: int) -> Iterator[Window]:
        """[start + k * length, ...) up to `end`, which cuts the last one short if need be.

        Windows of whole days (UTC) are the cheapest.
        """
        if start % 60 or end % 60 or length % 60 or length <= 0:
            raise BadQuery("history is kept by the minute, so a range and a window must be multiples of 60 s")
        if not 0 <= start <= end <= MAX_INT:
            raise BadQuery("a range must run forward, from 1970 at the earliest")
        return self._history.windows(start, end, length)

    def jobs(
        self,
        *,
        job: str | None = None,
        raw_id: str | None = None,
        search: str | None = None,
        exact: bool | None = None,
        since: float | None = None,
        until: float | None = None,
        after: Cursor | None = None,
        limit: int = 100,
        **equal: str | Collection[str] | None,
    ) -> JobPage:
        """Sealed jobs that ended in [since, until): the latest first, then by id, then the latest generation.

        `search` finds text in the id, number, name or owner, in any case. `exact` says whether it must be one of
        them whole, or must not. `raw_id` is the job's or an attempt's. `equal` gives a value, or several, for
        any text field of a JobSummary.
        """
        if not 0 < limit < MAX_INT:
            raise BadQuery("a page holds at least one job")
        conditions = jobs.conditions_of(equal | {"job": job})
        narrow: Callable[[list[Segment]], list[Segment]] = list
        if search:
            conditions.append(self._search(search).condition(exact))
            narrow = partial(self._search(search).may_hold, exact)
        if job is not None:
            conditions.append(jobs.has_id([job]))
        if raw_id is not None:
            named = self.attempt_table.scan().filter(raw_id=raw_id).select("job_hash").collect().to_series()
            conditions.append((pl.col("raw_id") == raw_id) | pl.col("job_hash").is_in(named.implode()))
        return jobs.page(
            self._jobs, conditions, narrow, *_whole_seconds(since, until), after, min(limit, 2**31)
        )

    def job_count(self) -> int:
        """How many sealed jobs there are."""
        return self.state.jobs

    def job(self, job: str, serial: int | None = None) -> SealedJob | None:
        """The latest sealed job with this id, or the one with this serial, and its attempts in key order."""
        return jobs.sealed_job(self._jobs, self.attempt_table, job, serial)

    def percentiles(
        self, since: float | None = None, until: float | None = None, points: Sequence[float] = (50, 90, 99)
    ) -> Percentiles:
        """Wait (start - queued, where known) and response of the jobs that ended in [since, until)."""
        if not all(0 <= point <= 100 for point in points):
            raise BadQuery("a percentile lies between 0 and 100")
        return jobs.percentiles(self._jobs, *_whole_seconds(since, until), points)

    def attempts(self) -> Iterator[AttemptRecord]:
        """The latest revision of every attempt that still holds, in no set order."""
        table = self.attempt_table
        for segment in table.segments:
            for data in standing(table.scan([segment])).select("record").collect().to_series():
                yield decode_record(data, AttemptRecord)

    def attempt_parts(self, since: float | None = None, until: float | None = None) -> list[pl.LazyFrame]:
        """The same as typed columns, in at least one part of about a million rows.

        They have every attempt that waited or ran in [since, until), and may have others.
        """
        table = self.attempt_table
        groups = list(in_groups(table.between(since, until), _PART_ROWS)) or [[]]
        return [for_reports(standing(table.scan(group))) for group in groups]

    def attempt_frame(self, since: float | None = None, until: float | None = None) -> pl.LazyFrame:
        """Those parts as one."""
        table = self.attempt_table
        return for_reports(standing(table.scan(table.between(since, until))))


def _whole_seconds(since: float | None, until: float | None) -> tuple[int, int]:
    return math.ceil(min(since or 0, MAX_INT)), MAX_INT if until is None else math.ceil(min(until, MAX_INT))
