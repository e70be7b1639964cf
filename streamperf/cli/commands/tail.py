"""`streamperf tail`."""

import click

from streamperf.cli.options import json_option, with_settings
from streamperf.model.counters import CATEGORIES
from streamperf.model.records import CounterValues, Window
from streamperf.settings import Settings


@click.command("tail", epilog="Example: streamperf tail --group nodes --group cores --count 10")
@click.option(
    "--group",
    "groups",
    multiple=True,
    type=click.Choice(list(CATEGORIES)),
    help="Show this group; can be repeated.  [default: jobs, work, cores and any GPUs in the table, else all]",
)
@click.option("--pool", metavar="NAME", help="Show this pool beside the cores.")
@click.option("--queue", metavar="NAME", help="Show this queue beside the cores.")
@click.option("--windows", is_flag=True, help="Show each minute once it has closed, instead.")
@click.option(
    "--interval",
    metavar="SECONDS",
    type=click.FloatRange(0, 86_400),
    default=1,
    show_default=True,
    help="The time between lines. 0 shows every update.",
)
@click.option(
    "--count", metavar="N", type=click.IntRange(1), help="Stop after N lines. A stale interval counts as one."
)
@json_option
@with_settings
def command(
    settings: Settings,
    groups: tuple[str, ...],
    pool: str | None,
    queue: str | None,
    windows: bool,
    interval: float,
    count: int | None,
    as_json: bool,
) -> None:
    """Show the live counters, a line a second.

    `age` is how long ago the last moment was up to which every event has been counted. Values older than
    5 seconds are stale: they are not repeated, and stderr says why. `polled` is the age of each collector's last
    good poll.
    """
    import asyncio
    import math
    import shutil
    import time
    from contextlib import suppress

    from msgspec.structs import replace

    from streamperf.cli.render.columns import Columns
    from streamperf.cli.render.terminal import json_line, say
    from streamperf.query.counters import LiveCounters
    from streamperf.query.tail import tail_counters, tail_windows

    if math.isnan(interval):
        raise click.UsageError("--interval must be a number of seconds.")
    columns = Columns(groups, pool, page=max(5, shutil.get_terminal_size().lines - 3), queue=queue)
    only = {group: name for group, name in (("pools", pool), ("queues", queue)) if name is not None}
    unchecked = dict(only)

    def show(record: LiveCounters | Window) -> None:
        while unchecked:
            group, name = unchecked.popitem()
            if name not in (known := record.value.get(group, {})):
                say(
                    f"There is no {group[:-1]} {name} yet. The {group} are: {', '.join(list(known)[:20]) or 'none'}."
                )
        if as_json:
            measures = ("value", "mean", "entered") if windows else ("value",)
            chosen = {measure: _chosen(getattr(record, measure), groups, only) for measure in measures}
            click.echo(json_line(replace(record, **chosen)))
        else:
            click.echo(
                columns.window_row(record)
                if isinstance(record, Window)
                else columns.row(record, time.time(), record.collectors)
            )

    with suppress(KeyboardInterrupt):
        if windows:
            asyncio.run(tail_windows(settings, show, say, count))
        else:
            asyncio.run(tail_counters(settings, show, say, interval, count))


def _chosen(values: CounterValues, groups: tuple[str, ...], only: dict[str, str]) -> CounterValues:
    chosen = {group: table for group, table in values.items() if not groups or group in groups}
    for group in only.keys() & values.keys():
        chosen[group] = {name: table for name, table in values[group].items() if name == only[group]}
    return chosen
