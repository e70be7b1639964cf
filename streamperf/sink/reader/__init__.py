"""Reading a sink's folder from any process, while the sink runs or not."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from streamperf.errors import StreamperfError
from streamperf.model.codec import decode_record
from streamperf.model.limits import MAX_INT
from streamperf.model.records import AttemptRecord, JobPerf, Window
from streamperf.sink import database
from streamperf.sink.database import SAMPLE_EVERY, FolderState, NoSinkFolder
from streamperf.sink.reader import history

__all__ = ["BadQuery", "FolderReader", "JobPage", "JobSummary", "NoSinkFolder", "Percentiles", "SealedJob"]

# Percentiles over more jobs than this come from the sample.
EXACT_JOBS = 200_000


class BadQuery(StreamperfError, ValueError):
    """A question that is wrong, whatever the folder holds."""


class JobSummary(msgspec.Struct):
    """A sealed job without its parts. What is unknown is 0 or empty, as in its JobPerf."""

    job: str
    job_number: str
    name: str
    owner: str
    status: str
    queued: int
    start: int
    end: int
    resp: int
    tasks: int
    workunits: int
    revision: int
    # Tells apart jobs that had the same id, one after the other was forgotten.
    serial: int


class JobPage(NamedTuple):
    jobs: list[JobSummary]
    # The `after` that gives the next page, if there is one.
    next: str | None


class SealedJob(NamedTuple):
    perf: JobPerf
    attempts: list[AttemptRecord]


class Percentiles(msgspec.Struct):
    """Seconds by percentile, by nearest rank. Unless `exact`, these and `jobs` come from a fixed sample."""

    jobs: int
    exact: bool
    wait: dict[float, int]
    response: dict[float, int]


class FolderReader:
    """The folder as it stood on entering: all answers agree, whatever the sink commits meanwhile.

    Entering is cheap. Leave soon, because SQLite's log grows for as long as a reader stays.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(database.explained(self.path))
            self._db = stack.enter_context(closing(database.open_for_reading(self.path)))
            self._db.execute("BEGIN")
            self.state: FolderState = database.load_state(self._db)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._resources.__exit__(*exception)

    @property
    def caveat(self) -> str:
        """What a reader of these answers must be told, if anything."""
        if not self.state.gaps:
            return ""
        return "Kafka's retention deleted records before the sink read them, so these books are incomplete"

    def extent(self) -> tuple[int, int] | None:
        """The starts of the first and the last minute in which a counter changed."""
        return history.extent(self._db)

    def pools(self) -> list[str]:
        return history.pools(self._db)

    def most_cores(self) -> int:
        """The highest `cores.total` at the end of any minute."""
        return history.most_cores(self._db)

    def windows(self, start: int, end: int, length: int) -> Iterator[Window]:
        """[start + k * length, ...) up to `end`, which cuts the last one short if need be.

        Windows that begin on whole hours or days (UTC) are the cheapest.
        """
        if start % 60 or end % 60 or length % 60 or length <= 0:
            raise BadQuery("history is kept by the minute, so a range and a window must be multiples of 60 s")
        if not 0 <= start <= end <= MAX_INT:
            raise BadQuery("a range must run forward, from 1970 at the earliest")
        return history.windows(self._db, start, end, length)

    def jobs(
        self,
        *,
        job: str | None = None,
        job_number: str | None = None,
        name: str | None = None,
        owner: str | None = None,
        status: str | None = None,
        search: str | None = None,
        since: float | None = None,
        until: float | None = None,
        after: str | None = None,
        limit: int = 100,
    ) -> JobPage:
        """Sealed jobs that ended in [since, until), the latest first.

        `search` finds text anywhere in the id, number, name or owner, in either ASCII case. It scans until the
        page is full. The other filters match exactly, and are indexed.
        """
        if not 0 < limit < MAX_INT:
            raise BadQuery("a page holds at least one job")
        # The most selective comes first, and its index is used. SQLite could only guess which that is.
        filters = [
            ("jobs_by_id", "job = ?", job),
            ("jobs_by_number" if job_number else "", "job_number = ?", job_number),
            ("jobs_by_name" if name else "", "name = ?", name),
            ("jobs_by_owner", "owner = ?", owner),
            ("jobs_by_status", "status = ?", status),
        ]
        filters = [(index, condition, value) for index, condition, value in filters if value is not None]
        index = next((f"INDEXED BY {index}" for index, _, _ in filters if index), "")
        conditions = ["end >= ?", "(end, serial) < (?, ?)", *(condition for _, condition, _ in filters)]
        # A partial index is used only by a query that repeats its condition.
        conditions += [
            f"{column} != ''" for column, text in (("job_number", job_number), ("name", name)) if text
        ]
        before: tuple[float, int] = min((MAX_INT if until is None else until, 0), _position(after))
        values: list[Any] = [since or 0, *before, *(value for _, _, value in filters)]
        if search:
            conditions.append(
                "instr(lower(job || x'0a' || job_number || x'0a' || name || x'0a' || owner), lower(?))"
            )
            values.append(search)
        rows = self._db.execute(
            f"SELECT {', '.join(JobSummary.__struct_fields__)} FROM jobs {index} WHERE {' AND '.join(conditions)} "
            "ORDER BY end DESC, serial DESC LIMIT ?",
            (*values, limit + 1),
        ).fetchall()
        jobs = [JobSummary(*row) for row in rows[:limit]]
        return JobPage(jobs, f"{jobs[-1].end}-{jobs[-1].serial}" if len(rows) > limit else None)

    def job(self, job: str, serial: int | None = None) -> SealedJob | None:
        """The latest sealed job with this id, or the one with this serial, and its attempts in key order."""
        rows = self._db.execute("SELECT serial, last_attempt FROM jobs WHERE job = ? ORDER BY serial", [job])
        marks: dict[int, int] = dict(rows)
        serial = max(marks, default=0) if serial is None else serial
        if serial not in marks:
            return None
        (perf,) = self._db.execute("SELECT perf FROM perfs WHERE serial = ?", [serial]).fetchone()
        earlier = max((mark for other, mark in marks.items() if other < serial), default=0)
        attempts = self._db.execute(
            "SELECT record FROM attempts WHERE job = ? AND +serial > ? AND +serial <= ? AND NOT withdrawn "
            "ORDER BY task, rank, attempt",
            (job, earlier, MAX_INT if serial == max(marks) else marks[serial]),
        )
        return SealedJob(
            decode_record(perf, JobPerf), [decode_record(data, AttemptRecord) for (data,) in attempts]
        )

    def attempts(self) -> Iterator[AttemptRecord]:
        """The latest revision of every attempt that still holds, in no set order."""
        for (data,) in self._db.execute("SELECT record FROM attempts WHERE NOT withdrawn"):
            yield decode_record(data, AttemptRecord)

    def percentiles(
        self, since: float | None = None, until: float | None = None, points: Sequence[float] = (50, 90, 99)
    ) -> Percentiles:
        """Wait (start - queued, of jobs that started) and response of the jobs that ended in [since, until)."""
        if not all(0 <= point <= 100 for point in points):
            raise BadQuery("a percentile lies between 0 and 100")
        bounds = (since or 0, MAX_INT if until is None else until)
        sample = "jobs INDEXED BY jobs_sample WHERE sampled AND end >= ? AND end < ?"
        (sampled,) = self._db.execute(f"SELECT count(*) FROM {sample}", bounds).fetchone()
        exact = sampled * SAMPLE_EVERY <= EXACT_JOBS
        jobs, waits, responses = self._db.execute(
            "SELECT count(*), json_group_array(max(0, start - queued)) FILTER (WHERE start AND queued), "
            "json_group_array(resp) FILTER (WHERE queued) "
            f"FROM {'jobs WHERE end >= ? AND end < ?' if exact else sample}",
            bounds,
        ).fetchone()
        return Percentiles(
            jobs if exact else jobs * SAMPLE_EVERY, exact, _ranked(waits, points), _ranked(responses, points)
        )


def _position(after: str | None) -> tuple[int, int]:
    if after is None:
        return MAX_INT, 0
    end, _, serial = after.partition("-")
    if not all(part.isascii() and part.isdigit() and len(part) < 19 for part in (end, serial)):
        raise BadQuery(f"{after!r} is not the `next` of an earlier page")
    return int(end), int(serial)


def _ranked(array: str, points: Sequence[float]) -> dict[float, int]:
    values = sorted(msgspec.json.decode(array, type=list[int]))
    return {point: values[max(0, int(-(-point * len(values) // 100)) - 1)] for point in points if values}
