"""The changelog entry that says how far a partition has come, and in which format its state is."""

from collections.abc import Mapping

import msgspec

from streamperf.core.timers import Clock
from streamperf.errors import StreamperfError
from streamperf.model.codec import decode_record, encode_msgpack

STATE_VERSION = 1
PROGRESS_KEY = encode_msgpack(("progress",))


class Progress(msgspec.Struct, kw_only=True):
    v: int = STATE_VERSION
    partitions: int
    # The next offset of each input topic.
    offsets: dict[str, int] = {}
    clock: Clock = msgspec.field(default_factory=Clock)
    events: int = 0
    rejected: dict[str, int] = {}
    expired: int = 0


def read_progress(entries: Mapping[bytes, bytes], partitions: int) -> Progress:
    """Call this before reading any other entry: it refuses state that this code cannot use."""
    if PROGRESS_KEY not in entries:
        return Progress(partitions=partitions)
    progress = decode_record(entries[PROGRESS_KEY], Progress, STATE_VERSION)
    if progress.partitions != partitions:
        raise StreamperfError(
            f"this cluster's state was built on {progress.partitions} partitions, and its topics now have "
            f"{partitions}. That would split jobs: start a new --cluster with the count you want."
        )
    progress.clock.ending = False  # the marker that began it will be read again
    return progress
