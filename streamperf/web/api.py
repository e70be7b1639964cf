"""The JSON endpoints. Their types are also their validation and their OpenAPI document."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from streamperf.model.limits import MAX_INT, Name
from streamperf.query import capacity, explain, listing
from streamperf.query.counters import LiveCounters
from streamperf.query.history import History, history_page
from streamperf.query.listing import JobFilter, Moment
from streamperf.query.lookup import find_job
from streamperf.query.sources import Sources, Unavailable
from streamperf.sink.reader import Percentiles

PREFIX = "/api/v1"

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


class PercentilesQuery(Struct, kw_only=True):
    start: Start = field(name="from", default=None)
    end: End = field(name="to", default=None)
    point: Annotated[list[Annotated[float, Meta(ge=0, le=100)]], Meta(max_length=101)] = []


class JobsQuery(JobFilter, kw_only=True):
    after: After = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class JobQuery(Struct, kw_only=True):
    id: Annotated[Name, Meta(description="The job's id, or its scheduler's number.")]
    serial: Annotated[int, Meta(ge=0, le=MAX_INT, description="Among jobs that shared the id.")] | None = None


class WorkunitsQuery(JobQuery, kw_only=True):
    task: Annotated[str | None, Meta(description="Only this task's.")] = None
    after: Annotated[int, Meta(ge=0, le=MAX_INT, description="The `next` of the page before.")] = 0
    limit: Annotated[int, Meta(ge=1, le=50_000)] = 1000


class PageQuery(Struct, kw_only=True):
    after: After = ""
    limit: Annotated[int, Meta(ge=1, le=20_000)] = 1000


class NodesQuery(PageQuery, kw_only=True):
    state: Literal["online", "draining", "offline", "unreachable", "unknown"] | None = None


async def counters(sources: Sources, query: NoQuery) -> LiveCounters:
    """The present values, and how old they are."""
    if (present := sources.counters.present()) is None:
        raise Unavailable(sources.counters.freshness().message)
    return present


async def history(sources: Sources, query: HistoryQuery) -> History:
    """The counters by window. `from`, `to` and `window` are multiples of 60.

    Without `window`, one is chosen that fits the range into `limit`, and `from` moves back to a multiple of it.
    """
    return await sources.ask_folder(
        lambda f: history_page(f, query.start, query.end, query.window, query.limit)
    )


async def percentiles(sources: Sources, query: PercentilesQuery) -> Percentiles:
    """The wait and response times of the sealed jobs that ended in a range. By default p50, p90 and p99."""
    points = [int(point) if point.is_integer() else point for point in query.point] or [50, 90, 99]
    return await sources.ask_folder(lambda books: books.percentiles(query.start, query.end, points))


async def jobs(sources: Sources, query: JobsQuery) -> listing.JobList:
    """Open jobs, the newest first, and then ended ones, the latest first."""
    return await listing.list_jobs(sources, query, query.after, query.limit)


async def job(sources: Sources, query: JobQuery) -> explain.Explanation:
    """Where one job's time went."""
    return await asyncio.to_thread(
        explain.explain, await find_job(sources, query.id, query.serial), time.time()
    )


async def workunits(sources: Sources, query: WorkunitsQuery) -> explain.Workunits:
    """One job's workunits with their attempts, by task and rank."""
    detail = await find_job(sources, query.id, query.serial)
    return await asyncio.to_thread(
        explain.page_of_workunits, detail, time.time(), query.task, query.after, query.limit
    )


async def nodes(sources: Sources, query: NodesQuery) -> capacity.Nodes:
    """The nodes by name, with the cores that attempts hold on each."""
    return await capacity.list_nodes(sources, query.state, query.after, query.limit)


async def pools(sources: Sources, query: PageQuery) -> capacity.Pools:
    """The pools by name, against their guarantees."""
    return await capacity.list_pools(sources, query.after, query.limit)


ENDPOINTS: dict[str, Callable[[Sources, Any], Awaitable[Struct]]] = {
    f"{PREFIX}/{endpoint.__name__}": endpoint
    for endpoint in (counters, history, percentiles, jobs, job, workunits, nodes, pools)
}
