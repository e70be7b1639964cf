from streamperf.query.counters import Freshness, LatestCounters
from streamperf.query.counters import LiveCounters as Present

__all__ = ["Freshness", "LatestCounters", "Present"]
