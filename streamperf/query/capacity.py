"""The lists of nodes and pools, a page at a time."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from streamperf.query.cluster import LiveCluster, natural
from streamperf.query.sources import Sources
from streamperf.query.summaries import NodeRow, PoolRow


class Nodes(Struct):
    nodes: list[NodeRow]
    total: int
    next: str | None


class Pools(Struct):
    pools: list[PoolRow]
    total: int
    next: str | None


async def list_nodes(sources: Sources, state: str | None, after: str, limit: int) -> Nodes:
    rows = await sources.ask_cluster(LiveCluster.nodes)
    if state is not None:
        rows = [row for row in rows if (not row.reachable if state == "unreachable" else row.state == state)]
    return Nodes(*_page(rows, lambda row: row.node, after, limit))


async def list_pools(sources: Sources, after: str, limit: int) -> Pools:
    record = sources.counters.record
    rows = await sources.ask_cluster(lambda cluster: cluster.pools(record.value["pools"] if record else {}))
    return Pools(*_page(rows, lambda row: row.pool, after, limit))


def _page(
    rows: list[Any], name: Callable[[Any], str], after: str, limit: int
) -> tuple[list[Any], int, str | None]:
    start = bisect_right(rows, natural(after), key=lambda row: natural(name(row))) if after else 0
    page = rows[start : start + limit]
    return page, len(rows), name(page[-1]) if start + limit < len(rows) else None
