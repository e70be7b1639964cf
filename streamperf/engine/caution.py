"""Closing in on a record that ends every worker that reads it, by committing in ever smaller steps."""

from collections.abc import Mapping

from streamperf.core.progress import Progress
from streamperf.state.notes import SUSPECT_TRIES

# So many small steps reach the end of one step of the try before.
_STEPS = 200


class Caution:
    """Counts this owner's try in `progress`, until the owner has shown that it gets on with every input."""

    def __init__(self, progress: Progress, ends: Mapping[str, int]) -> None:
        """`ends` are those of the inputs at the takeover."""
        self._progress = progress
        self._ends = ends
        progress.tries += 1
        self._steps_left = dict.fromkeys(ends, _STEPS if self.stride() else 1)

    def stride(self) -> int:
        """How many records to commit at a time, or 0 for any number."""
        tries = self._progress.tries
        return 0 if tries < SUSPECT_TRIES else _STEPS if tries == SUSPECT_TRIES else 1

    def advance(self, offsets: Mapping[str, int], now: float) -> None:
        """Put the offsets of a checkpoint into the progress."""
        progress, standing = self._progress, False
        for name, end in self._ends.items():
            if offsets[name] >= end:
                self._steps_left[name] = 0
            elif offsets[name] > progress.offsets[name]:
                self._steps_left[name] -= 1
            else:
                standing = True
        progress.offsets = dict(offsets)
        if not standing:
            progress.moved_at = now
        if max(self._steps_left.values()) <= 0:
            progress.tries, progress.suspect = 0, ""
