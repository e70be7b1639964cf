"""Used against available core and GPU time, from the counters' history."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from streamperf.errors import StreamperfError
from streamperf.model.records import Window
from streamperf.query.listing import Moment
from streamperf.query.reach import SINK_BEHIND, Reach
from streamperf.query.sources import Sources
from streamperf.query.usage.periods import edges, label, time_zone
from streamperf.query.usage.report import Row, UsageReport, check_range, number
from streamperf.query.usage.unsealed import left_running
from streamperf.sink.reader import BadQuery, FolderReader

_GROUPS = {"core": "cores", "gpu": "gpus"}
# Each amount, and the counters whose time it sums.
_AMOUNTS = {"used": ("busy",), "available": ("online",), "down": ("offline", "unreachable")}
COLUMNS = [
    column
    for unit in _GROUPS
    for column in (*(f"{amount}_{unit}_seconds" for amount in _AMOUNTS), f"{unit}_utilisation")
]


class UtilisationQuestion(Struct, kw_only=True):
    start: Annotated[Moment | None, Meta(description="On a whole minute.")] = field(name="from", default=None)
    end: Annotated[Moment | None, Meta(description="On a whole minute.")] = field(name="to", default=None)
    by: Annotated[
        Literal["hour", "day", "week", "month", "year"] | None, Meta(description="A row for each period.")
    ] = None
    timezone: Annotated[str, Meta(description="Of the periods. Default: this machine's.")] = ""


async def utilisation_report(
    sources: Sources, question: UtilisationQuestion, *, ask_kafka: bool = True
) -> UsageReport:
    """It ends where the books end, since what the nodes did later is not known."""
    check_range(question.start, question.end)
    if any(bound % 60 for bound in (question.start, question.end) if bound):
        raise BadQuery(
            "the nodes' history is kept by the minute, so `from` and `to` must be on whole minutes"
        )
    reach = await sources.sink_reach()
    if ask_kafka and not sources.following and await sources.ask_folder(left_running) is None:
        with suppress(StreamperfError):
            await sources.read_folders_cluster(open_jobs=False)
            mark = await sources.journal_mark()
            if await sources.sink_reaches(mark):
                reach = Reach(max(mark.as_of, reach.time or 0))
            else:
                reach = Reach(reach.time and reach.time - 60, True, SINK_BEHIND)
    return await sources.ask_folder(lambda folder: _report(folder, reach, question))


def _report(folder: FolderReader, reach: Reach, question: UtilisationQuestion) -> UsageReport:
    period, zone = question.by, time_zone(question.timezone)
    known = int(reach.time or 0) // 60 * 60
    start = int(max(question.start or 0, (folder.extent() or (known,))[0]))
    end = int(min(known, known if question.end is None else question.end))
    keys: list[str] = [period] if period else []
    report = UsageReport(keys=keys, columns=keys + COLUMNS, rows=[], total={}, time=known)
    warnings = [reach.message, folder.caveat]
    report.complete = not (folder.caveat or (reach.behind and end == known))
    if start < end:
        report.total = _row(next(folder.windows(start, end, end - start)))
        report.rows = [report.total]
        if period:
            firsts = [edge for edge in edges(period, zone, start, end) if edge < end]
            inner = [edge // 60 * 60 for edge in firsts[1:]]
            windows = zip(firsts, _windows(folder, [start, *inner, end]), strict=True)
            report.rows = [{period: label(period, zone, first)} | _row(w) for first, w in windows]
        if not report.total["available_core_seconds"] + report.total["down_core_seconds"]:
            warnings.append(
                "No node has reported, so what was available is not known. Run `streamperf collect`."
            )
        if question.end is not None and question.end > known and not reach.behind:
            warnings.append(f"The range ends with the books, at {label('hour', zone, known)}.")
    report.warning = " ".join(filter(None, warnings))
    return report


def _windows(folder: FolderReader, bounds: list[int]) -> Iterator[Window]:
    """Periods of one length are read in one pass."""
    for length, alike in groupby(pairwise(bounds), lambda span: span[1] - span[0]):
        spans = list(alike)
        yield from folder.windows(spans[0][0], spans[-1][1], length)


def _row(window: Window) -> Row:
    row: Row = {}
    for unit, group in _GROUPS.items():
        means = {amount: sum(window.mean[group][key] for key in keys) for amount, keys in _AMOUNTS.items()}
        for amount, mean in means.items():
            row[f"{amount}_{unit}_seconds"] = number(round(mean * (window.end - window.start), 3))
        row[f"{unit}_utilisation"] = (
            round(means["used"] / means["available"], 6) if means["available"] else None
        )
    return row
