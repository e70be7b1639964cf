"""The counters' history, and which windows a question means where it leaves that open."""

import math

from msgspec import Struct

from streamperf.model.records import Window
from streamperf.query.sources import Sources
from streamperf.sink.reader import BadQuery, FolderReader

# The lengths of window to choose from, for a chart and for a table.
_CHART_WINDOWS = (*(60 * m for m in (1, 2, 5, 10, 15, 30)), *(3600 * h for h in (1, 2, 3, 6, 12)))
_CHART_WINDOWS += tuple(86_400 * days for days in (1, 2, 4, 8, 16, 32, 64, 128, 384))
_TABLE_WINDOWS = (60, 300, 900, 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400, 365 * 86_400)


class History(Struct):
    """`extent` is the span of all history, and `next` is the `from` of the next page.

    The range is [`start`, `end`). What happened after `reach` is not in the books.
    """

    window: int
    extent: tuple[int, int] | None
    windows: list[Window]
    next: int | None
    warning: str
    start: int | None = None
    end: int | None = None
    reach: float | None = None


async def history_of(
    sources: Sources,
    start: float | None,
    end: float | None,
    window: int | None,
    limit: int,
    known_only: bool = False,
) -> History:
    """With `known_only`, the windows stop where the books end, instead of repeating the last values."""
    reach = await sources.sink_reach()
    # A sink that has stopped has only part of its last minute.
    known = (math.floor if reach.behind else math.ceil)((reach.time or 0) / 60) * 60
    history = await sources.ask_folder(
        lambda folder: history_page(folder, start, end, window, limit, known if known_only else None)
    )
    history.reach, history.warning = reach.time, " ".join(filter(None, (reach.message, history.warning)))
    return history


def history_page(
    folder: FolderReader,
    start: float | None,
    end: float | None,
    window: int | None,
    limit: int,
    known: int | None = None,
) -> History:
    """Without `window`, one is chosen that fits the range into `limit`, and `start` moves back to a multiple of it."""
    minutes = folder.extent()
    extent = (minutes[0], minutes[1] + 60) if minutes else None
    if any(bound % 60 for bound in (start, end, window) if bound):
        raise BadQuery("history is kept by the minute, so from, to and window must be multiples of 60")
    if extent is None and None in (start, end):
        return History(window or 60, None, [], None, folder.caveat)
    first, last = extent or (0, 0)
    low = int(min(first, last if end is None else end) if start is None else start)
    high = int(max(last, low) if end is None else end)
    length = window or next((w for w in _CHART_WINDOWS if high - low <= w * (limit - 1)), _CHART_WINDOWS[-1])
    if start is None or window is None:
        low -= low % length
    last = high if known is None or high < low else max(low, min(high, known))
    stop = min(last, low + length * limit)
    windows = list(folder.windows(low, stop, length))
    return History(length, extent, windows, stop if stop < last else None, folder.caveat, low, high)


def whole_windows(
    folder: FolderReader, start: float | None, end: float | None, window: int | None, about: int
) -> tuple[int, int, int] | None:
    """The range and the window. A bound that was not given is the history's, moved out to a whole window."""
    first, last = folder.extent() or (math.inf, -math.inf)
    low, high = first if start is None else start, last + 60 if end is None else end
    if low >= high:
        return None
    window = window or next((w for w in _TABLE_WINDOWS if high - low <= w * about), _TABLE_WINDOWS[-1])
    if start is None:
        low = max(0, low - (low - (end or 0)) % window)
    if end is None:
        high += (low - high) % window
    return int(low), int(high), window
