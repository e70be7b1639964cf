"""Stated limits, and the constrained types that hold them."""

from typing import Annotated

from msgspec import Meta

MAX_RECORD_BYTES = 1_048_576
# What we write stays below this, which leaves room for the key and Kafka's own framing.
MAX_VALUE_BYTES = 1_000_000
MAX_NAME_BYTES = 1024
MAX_ATTRS_BYTES = 65_536
MAX_WORKUNITS = 250_000
# Of a workunit's attempts and its measurements, an attempt's suspensions, and a job's or node's retractions.
MAX_REPEATED = 10_000
# Of a job's events together, and of what all its records repeat: its id and its submit's attrs.
MAX_JOB_BYTES = 256 * 2**20
MAX_ATTEMPT_SECONDS = 5 * 365 * 86_400
# The bad events of one record that are reported singly.
MAX_REFUSALS = 1000
MAX_FUTURE_SECONDS = 86_400
MAX_CORES = 100_000_000
MAX_GPUS = 1_000_000
MAX_INT = 2**63 - 1
MAX_AMOUNT = 1e30
MAX_DURATION = 1e12
# An attempt or a node is given up after missing this many.
SILENT_HEARTBEATS = 3

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_BYTES)]
Count = Annotated[int, Meta(ge=0, le=MAX_INT)]
Integer = Annotated[int, Meta(ge=-MAX_INT, le=MAX_INT)]
Cores = Annotated[int, Meta(ge=0, le=MAX_CORES)]
# Bounded floats also keep out NaN and infinity.
Amount = Annotated[float, Meta(ge=0, le=MAX_AMOUNT)]
Duration = Annotated[float, Meta(ge=0, le=MAX_DURATION)]
Period = Annotated[float, Meta(gt=0, le=1e9)]
