"""Attempts, put together from their events, as far as comparing and counting them needs."""

from collections.abc import Iterable
from typing import NamedTuple

from streamperf.model.events import BaseEvent, WorkCheckout, WorkDeliver


class Run(NamedTuple):
    checkout: WorkCheckout
    deliver: WorkDeliver

    @property
    def seconds(self) -> int:
        """Its wall time, as the books have it."""
        stated = self.deliver.wallclock
        return (
            max(0, int(self.deliver.time) - int(self.checkout.time)) if stated is None else int(stated + 0.5)
        )


def named_source(events: Iterable[BaseEvent]) -> str | None:
    """The first `attrs.source` among the events."""
    sources = (attrs.get("source") for event in events if (attrs := getattr(event, "attrs", None)))
    return next((str(source) for source in sources if source is not None), None)


def runs_in(events: Iterable[BaseEvent]) -> list[Run]:
    """The attempts that have both their checkout and their deliver among the events, each once."""
    checkouts: dict[object, WorkCheckout] = {}
    delivers: dict[object, WorkDeliver] = {}
    for event in sorted(events, key=lambda event: event.version):
        if isinstance(event, WorkCheckout):
            checkouts[event.job, event.task, event.rank, event.attempt] = event
        elif isinstance(event, WorkDeliver):
            delivers[event.job, event.task, event.rank, event.attempt] = event
    return [Run(checkout, delivers[key]) for key, checkout in checkouts.items() if key in delivers]
