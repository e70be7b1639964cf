"""`streamperf collect`."""

import math
import sys
import time
from contextlib import ExitStack

import click

from streamperf.cli.import_options import check_source
from streamperf.cli.logs import start_log
from streamperf.cli.options import Time, health_option, with_settings
from streamperf.importing.collect.registry import SCHEDULERS
from streamperf.settings import Settings

_BAR_STEPS = 1000


def _interval(context: click.Context, parameter: click.Parameter, seconds: float) -> float:
    if not (math.isfinite(seconds) and 0.1 <= seconds <= 3600):
        raise click.BadParameter("give seconds from 0.1 to 3600")
    return seconds


def _past(context: click.Context, parameter: click.Parameter, since: float | None) -> float | None:
    if since is not None and since > time.time():
        raise click.BadParameter("it is in the future")
    return since


@click.command("collect", epilog="Example: streamperf collect slurm --since 2026-01-01")
@click.argument("scheduler", type=click.Choice(list(SCHEDULERS), case_sensitive=False))
@click.option(
    "--interval",
    metavar="SECONDS",
    default=10.0,
    callback=_interval,
    help="The time from one poll to the next.  [default: 10]",
)
@click.option(
    "--since", metavar="T", type=Time(), callback=_past, help="First backfill the jobs that ended since then."
)
@click.option(
    "--source",
    metavar="NAME",
    callback=check_source,
    help="The cluster's name in job ids, node names and lists.  [default: the scheduler's own]",
)
@click.option(
    "--forget", is_flag=True, help="Collect nothing, and forget who collected --source and how far."
)
@click.option("--retire", is_flag=True, help="As --forget, and end its open jobs and remove its nodes.")
@health_option
@with_settings
def command(
    settings: Settings,
    scheduler: str,
    interval: float,
    since: float | None,
    source: str | None,
    forget: bool,
    retire: bool,
    health: str | None,
) -> None:
    """Keep jobs, nodes and pools current from a scheduler's own commands.

    It needs no root and no change to the scheduler. It may be killed at any moment, and two may run at once.
    """
    if (forget or retire) and source is None:
        raise click.UsageError("Name the source with --source NAME.")

    import asyncio

    from streamperf.importing.collect.leaving import forget_source
    from streamperf.importing.collect.service import Collection, run_collector

    if (forget or retire) and source is not None:
        click.echo(asyncio.run(forget_source(settings, source, retire)), err=True)
        return

    start_log("collect")
    with ExitStack() as shown:
        bar = click.progressbar(length=_BAR_STEPS, file=sys.stderr, hidden=not sys.stderr.isatty())

        def progress(share: float) -> None:
            if not bar.entered:
                shown.enter_context(bar)
            bar.update(max(0, int(share * _BAR_STEPS) - bar.pos))
            if share == 1:
                shown.close()

        asyncio.run(run_collector(settings, Collection(scheduler, interval, since, source, progress), health))
