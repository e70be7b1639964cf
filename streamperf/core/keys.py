"""The archive's keys. A job's is its id, and any name may be one, so all others are longer than a name may be."""

from streamperf.model.limits import MAX_NAME_BYTES


def earlier_job_key(job_id: str, generation: int) -> str:
    return _long(f"job {generation} {job_id}")


def timeline_key(kind: str, name: str, start: float | None = None) -> str:
    """That of a closed page of a node's or a pool's history, or without `start` that of its last page."""
    return _long(f"{kind} {start} {name}")


def is_job_key(key: str) -> bool:
    """Whether it is that of the latest job with some id."""
    return len(key) <= MAX_NAME_BYTES


def holds_job(key: str) -> bool:
    return is_job_key(key) or key.lstrip().startswith("job ")


def job_id_of(key: str) -> str:
    return key if is_job_key(key) else key.lstrip().split(" ", 2)[2]


def _long(key: str) -> str:
    return key.rjust(MAX_NAME_BYTES + 1)
