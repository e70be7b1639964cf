"""The lists of nodes and pools, a page at a time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from streamperf.query.cluster import LiveCluster, natural
from streamperf.query.sources import Sources
from streamperf.query.summaries import NodeRow, PoolRow
from streamperf.sink.reader import BadQuery

_TROUBLE = {"offline": 1, "draining": 2}


class Nodes(Struct):
    nodes: list[NodeRow]
    total: int
    next: str | None


class Pools(Struct):
    pools: list[PoolRow]
    total: int
    next: str | None


class Waiting(Struct):
    """The queued workunits by their scheduler's reason, the most first, and how many workunits are suspended."""

    reasons: dict[str, int]
    suspended: int


async def waiting_of(sources: Sources) -> Waiting:
    def count(cluster: LiveCluster) -> Waiting:
        reasons: Counter[str] = Counter()
        for job in cluster.jobs.values():
            if job.row and job.activity.queued:
                reasons[job.row.reason] += job.activity.queued
        return Waiting(
            dict(reasons.most_common()), sum(job.activity.suspended for job in cluster.jobs.values())
        )

    return await sources.ask_cluster(count)


async def list_nodes(
    sources: Sources,
    state: str | None,
    after: str,
    limit: int,
    search: str = "",
    order: Literal["name", "trouble"] = "name",
) -> Nodes:
    """By `trouble`, the unreachable come first, then the offline and the draining."""
    rows = await sources.ask_cluster(LiveCluster.nodes)
    if state is not None:
        rows = [row for row in rows if (not row.reachable if state == "unreachable" else row.state == state)]
    rows = [row for row in rows if search.casefold() in row.node.casefold()]
    rank = (lambda row: row.reachable * _TROUBLE.get(row.state, 3)) if order == "trouble" else None
    return Nodes(*_page(rows, lambda row: row.node, rank, after, limit))


async def list_pools(
    sources: Sources, after: str, limit: int, order: Literal["name", "short"] = "name"
) -> Pools:
    record = sources.counters.record
    rows = await sources.ask_cluster(lambda cluster: cluster.pools(record.value["pools"] if record else {}))
    rank = (lambda row: int(not row.short)) if order == "short" else None
    return Pools(*_page(rows, lambda row: row.pool, rank, after, limit))


def _page(
    rows: list[Any], name: Callable[[Any], str], rank: Callable[[Any], int] | None, after: str, limit: int
) -> tuple[list[Any], int, str | None]:
    """`rows` come by name. A cursor is the last row's name, after the digit of its rank if there is one."""

    def cursor(row: Any) -> str:
        return f"{rank(row)}{name(row)}" if rank else name(row)

    def place(text: str) -> object:
        return (text[0], natural(text[1:])) if rank else natural(text)

    if rank:
        if after and not after[0].isdigit():
            raise BadQuery("`after` is not the `next` of an earlier page")
        rows = sorted(rows, key=rank)
    start = bisect_right(rows, place(after), key=lambda row: place(cursor(row))) if after else 0  # type: ignore
    page = rows[start : start + limit]
    return page, len(rows), cursor(page[-1]) if start + limit < len(rows) else None
