"""The JSON endpoints. Their types are also their validation and their OpenAPI document."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field

from streamperf.model.limits import MAX_INT, Name
from streamperf.model.records import AlertKind
from streamperf.query import capacity, explain, listing
from streamperf.query.alerts import Alerts, recent_alerts
from streamperf.query.collectors import CollectorRow
from streamperf.query.counters import LiveCounters
from streamperf.query.history import History, history_of
from streamperf.query.listing import JobFilter, Moment
from streamperf.query.lookup import find_job
from streamperf.query.reach import Reach
from streamperf.query.sources import Sources, Unavailable
from streamperf.query.usage.question import UsageQuestion
from streamperf.query.usage.rates import Rates
from streamperf.query.usage.report import UsageReport, usage_report
from streamperf.query.usage.utilisation import UtilisationQuestion, utilisation_report
from streamperf.sink.reader import NoSinkFolder, Percentiles

PREFIX = "/api/v1"

After = Annotated[str, Meta(max_length=3000, description="The `next` of the page before.")]
Start = Annotated[Moment | None, Meta(description="Unix seconds or ISO 8601. Default: the history's start.")]
End = Annotated[Moment | None, Meta(description="Unix seconds or ISO 8601. Default: the history's end.")]


class Call(NamedTuple):
    """What an endpoint answers from. With a `viewer`, it must name no other owner's job."""

    sources: Sources
    viewer: str | None
    rates: Rates | None


class SourcesHealth(Struct):
    """`books` says whether the sink's folder has any history."""

    books: bool
    sink: Reach
    collectors: list[CollectorRow]


class NoQuery(Struct):
    pass


class HistoryQuery(Struct, kw_only=True):
    start: Start = field(name="from", default=None)
    end: End = field(name="to", default=None)
    window: Annotated[int, Meta(ge=60, le=10**11, description="Seconds. Default: enough to fit.")] | None = (
        None
    )
    limit: Annotated[int, Meta(ge=1, le=2000)] = 500
    known_only: Annotated[bool, Meta(description="No windows past `reach`, where the books end.")] = False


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


class ExplanationQuery(JobQuery, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=50_000, description="Of setbacks, and of stragglers.")] = (
        explain.MAX_LISTED
    )


class WorkunitsQuery(JobQuery, kw_only=True):
    rank: Annotated[int, Meta(ge=0, le=MAX_INT, description="Start the page at this one.")] | None = None
    task: Annotated[str | None, Meta(description="Only this task's.")] = None
    after: Annotated[int, Meta(ge=0, le=MAX_INT, description="The `next` of the page before.")] = 0
    limit: Annotated[int, Meta(ge=1, le=50_000)] = 1000


class PageQuery(Struct, kw_only=True):
    after: After = ""
    limit: Annotated[int, Meta(ge=1, le=20_000)] = 1000


class NodesQuery(PageQuery, kw_only=True):
    state: Literal["online", "draining", "offline", "unreachable", "unknown"] | None = None
    search: Annotated[str, Meta(description="With this text in the name.")] = ""
    order: Literal["name", "trouble"] = "name"


class PoolsQuery(PageQuery, kw_only=True):
    order: Literal["name", "short"] = "name"


class CsvQuery(UsageQuestion, kw_only=True):
    incomplete: Annotated[bool, Meta(description="Give the rows even if work is missing from them.")] = False


class AlertsQuery(Struct, kw_only=True):
    kind: AlertKind | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


async def counters(call: Call, query: NoQuery) -> LiveCounters:
    """The present values, and how old they are."""
    if (present := call.sources.counters.present()) is None:
        raise Unavailable(call.sources.counters.freshness().message)
    return present


async def sources(call: Call, query: NoQuery) -> SourcesHealth:
    """How far the sink's books reach, and how long ago each collector polled."""
    collectors = call.sources.collectors.rows(time.time())
    try:
        extent = await call.sources.ask_folder(lambda folder: folder.extent())
        return SourcesHealth(extent is not None, await call.sources.sink_reach(), collectors)
    except NoSinkFolder as error:
        return SourcesHealth(False, Reach(None, True, str(error)), collectors)


async def history(call: Call, query: HistoryQuery) -> History:
    """The counters by window. `from`, `to` and `window` are multiples of 60.

    Without `window`, one is chosen that fits the range into `limit`, and `from` moves back to a multiple of it.
    """
    return await history_of(call.sources, query.start, query.end, query.window, query.limit, query.known_only)


async def percentiles(call: Call, query: PercentilesQuery) -> Percentiles:
    """The wait and response times of the sealed jobs that ended in a range. By default p50, p90 and p99."""
    points = [int(point) if point.is_integer() else point for point in query.point] or [50, 90, 99]
    return await call.sources.ask_folder(lambda books: books.percentiles(query.start, query.end, points))


async def jobs(call: Call, query: JobsQuery) -> listing.JobList:
    """Open jobs, the newest first, and then ended ones, the latest first."""
    return await listing.list_jobs(call.sources, query, query.after, query.limit, viewer=call.viewer)


async def job(call: Call, query: ExplanationQuery) -> explain.Explanation:
    """Where one job's time went, and what to request next time."""
    return await explain.explain_job(
        call.sources, query.id, query.serial, viewer=call.viewer, limit=query.limit
    )


async def workunits(call: Call, query: WorkunitsQuery) -> explain.Workunits:
    """One job's workunits with their attempts, by task and rank."""
    detail = await find_job(call.sources, query.id, query.serial, viewer=call.viewer)
    return await asyncio.to_thread(
        explain.page_of_workunits, detail, time.time(), query.task, query.after, query.limit, query.rank
    )


async def nodes(call: Call, query: NodesQuery) -> capacity.Nodes:
    """The nodes, with the cores and GPUs that attempts hold on each."""
    return await capacity.list_nodes(
        call.sources, query.state, query.after, query.limit, query.search, query.order
    )


async def pools(call: Call, query: PoolsQuery) -> capacity.Pools:
    """The pools, against their guarantees."""
    return await capacity.list_pools(call.sources, query.after, query.limit, query.order)


async def waiting(call: Call, query: NoQuery) -> capacity.Waiting:
    """How many workunits are queued for each of the scheduler's reasons, and how many are suspended."""
    return await capacity.waiting_of(call.sources)


async def alerts(call: Call, query: AlertsQuery) -> Alerts:
    """The latest alerts, the newest first."""
    return await recent_alerts(call.sources, query.limit, query.kind, viewer=call.viewer)


async def usage(call: Call, query: UsageQuestion) -> UsageReport:
    """What was used, wasted and waited, by any keys and periods. Amounts are seconds."""
    return await usage_report(call.sources, query, call.rates, viewer=call.viewer)


async def utilisation(call: Call, query: UtilisationQuestion) -> UsageReport:
    """Used against available core and GPU time, with down time apart."""
    return await utilisation_report(call.sources, query)


ENDPOINTS: dict[str, Callable[[Call, Any], Awaitable[Struct]]] = {
    f"{PREFIX}/{endpoint.__name__}": endpoint
    for endpoint in (
        *(counters, sources, history, percentiles, nodes, pools, waiting, utilisation),
        *(jobs, job, workunits, alerts, usage),
    )
}
