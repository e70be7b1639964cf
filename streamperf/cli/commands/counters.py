"""`streamperf counters`."""

import itertools
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamperf.cli.options import Time, json_option, out_option, sink_folder, with_settings
from streamperf.settings import Settings
from streamperf.text import printable

if TYPE_CHECKING:
    from streamperf.model.records import Window

GROUPS = ("jobs", "tasks", "work", "nodes", "cores", "pools", "gpus", "queues")
MEASURES = ("value", "mean", "entered")
_SCREENFUL = 100


@click.command(
    epilog="Example: streamperf counters --out out --from 2026-01-05 --to 2026-01-06 --window 3600"
)
@out_option
@click.option(
    "--from", "start", type=Time(), help="The first window's start.  [default: the history's start]"
)
@click.option("--to", "end", type=Time(), help="The last window's end.  [default: the history's end]")
@click.option(
    "--window",
    metavar="SECONDS",
    type=click.IntRange(60, 10**11),
    help="[default: about 100 windows at most]",
)
@click.option(
    "--group",
    "groups",
    multiple=True,
    type=click.Choice(GROUPS),
    help="Show this group; can be repeated.  [default: jobs and cores in the table, else all]",
)
@click.option(
    "--measure",
    type=click.Choice(MEASURES),
    help="The value at each window's end, its mean, or how many entered each state. "
    "[default: value in the table, else all]",
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@with_settings
def command(
    settings: Settings,
    out: Path | None,
    start: float | None,
    end: float | None,
    window: int | None,
    groups: tuple[str, ...],
    measure: str | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Print the counters' history, exact whatever arrived late.

    --from, --to and --window are multiples of 60 seconds. Times are printed in UTC.
    """
    from streamperf.query.history import whole_windows
    from streamperf.sink.reader import FolderReader

    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    for name, seconds in (("--from", start), ("--to", end), ("--window", window)):
        if seconds and seconds % 60:
            raise click.UsageError(
                f"{name} must be a multiple of 60 seconds, such as {int(seconds) // 60 * 60}."
            )
    if start is not None and end is not None and start >= end:
        raise click.UsageError("--to must be later than --from.")
    if measure == "entered" and set(groups) - set(GROUPS[:3]):
        raise click.UsageError("Only jobs, tasks and work have `entered`.")
    measures = (measure,) if measure else MEASURES

    with FolderReader(sink_folder(out, settings)) as folder:
        if folder.caveat:
            click.echo(f"warning: {folder.caveat}", err=True)
        span = whole_windows(folder, start, end, window, _SCREENFUL)
        if span is None:
            click.echo("There is no history in that range.", err=True)
            return
        windows = folder.windows(*span)
        if as_json:
            lines = _json(windows, measures, groups)
        elif as_csv:
            lines = _csv(windows, measures, groups)
        else:
            lines = _table(windows, measures[0], groups or ("jobs", "cores"))
        sys.stdout.writelines(lines)
        sys.stdout.flush()


def _chosen(window: "Window", measures: Iterable[str], groups: tuple[str, ...]) -> dict[str, Any]:
    chosen = {measure: getattr(window, measure) for measure in measures}
    return {m: {g: all_[g] for g in groups if g in all_} for m, all_ in chosen.items()} if groups else chosen


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    flat = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat.update(_flat(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _json(windows: Iterable["Window"], measures: tuple[str, ...], groups: tuple[str, ...]) -> Iterator[str]:
    from streamperf.model.codec import encode_json
    from streamperf.sink.files import json_lines

    for w in windows:
        record = {"v": w.v, "start": w.start, "end": w.end} | _chosen(w, measures, groups)
        yield json_lines([encode_json(record)]).decode()


def _csv(windows: Iterable["Window"], measures: tuple[str, ...], groups: tuple[str, ...]) -> Iterator[str]:
    from streamperf.formats.cells import csv_lines

    rows = ({"start": w.start, "end": w.end} | _flat(_chosen(w, measures, groups)) for w in windows)
    first = next(rows)
    return csv_lines(itertools.chain([first.keys(), first.values()], (row.values() for row in rows)))


def _table(windows: Iterable["Window"], measure: str, groups: tuple[str, ...]) -> Iterator[str]:
    """In pages, each with its own header and widths, so that a range of any length streams."""
    number = "{:.1f}" if measure == "mean" else "{}"
    rows = ((w.start, _flat(_chosen(w, [measure], groups)[measure])) for w in windows)
    while page := list(itertools.islice(rows, _SCREENFUL + 1)):
        starts = [time.strftime("%Y-%m-%d %H:%M", time.gmtime(start)) for start, _ in page]
        columns, previous = [[measure, "from (UTC)", *starts]], ""
        for name in page[0][1]:
            group, _, key = printable(name).rpartition(".")
            columns.append([group * (group != previous), key, *(number.format(row[name]) for _, row in page)])
            previous = group
        widths = [max(map(len, column)) for column in columns]
        for start, *cells in zip(*columns, strict=True):
            yield "  ".join([start.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip() + "\n"
