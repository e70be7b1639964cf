"""Whether a partition's state and archive are what its last checkpoint left."""

from collections.abc import Mapping

from aiokafka import TopicPartition

from streamperf.core.archive import ArchiveIndex
from streamperf.core.progress import PROGRESS_KEY, Progress
from streamperf.errors import StreamperfError
from streamperf.kafka.connection import open_consumer
from streamperf.kafka.extents import Extent
from streamperf.kafka.records import read_partition
from streamperf.settings import Settings

AUDITED_TOPICS = ("state", "archive", "journal")
COPY_ADVICE = "`streamperf repair --copy-to NEW` makes a new cluster of all that Kafka still has."


class DamagedBooks(StreamperfError):
    """Going on would count something twice, or not at all."""

    def __init__(self, topic: str, partition: int, fate: str) -> None:
        super().__init__(
            f"The books are damaged: partition {partition} of topic {topic} {fate}. Restore all the cluster's "
            f"topics from one backup. Without one, {COPY_ADVICE}"
        )


def audit(
    settings: Settings,
    partition: int,
    entries: Mapping[bytes, bytes],
    progress: Progress,
    checksum: int,
    index: ArchiveIndex,
    extents: Mapping[str, Extent],
) -> None:
    """Raises DamagedBooks. `checksum` is of `entries`, and `extents` has the AUDITED_TOPICS."""

    def damaged(name: str, fate: str) -> DamagedBooks:
        return DamagedBooks(settings.topic(name), partition, fate)

    def is_another(name: str) -> bool:
        return progress.topic_ids.get(name, extents[name].topic_id) != extents[name].topic_id

    state, archive = extents["state"], extents["archive"]
    cut = f"has lost its records before offset {state.start}"
    if PROGRESS_KEY not in entries:
        if state.start:
            raise damaged("state", cut)
        # A partition's first checkpoint writes nothing but its state.
        if entries or archive.end or extents["journal"].start:
            raise damaged("state", "is empty although it has been worked on, so it was deleted")
    elif state.start if progress.checksum is None else progress.checksum != checksum:
        raise damaged("state", cut if state.start else "does not add up to what its last checkpoint wrote")
    if packs := index.offset_range():
        if is_another("archive") or archive.end < packs.stop:
            raise damaged("archive", "lacks the sealed jobs that were written to it, so it was deleted")
        if archive.start > packs.start:
            raise damaged("archive", f"has lost the sealed jobs before offset {archive.start}")


def has_lost_journal(progress: Progress, journal: Extent) -> bool:
    """Whether the journal was deleted or cut back since the checkpoint."""
    is_another = progress.topic_ids.get("journal", journal.topic_id) != journal.topic_id
    return is_another or journal.end < progress.journal_offset


async def audit_journal(settings: Settings, partition: int, progress: Progress, journal: Extent) -> None:
    """Raises DamagedBooks if there was a later checkpoint than the state's last. Only its owner can tell."""
    if progress.journal_offset < 0 or has_lost_journal(progress, journal):
        return
    place = TopicPartition(settings.topic("journal"), partition)
    start = max(journal.start, progress.journal_offset)
    # The marker of a commit takes an offset too.
    if journal.end <= start + 1:
        return
    async with open_consumer(settings, auto_offset_reset="earliest", fetch_max_wait_ms=20) as consumer:
        async for records in read_partition(consumer, place, 3 * settings.connect_timeout, start):
            # Importers of release 05851cc wrote here too, under keys.
            if any(record.key is None for record in records):
                fate = "lacks checkpoints that the journal has, so it was deleted or restored alone"
                raise DamagedBooks(settings.topic("state"), partition, fate)
