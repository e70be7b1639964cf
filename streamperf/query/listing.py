"""Choosing jobs, and paging through them in one order: open ones by newest, then ended ones by latest."""

import base64
import heapq
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from streamperf.model.codec import decode_record
from streamperf.model.counters import STATES
from streamperf.model.records import JobPerf
from streamperf.query.cluster import LiveCluster
from streamperf.query.feed import open_feed
from streamperf.query.sources import Sources, Unavailable
from streamperf.query.summaries import JobRow, State, row_of_record
from streamperf.settings import Settings
from streamperf.sink.reader import BadQuery, FolderReader, NoSinkFolder

Moment = Annotated[float, Meta(ge=0, lt=1e11)]

# Whether the job has ended, then its time and its serial, both negated, and its id.
Position = tuple[bool, float, int, str]

_ALIASES = {"open": STATES[:3], "ended": STATES[3:]}


class JobFilter(Struct, kw_only=True):
    state: Annotated[list[State | Literal["open", "ended"]], Meta(description="In any of these states.")] = []
    owner: Annotated[str | None, Meta(description="With exactly this owner.")] = None
    name: Annotated[str | None, Meta(description="With exactly this name.")] = None
    search: Annotated[str, Meta(description="With this text in the id, number, name or owner.")] = ""
    since: Annotated[Moment | None, Meta(description="Still open, or ended at this time or later.")] = None
    until: Annotated[Moment | None, Meta(description="Ended before this time.")] = None
    pool: Annotated[str | None, Meta(description="Open, and in this pool.")] = None
    node: Annotated[str | None, Meta(description="With work running on this node.")] = None
    stuck: Annotated[bool, Meta(description="With work on an unreachable node, or past its req_time.")] = (
        False
    )

    def states(self) -> set[str]:
        states = {state for given in self.state or STATES for state in _ALIASES.get(given, [given])}
        if self.stuck or self.pool is not None or self.node is not None:
            states -= set(_ALIASES["ended"])
        return states - set(_ALIASES["open"]) if self.until is not None else states

    def ended_states(self) -> set[str]:
        return self.states() - set(_ALIASES["open"])

    def admits(self, row: JobRow) -> bool:
        """By all that a row shows, but its state."""
        if self.owner not in (None, row.owner) or self.name not in (None, row.name):
            return False
        if row.end is not None and not (self.since or 0) <= row.end < (
            1e11 if self.until is None else self.until
        ):
            return False
        return (
            not self.search
            or self.search.lower() in f"{row.job}\n{row.job_number}\n{row.name}\n{row.owner}".lower()
        )


class JobList(Struct):
    """`next` is the `after` of the next page. `warning` says what is missing, while a source cannot be read."""

    jobs: list[JobRow]
    next: str | None
    time: float = 0.0
    warning: str = ""


async def list_jobs(sources: Sources, wanted: JobFilter, after: str = "", limit: int = 100) -> JobList:
    """Open jobs, the newest first, and then ended ones, the latest first."""
    now, start = time.time(), read_cursor(after)
    unsealed: list[JobRow] = []
    held: Container[str] = ()

    def page_with(sealed: Iterable[JobRow]) -> JobList:
        # A job that was reopened has its former revision among the sealed.
        return page_of(unsealed, (row for row in sealed if row.job not in held), limit)

    with suppress(Unavailable):
        unsealed, held = await sources.ask_cluster(
            lambda cluster: (unsealed_jobs(cluster, wanted, now, start, limit + 1), cluster.jobs)
        )
    warning = sources.kafka_problem and f"Open jobs are missing: {sources.kafka_problem}"
    if sources.folder is None and (states := wanted.ended_states()):
        ended = await ended_in_kafka(sources.settings, lambda row: row.state in states and wanted.admits(row))
        page = page_with(sorted(ended, key=position))
    else:
        try:
            page = await sources.ask_folder(lambda folder: page_with(sealed_jobs(folder, wanted, start)))
        except NoSinkFolder as error:
            page, warning = page_with(()), warning or f"Sealed jobs are missing: {error}"
    return JobList(page.jobs, page.next, now, warning)


async def ended_in_kafka(settings: Settings, keep: Callable[[JobRow], bool]) -> list[JobRow]:
    """The rows that stand in the table `job-perf`."""
    rows: dict[bytes, JobRow] = {}
    async with open_feed(settings, "job-perf") as feed:
        async for _, records in feed.backlog():
            for record in records:
                if record.value and keep(row := row_of_record(decode_record(record.value, JobPerf))):
                    rows[record.key] = row
                else:
                    rows.pop(record.key, None)
    return list(rows.values())


def position(row: JobRow) -> Position:
    if row.end is None:
        return False, -(row.queued or 0), 0, row.job
    return True, -int(row.end), 0, row.job


def unsealed_jobs(
    cluster: LiveCluster,
    wanted: JobFilter,
    now: float,
    after: Position | None = None,
    limit: int | None = None,
) -> list[JobRow]:
    states = wanted.states()

    # A pass for each filter that is given, because the usual question has none and there may be 100,000 jobs.
    jobs = cluster.jobs
    rows = [row for job in jobs.values() if (row := job.row) is not None and row.state in states]
    if wanted.search or {wanted.owner, wanted.name, wanted.since, wanted.until} != {None}:
        rows = list(filter(wanted.admits, rows))
    if wanted.pool is not None:
        rows = [row for row in rows if jobs[row.job].pool == wanted.pool]
    if wanted.node is not None:
        rows = [row for row in rows if any(wanted.node in run.nodes for run in jobs[row.job].running())]
    if wanted.stuck:
        rows = [row for row in rows if cluster.why_stuck(jobs[row.job], now)]
    if after is not None:
        rows = [row for row in rows if position(row) > after]
    first = heapq.nsmallest(limit or len(rows), rows, key=position)
    return [cluster.listed(jobs[row.job], now) for row in first]


def sealed_jobs(folder: FolderReader, wanted: JobFilter, after: Position | None = None) -> Iterator[JobRow]:
    def with_status(status: str | None) -> Iterator[JobRow]:
        cursor = (int(-after[1]), after[3], 0) if after and after[0] else None
        while True:
            page = folder.jobs(
                owner=wanted.owner,
                name=wanted.name,
                status=status,
                search=wanted.search,
                since=wanted.since,
                until=wanted.until,
                after=cursor,
                limit=128,
            )
            yield from map(row_of_record, page.jobs)
            if (cursor := page.next) is None:
                return

    states = wanted.ended_states()
    return heapq.merge(*map(with_status, [None] if len(states) == 3 else sorted(states)), key=position)


def page_of(unsealed: list[JobRow], sealed: Iterable[JobRow], limit: int) -> JobList:
    """`sealed` is not read if open jobs fill the page."""
    rows = [row for row in unsealed if row.end is None][: limit + 1]
    ended = heapq.merge(unsealed[len(rows) :], sealed, key=position)
    rows += islice(ended, limit + 1 - len(rows))
    cursor = msgspec.json.encode(position(rows[limit - 1])) if len(rows) > limit else None
    return JobList(rows[:limit], base64.urlsafe_b64encode(cursor).decode() if cursor else None)


def read_cursor(after: str | None) -> Position | None:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(after), type=Position) if after else None
    except (ValueError, msgspec.DecodeError):
        raise BadQuery("`after` is not the `next` of an earlier page") from None
