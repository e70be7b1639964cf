"""The changelog entry that says how far a partition has come, and in which format its state is."""

from collections.abc import Mapping

import msgspec

from streamperf.core.rollup import SENT_AT_UPGRADE
from streamperf.core.timers import Clock
from streamperf.errors import StreamperfError
from streamperf.model.codec import decode_record, encode_msgpack
from streamperf.model.losses import Loss

STATE_VERSION = 2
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
    # Of all the other entries. Version 1 has none of the fields from here on.
    checksum: int | None = None
    # By the topic's name. A topic that was deleted and made again has another id.
    topic_ids: dict[str, str] = {}
    # Where the journal goes on, and the mark that its next entry follows. -1 is unknown.
    journal_offset: int = -1
    mark: int = -1
    # How many deltas the roll-up has been sent.
    sent: int = SENT_AT_UPGRADE
    # When `offsets` last moved or had nowhere to go, and how many owners in a row have got nowhere.
    moved_at: float = 0.0
    tries: int = 0
    # The record that was being read alone when an owner ended, as TOPIC:PARTITION:OFFSET.
    suspect: str = ""
    # The latest of each topic.
    losses: dict[str, Loss] = {}
    # Whether version 1 had forgotten sealed jobs before the upgrade.
    forgot: bool = False
    # Set from the upgrade until the archive has a mark for each of those.
    may_have_forgotten: bool = False


def read_progress(entries: Mapping[bytes, bytes], partitions: int) -> Progress:
    """Call this before reading any other entry: it refuses state that this code cannot use."""
    if PROGRESS_KEY not in entries:
        return Progress(partitions=partitions, journal_offset=0, mark=0, sent=0)
    progress = decode_record(entries[PROGRESS_KEY], Progress, STATE_VERSION)
    if progress.partitions != partitions:
        raise StreamperfError(
            f"this cluster's state was built on {progress.partitions} partitions, and its topics now have "
            f"{partitions}. That would split jobs: start a new --cluster with the count you want."
        )
    progress.clock.ending = False  # the marker that began it will be read again
    return progress
