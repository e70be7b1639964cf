"""The JSON endpoints. Their types are also their validation and their OpenAPI document."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from streamperf.model.limits import MAX_INT, Name
from streamperf.model.records import Window
from streamperf.query import listing
from streamperf.query.explain import Explanation, explain
from streamperf.query.job_runs import Workunit
from streamperf.query.listing import JobFilter, Moment
from streamperf.query.present import Present
from streamperf.query.rows import JobRow, NodeRow, PoolRow
from streamperf.query.view import ClusterView, natural
from streamperf.sink.reader import BadQuery, FolderReader, NoSinkFolder, Percentiles
from streamperf.web.sources import Sources, Unavailable

PREFIX = "/api/v1"
# Without `window`, the shortest of these that gives no more windows than `limit`.
WINDOWS = (*(60 * m for m in (1, 2, 5, 10, 15, 30)), *(3600 * h for h in (1, 2, 3, 6, 12)))
WINDOWS += tuple(86_400 * days for days in (1, 2, 4, 8, 16, 32, 64, 128, 384))

After = Annotated[str, Meta(max_length=3000, description="The `next` of the page before.")]
Start = Annotated[Moment | None, Meta(description="Unix seconds or ISO 8601. Default: the history's start.")]
End = Annotated[Moment | None, Meta(description="Unix seconds or ISO 8601. Default: the history's end.")]


class NoQuery(Struct):
    pass


class HistoryQuery(Struct, kw_only=True):
    start: Start = field(name="from", default=None)
    end: End = field(name="to", default=None)
    window: Annotated[int, Meta(ge=60, le=10**11, description="Seconds. Default: enough to fit.")] | None = (
        None
    )
    limit: Annotated[int, Meta(ge=1, le=2000)] = 500


class History(Struct):
    """`extent` is the span of all history, and `next` is the `from` of the next page."""

    window: int
    extent: tuple[int, int] | None
    windows: list[Window]
    next: int | None
    warning: str


class PercentilesQuery(Struct, kw_only=True):
    start: Start = field(name="from", default=None)
    end: End = field(name="to", default=None)
    point: Annotated[list[Annotated[float, Meta(ge=0, le=100)]], Meta(max_length=101)] = []


class JobsQuery(JobFilter, kw_only=True):
    after: After = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Jobs(Struct):
    """`warning` says what is missing, while Kafka or the sink's folder cannot be read."""

    jobs: list[JobRow]
    next: str | None
    time: float
    warning: str


class JobQuery(Struct, kw_only=True):
    id: Annotated[Name, Meta(description="The job's id, or its scheduler's number.")]
    serial: Annotated[int, Meta(ge=0, le=MAX_INT, description="Among jobs that shared the id.")] | None = None


class WorkunitsQuery(JobQuery, kw_only=True):
    task: Annotated[str | None, Meta(description="Only this task's.")] = None
    after: Annotated[int, Meta(ge=0, le=MAX_INT, description="The `next` of the page before.")] = 0
    limit: Annotated[int, Meta(ge=1, le=50_000)] = 1000


class Workunits(Struct):
    workunits: list[Workunit]
    total: int
    next: int | None
    time: float


class PageQuery(Struct, kw_only=True):
    after: After = ""
    limit: Annotated[int, Meta(ge=1, le=20_000)] = 1000


class NodesQuery(PageQuery, kw_only=True):
    state: Literal["online", "draining", "offline", "unreachable", "unknown"] | None = None


class Nodes(Struct):
    nodes: list[NodeRow]
    total: int
    next: str | None


class Pools(Struct):
    pools: list[PoolRow]
    total: int
    next: str | None


async def counters(sources: Sources, query: NoQuery) -> Present:
    """The present values, and how old they are."""
    if (present := sources.counters.present()) is None:
        raise Unavailable(sources.counters.freshness().message)
    return present


async def history(sources: Sources, query: HistoryQuery) -> History:
    """The counters by window. `from`, `to` and `window` are multiples of 60.

    Without `window`, one is chosen that fits the range into `limit`, and `from` moves back to a multiple of it.
    """

    def answer(books: FolderReader) -> History:
        minutes = books.extent()
        extent = (minutes[0], minutes[1] + 60) if minutes else None
        if any(bound % 60 for bound in (query.start, query.end, query.window) if bound):
            raise BadQuery("history is kept by the minute, so from, to and window must be multiples of 60")
        if extent is None and None in (query.start, query.end):
            return History(query.window or 60, None, [], None, books.caveat)
        first, last = extent or (0, 0)
        start = int(
            min(first, last if query.end is None else query.end) if query.start is None else query.start
        )
        end = int(max(last, start) if query.end is None else query.end)
        window = query.window or next(
            (w for w in WINDOWS if end - start <= w * (query.limit - 1)), WINDOWS[-1]
        )
        if query.start is None or query.window is None:
            start -= start % window
        stop = min(end, start + window * query.limit)
        windows = list(books.windows(start, stop, window))
        return History(window, extent, windows, stop if stop < end else None, books.caveat)

    return await sources.ask_books(answer)


async def percentiles(sources: Sources, query: PercentilesQuery) -> Percentiles:
    """The wait and response times of the sealed jobs that ended in a range. By default p50, p90 and p99."""
    points = [int(point) if point.is_integer() else point for point in query.point] or [50, 90, 99]
    return await sources.ask_books(lambda books: books.percentiles(query.start, query.end, points))


async def jobs(sources: Sources, query: JobsQuery) -> Jobs:
    """Open jobs, the newest first, and then ended ones, the latest first."""
    now, after = time.time(), listing.read_cursor(query.after)
    unsealed: list[JobRow] = []
    held: Iterable[str] = ()

    def from_view(view: ClusterView) -> tuple[list[JobRow], Iterable[str]]:
        return listing.unsealed_jobs(view, query, now, after, query.limit + 1), view.jobs

    def with_books(books: FolderReader) -> listing.JobList:
        # A job that was reopened has its former revision in the folder.
        sealed = (row for row in listing.sealed_jobs(books, query, after) if row.job not in held)
        return listing.page_of(unsealed, sealed, query.limit)

    with suppress(Unavailable):
        unsealed, held = await sources.ask_view(from_view)
    warning = sources.view_problem and f"Open jobs are missing: {sources.view_problem}"
    try:
        page = await sources.ask_books(with_books)
    except NoSinkFolder as error:
        page, warning = (
            listing.page_of(unsealed, (), query.limit),
            warning or f"Sealed jobs are missing: {error}",
        )
    return Jobs(page.jobs, page.next, now, warning)


async def job(sources: Sources, query: JobQuery) -> Explanation:
    """Where one job's time went."""
    return await asyncio.to_thread(explain, await sources.course(query.id, query.serial), time.time())


async def workunits(sources: Sources, query: WorkunitsQuery) -> Workunits:
    """One job's workunits with their attempts, by task and rank."""
    course = await sources.course(query.id, query.serial)
    works = [work for work in course.workunits if query.task in (None, work.task)]
    stop = query.after + query.limit
    return Workunits(works[query.after : stop], len(works), stop if stop < len(works) else None, time.time())


async def nodes(sources: Sources, query: NodesQuery) -> Nodes:
    """The nodes by name, with the cores that attempts hold on each."""
    rows = await sources.ask_view(ClusterView.nodes)
    if query.state is not None:
        rows = [
            r for r in rows if (not r.reachable if query.state == "unreachable" else r.state == query.state)
        ]
    return Nodes(*_page(rows, lambda row: row.node, query))


async def pools(sources: Sources, query: PageQuery) -> Pools:
    """The pools by name, against their guarantees."""
    record = sources.counters.record
    rows = await sources.ask_view(lambda view: view.pools(record.value["pools"] if record else {}))
    return Pools(*_page(rows, lambda row: row.pool, query))


def _page(rows: list[Any], name: Callable[[Any], str], query: PageQuery) -> tuple[list[Any], int, str | None]:
    start = bisect_right(rows, natural(query.after), key=lambda row: natural(name(row))) if query.after else 0
    page = rows[start : start + query.limit]
    return page, len(rows), name(page[-1]) if start + query.limit < len(rows) else None


ENDPOINTS: dict[str, Callable[[Sources, Any], Awaitable[Struct]]] = {
    f"{PREFIX}/{endpoint.__name__}": endpoint
    for endpoint in (counters, history, percentiles, jobs, job, workunits, nodes, pools)
}
