from streamperf.query.cluster import LiveCluster as ClusterView
from streamperf.query.cluster import natural

__all__ = ["ClusterView", "natural"]
