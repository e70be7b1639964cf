"""Turning a refusal into the record that reports it."""

from streamperf.model.intake import Refusal, preview
from streamperf.model.records import RECORD_VERSION, Rejected

# In JSON the bytes grow by a third, and the record must still fit.
MAX_KEPT_BYTES = 700_000


def rejected(
    refusal: Refusal,
    time: float,
    source: str,
    *,
    partition: int | None = None,
    offset: int | None = None,
    line: int | None = None,
) -> Rejected:
    return Rejected(
        v=RECORD_VERSION,
        time=time,
        kind=refusal.kind,
        reason=refusal.reason,
        source=source,
        partition=partition,
        offset=offset,
        index=refusal.position,
        line=line,
        data=refusal.data[:MAX_KEPT_BYTES],
        preview=preview(refusal.data),
        truncated=len(refusal.data) > MAX_KEPT_BYTES,
    )
