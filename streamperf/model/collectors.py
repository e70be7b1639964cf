"""What a collector says of itself, on the topic `collectors`, and how it names nodes."""

from msgspec import Struct

REPORT_VERSION = 1


class CollectorReport(Struct, kw_only=True):
    """Sent after every poll, under the key `[source, host]`."""

    v: int = REPORT_VERSION
    source: str
    # `slurm` or `gridengine`.
    scheduler: str
    # The scheduler's own name, if it has one.
    cluster: str = ""
    host: str
    time: float
    # Seconds between polls, and how many the last one took.
    interval: float
    took: float = 0.0
    # When the last poll began in which nothing failed.
    polled: float | None = None
    # The runs that ended between these times have been published.
    since: float
    through: float
    backfilling: bool = False
    # Why the last poll failed, and what else the operator should know.
    error: str = ""
    notes: list[str] = []


def node_name(source: str, host: str) -> str:
    """Two clusters may each have an `n1`. Attempts name the bare host, and have the source in their attrs."""
    return f"{source}:{host}"
