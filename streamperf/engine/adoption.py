"""Going on with a partition's topics as a takeover finds them, and noting what was lost with them."""

import logging
from collections.abc import Mapping

from streamperf.core.progress import Progress
from streamperf.kafka.catalog import INPUT_TOPICS
from streamperf.kafka.extents import Extent
from streamperf.model.losses import Loss
from streamperf.settings import Settings

log = logging.getLogger(__name__)

PERF_TOPICS = ("work-perf", "task-perf", "job-perf")


def resume(extent: Extent, offset: int, topic_id: str | None) -> tuple[int, str | None]:
    """Where to go on with an input that was read up to `offset`, and its fate if it is not what it was."""
    if (topic_id or extent.topic_id) != extent.topic_id or (not topic_id and offset > extent.end):
        return extent.start, "was deleted and made again"
    if offset > extent.end:
        # Reading again from the start would bring back what a retraction has erased.
        return extent.end, f"was cut back from offset {offset} to {extent.end}"
    return offset, None


def adopt_topics(settings: Settings, progress: Progress, extents: Mapping[str, Extent], now: float) -> None:
    def note_loss(name: str, fate: str, advice: str) -> None:
        progress.losses[name] = Loss(now, f"Topic {settings.topic(name)} {fate}.", advice)
        log.warning("%s", progress.losses[name].message)

    for name in INPUT_TOPICS:
        offset, topic_id = progress.offsets.get(name, 0), progress.topic_ids.get(name)
        progress.offsets[name], fate = resume(extents[name], offset, topic_id)
        if fate:
            advice = "Publish or import the period before that again, since repeats change nothing."
            note_loss(name, f"{fate}, so what it held unread is lost", advice)
    for name in PERF_TOPICS:
        if progress.topic_ids.get(name) not in (None, extents[name].topic_id):
            advice = (
                "The books are whole. If subscribers need those rows, use `streamperf repair --copy-to NEW`."
            )
            note_loss(name, "was deleted and made again, so it lacks its earlier rows", advice)
    # Whatever the journal has past the last entry was aborted.
    progress.journal_offset = extents["journal"].end
    progress.topic_ids = {name: extent.topic_id for name, extent in extents.items()}
