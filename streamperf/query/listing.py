"""Choosing jobs, and paging through them in one order: open ones by newest, then ended ones by latest."""

import base64
import heapq
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.model.codec import decode_record
from streamperf.model.counters import STATES
from streamperf.model.records import JobPerf
from streamperf.query.cluster import LiveCluster
from streamperf.query.feed import open_feed
from streamperf.query.sources import Sources, Unavailable
from streamperf.query.summaries import JobRow, State, may_see, row_of_record
from streamperf.settings import Settings
from streamperf.sink.reader import BadQuery, FolderReader, NoSinkFolder

Moment = Annotated[float, Meta(ge=0, lt=1e11)]

_ALIASES = {"open": STATES[:3], "ended": STATES[3:]}
_EXACT = ("owner", "name", "queue", "account", "source")
# While the sink is behind, so many offsets of each partition of `job-perf` stand in for it.
_STAND_IN = 2000


class Position(NamedTuple):
    """A job's place in the list. Sealing does not change it. The time and the generation are negated."""

    inexact: bool
    ended: bool
    time: float
    job: str
    generation: int


class JobFilter(Struct, kw_only=True):
    state: Annotated[list[State | Literal["open", "ended"]], Meta(description="In any of these states.")] = []
    owner: Annotated[str | None, Meta(description="With exactly this owner.")] = None
    name: Annotated[str | None, Meta(description="With exactly this name.")] = None
    queue: Annotated[str | None, Meta(description="In exactly this queue.")] = None
    account: Annotated[str | None, Meta(description="With exactly this account.")] = None
    source: Annotated[str | None, Meta(description="From exactly this source.")] = None
    search: Annotated[
        str, Meta(description="With this text in the id, number, name or owner. Whole matches come first.")
    ] = ""
    since: Annotated[Moment | None, Meta(description="Still open, or ended at this time or later.")] = None
    until: Annotated[Moment | None, Meta(description="Ended before this time.")] = None
    pool: Annotated[str | None, Meta(description="Open, and in this pool.")] = None
    node: Annotated[str | None, Meta(description="With work running on this node.")] = None
    reason: Annotated[str | None, Meta(description="Waiting, for exactly this reason.")] = None
    suspended: Annotated[bool, Meta(description="With suspended work.")] = False
    stuck: Annotated[bool, Meta(description="With work on an unreachable node, or past its req_time.")] = (
        False
    )

    def states(self) -> set[str]:
        states = {state for given in self.state or STATES for state in _ALIASES.get(given, [given])}
        if self.stuck or self.suspended or {self.pool, self.node, self.reason} != {None}:
            states -= set(_ALIASES["ended"])
        return states - set(_ALIASES["open"]) if self.until is not None else states

    def ended_states(self) -> set[str]:
        return self.states() - set(_ALIASES["open"])

    def exact(self) -> dict[str, Any]:
        return {key: value for key in _EXACT if (value := getattr(self, key)) is not None}

    def admits(self, row: JobRow) -> bool:
        """By all that a row shows, but its state."""
        if any(getattr(row, key) != value for key, value in self.exact().items()):
            return False
        until = 1e11 if self.until is None else self.until
        # Whole seconds, as in the folder, so that sealing moves no job across a bound.
        if row.end is not None and not (self.since or 0) <= int(row.end) < until:
            return False
        return not self.search or any(self.search.casefold() in text for text in _searched(row))

    def position(self, row: JobRow) -> Position:
        inexact = bool(self.search) and self.search.casefold() not in _searched(row)
        time = (row.queued or 0) if row.end is None else int(row.end)
        return Position(inexact, row.end is not None, -time, row.job, -row.generation)


def _searched(row: JobRow) -> list[str]:
    return [text.casefold() for text in (row.job, row.job_number, row.name, row.owner)]


class JobList(Struct):
    """`next` is the `after` of the next page. `warning` says what is missing, while a source cannot be read."""

    jobs: list[JobRow]
    next: str | None
    time: float = 0.0
    warning: str = ""


async def list_jobs(
    sources: Sources, wanted: JobFilter, after: str = "", limit: int = 100, *, viewer: str | None = None
) -> JobList:
    """Open jobs, the newest first, and then ended ones, the latest first. A viewer gets their own."""
    now, start = time.time(), read_cursor(after)
    if viewer is not None:
        if not may_see(viewer, viewer if wanted.owner is None else wanted.owner):
            return JobList([], None, now)
        wanted = replace(wanted, owner=viewer)
    states, warnings = wanted.ended_states(), []
    rows: list[JobRow] = []
    held: set[tuple[str, int]] = set()
    try:
        rows, held = await sources.ask_cluster(
            lambda cluster: (
                unsealed_jobs(cluster, wanted, now, start, limit + 1),
                {(job.id, job.generation) for job in cluster.jobs.values()},
            )
        )
    except Unavailable as error:
        warnings.append(f"Open jobs are missing: {error}")

    def is_outdated(row: JobRow) -> bool:
        """A job that was reopened or retracted has its former revision among the sealed."""
        return (row.job, row.generation) in held

    async def from_kafka(last: int) -> list[JobRow]:
        ended = await ended_in_kafka(
            sources.settings, lambda row: row.state in states and wanted.admits(row), last
        )
        return [row for row in ended if not is_outdated(row) and (not start or wanted.position(row) > start)]

    def from_folder(folder: FolderReader) -> list[JobRow]:
        listed = {(row.job, row.generation) for row in rows}
        sealed = sealed_jobs(folder, wanted, start, limit + 1)
        unlisted = (row for row in sealed if not is_outdated(row) and (row.job, row.generation) not in listed)
        return list(islice(unlisted, limit + 1))

    is_full = len(rows) > limit and not wanted.search and rows[-1].end is None
    if states and not is_full and sources.folder is None:
        rows += await from_kafka(0)
    elif states and not is_full:
        try:
            if (reach := await sources.sink_reach()).behind:
                warnings.append(reach.message)
                with suppress(StreamperfError):
                    rows += await from_kafka(_STAND_IN)
            rows += await sources.ask_folder(from_folder)
        except NoSinkFolder as error:
            warnings.append(f"Sealed jobs are missing: {error}")
    rows.sort(key=wanted.position)
    cursor = msgspec.json.encode(wanted.position(rows[limit - 1])) if len(rows) > limit else None
    return JobList(
        rows[:limit], base64.urlsafe_b64encode(cursor).decode() if cursor else None, now, " ".join(warnings)
    )


async def ended_in_kafka(
    settings: Settings, keep: Callable[[JobRow], bool], last: int = 0, raw_id: str | None = None
) -> list[JobRow]:
    """The rows that stand in `job-perf`, or in its `last` offsets, that are to be kept or have this raw id."""
    rows: dict[bytes, JobRow] = {}
    async with open_feed(settings, "job-perf") as feed:
        async for _, records in feed.backlog(last):
            for record in records:
                rows.pop(record.key, None)
                if record.value:
                    row = row_of_record(perf := decode_record(record.value, JobPerf))
                    if keep(row) or (raw_id is not None and raw_id in _raw_ids(perf)):
                        rows[record.key] = row
    return list(rows.values())


def _raw_ids(perf: JobPerf) -> Iterator[str]:
    every = (perf.attrs, *(work.attrs for work in perf.work_stats.values()))
    return (str(attrs["raw_id"]) for attrs in every if attrs and "raw_id" in attrs)


def unsealed_jobs(
    cluster: LiveCluster,
    wanted: JobFilter,
    now: float,
    after: Position | None = None,
    limit: int | None = None,
) -> list[JobRow]:
    states = wanted.states()

    # A pass for each filter that is given, because the usual question has none and there may be 100,000 jobs.
    jobs = [
        (job, row) for job in cluster.jobs.values() if (row := job.row) is not None and row.state in states
    ]
    if wanted.search or wanted.exact() or {wanted.since, wanted.until} != {None}:
        jobs = [(job, row) for job, row in jobs if wanted.admits(row)]
    if wanted.pool is not None:
        jobs = [(job, row) for job, row in jobs if job.pool == wanted.pool]
    if wanted.node is not None:
        jobs = [(job, row) for job, row in jobs if any(wanted.node in run.names() for run in job.running())]
    if wanted.reason is not None:
        jobs = [(job, row) for job, row in jobs if job.is_waiting() and row.reason == wanted.reason]
    if wanted.suspended:
        jobs = [(job, row) for job, row in jobs if job.activity.suspended]
    if wanted.stuck:
        jobs = [(job, row) for job, row in jobs if cluster.why_stuck(job, now)]
    if after is not None:
        jobs = [(job, row) for job, row in jobs if wanted.position(row) > after]
    first = heapq.nsmallest(limit or len(jobs), jobs, key=lambda pair: wanted.position(pair[1]))
    return [cluster.listed(job, now) for job, _ in first]


def sealed_jobs(
    folder: FolderReader, wanted: JobFilter, after: Position | None = None, at_once: int = 1000
) -> Iterator[JobRow]:
    for inexact in (False, True) if wanted.search else (False,):
        if after and after.inexact > inexact:
            continue
        cursor = None
        if after and after.inexact == inexact and after.ended:
            cursor = int(-after.time), after.job, -after.generation
        size = at_once
        while True:
            page = folder.jobs(
                **wanted.exact(),
                status=sorted(wanted.ended_states()),
                search=wanted.search,
                exact=not inexact,
                since=wanted.since,
                until=wanted.until,
                after=cursor,
                limit=size,
            )
            yield from map(row_of_record, page.jobs)
            if (cursor := page.next) is None:
                break
            size = min(4 * size, 100_000)


def read_cursor(after: str | None) -> Position | None:
    with suppress(ValueError, msgspec.DecodeError):
        start = msgspec.json.decode(base64.urlsafe_b64decode(after), type=Position) if after else None
        if start is None or max(abs(start.time), abs(start.generation)) < 1e11:
            return start
    raise BadQuery("`after` is not the `next` of an earlier page")
