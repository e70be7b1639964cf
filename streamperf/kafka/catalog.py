"""The topics of a cluster."""

from typing import Literal, NamedTuple

INPUT_TOPICS = ("events", "nodes")
# What the workers know is in these alone.
BOOKS_TOPICS = ("state", "archive", "rollup")
# An older cluster lacks these until a role that may create topics starts.
LATER_TOPICS = ("alerts", "collectors", "workers")


class Topic(NamedTuple):
    # Whether it has the cluster's number of partitions, or one.
    partitioned: bool
    # `stream` keeps records for the `retention` setting, and `table` the latest of each key for ever.
    # `changelog` is a table that is compacted early, because every takeover reads it whole.
    keeps: Literal["stream", "table", "changelog"]
    purpose: str


TOPICS = {
    "events": Topic(True, "stream", "input: job, task and work events"),
    "nodes": Topic(True, "stream", "input: node and pool events"),
    "work-perf": Topic(True, "table", "one record per ended workunit"),
    "task-perf": Topic(True, "table", "one record per ended task"),
    "job-perf": Topic(True, "table", "one record per ended job"),
    "accounting": Topic(True, "stream", "one record per sealed attempt"),
    "counters": Topic(False, "stream", "the present values"),
    "windows": Topic(False, "table", "one record per minute"),
    "alerts": Topic(True, "stream", "one record per failed, lost or slow attempt, and per unreachable node"),
    "rejected": Topic(True, "stream", "what was refused"),
    "state": Topic(True, "changelog", "internal: open jobs, nodes, pools and the archive's index"),
    "archive": Topic(True, "table", "internal: sealed jobs"),
    "journal": Topic(True, "stream", "internal: what the sink writes"),
    "partials": Topic(False, "stream", "internal: each partition's share of the counters"),
    "rollup": Topic(False, "changelog", "internal: the sum of those shares"),
    "imports": Topic(False, "changelog", "internal: how far each followed file has been read"),
    "sinks": Topic(False, "changelog", "internal: each sink's progress"),
    "collectors": Topic(False, "changelog", "internal: each collector's last poll"),
    "workers": Topic(False, "changelog", "internal: each worker's last word, and the operator's orders"),
}
