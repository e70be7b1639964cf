from streamperf.query.summaries import JobRow, NodeRow, PoolRow

__all__ = ["JobRow", "NodeRow", "PoolRow"]
