"""Making the roll-up anew from the books, after it has missed some of the partitions' shares."""

from streamperf.core.rollup import Rollup, Share, condense
from streamperf.model.losses import Loss
from streamperf.settings import Settings
from streamperf.state.books import open_books


async def recount(settings: Settings, former: Rollup, now: float) -> Rollup:
    """It goes on with the windows of `former`, and passes over the shares that it already holds."""
    rollup = Rollup(base=former.base, closed=former.closed, published=former.published, revised=True)
    async with open_books(settings) as books:
        for partition in range(books.partitions):
            snapshot = await books.snapshot(partition, upgraded=True)
            async for entry in snapshot.restate():
                rollup.add_deltas(condense(entry.deltas, former.closed or now))
            progress = snapshot.progress
            counts = progress.events, progress.rejected, progress.expired
            rollup.add(Share(partition, "", 0.0, 0.0, 0, *counts, sent=progress.sent))
            if snapshot.forgot:
                rollup.loss = Loss(
                    now,
                    "The live counters were counted anew, without the jobs that release 05851cc had forgotten.",
                    "Their totals of ended jobs are too low. The sink's history is not affected.",
                )
    return rollup
