"""`streamperf jobs`."""

from pathlib import Path
from typing import Any

import click

from streamperf.cli.options import Time, json_option, out_option, with_settings
from streamperf.model.counters import STATES
from streamperf.settings import Settings

TABLE_ROWS = 100
# It replaces the bytes of an argument that are not UTF-8, which no query could hold.
_TEXT = click.format_filename


@click.command("jobs", epilog="Example: streamperf jobs --state running --owner ada")
@click.option(
    "--state",
    multiple=True,
    type=click.Choice([*STATES, "open", "ended"], case_sensitive=False),
    help="In this state; can be repeated.",
)
@click.option("--owner", metavar="NAME", type=_TEXT, help="With this owner.")
@click.option("--name", metavar="NAME", type=_TEXT, help="With this name.")
@click.option("--queue", metavar="NAME", type=_TEXT, help="In this queue.")
@click.option("--account", metavar="NAME", type=_TEXT, help="With this account.")
@click.option("--source", metavar="NAME", type=_TEXT, help="From this source.")
@click.option(
    "--search",
    metavar="TEXT",
    type=_TEXT,
    default="",
    help="With this text in the id, number, name or owner. Whole matches come first.",
)
@click.option("--since", type=Time(), help="Still open, or ended at this time or later.")
@click.option("--until", type=Time(), help="Ended before this time.")
@click.option("--pool", metavar="NAME", help="Open, and in this pool.")
@click.option("--node", metavar="NAME", help="With work running on this node.")
@click.option("--reason", metavar="TEXT", help="Waiting, for this reason.")
@click.option("--suspended", is_flag=True, help="With suspended work.")
@click.option("--stuck", is_flag=True, help="With work on an unreachable node, or past its requested time.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(0, 10**12),
    help=f"The most jobs to print; 0 is all.  [default: {TABLE_ROWS}, and all with --json]",
)
@out_option
@json_option
@with_settings
def command(settings: Settings, limit: int | None, out: Path | None, as_json: bool, **filters: Any) -> None:
    """List open jobs, the newest first, and then ended ones, the latest first.

    With --out, list the sealed jobs in the sink's folder instead, which needs no Kafka.
    """
    import asyncio
    import time
    from contextlib import ExitStack
    from itertools import islice

    from streamperf.cli.render.jobs import job_table
    from streamperf.cli.render.terminal import json_line, say
    from streamperf.query import listing
    from streamperf.query.sources import Sources
    from streamperf.sink.reader import FolderReader

    wanted = listing.JobFilter(**filters)
    if not wanted.states():
        raise click.UsageError(
            "No job can match: some of these filters are for open jobs, and some for ended."
        )
    if out and not wanted.ended_states():
        raise click.UsageError("The sink's folder holds ended jobs only. Leave out --out to ask Kafka.")
    limit = (0 if as_json else TABLE_ROWS) if limit is None else limit

    with ExitStack() as stack:
        if out:
            folder = stack.enter_context(FolderReader(out))
            rows, caveat = listing.sealed_jobs(folder, wanted), folder.caveat
        else:
            sources = Sources(settings, None)
            rows = iter(
                asyncio.run(sources.answer_once(lambda: listing.list_jobs(sources, wanted, "", 10**12))).jobs
            )
            caveat = "" if (freshness := sources.counters.freshness()).state == "live" else str(freshness)
            for collector in sources.collectors.rows(time.time()):
                if collector.state != "live":
                    say(collector.message)
        if caveat:
            say(caveat)
        shown = islice(rows, limit or None)
        if as_json:
            for row in shown:
                click.echo(json_line(row))
        elif page := list(shown):
            click.echo("\n".join(job_table(page, time.time())))
        else:
            say(
                "No job is stuck."
                if wanted == listing.JobFilter(state=wanted.state, stuck=True)
                else "No job matches."
            )
        if next(rows, None):
            say(f"There are more than these {limit:,}. --limit 0 prints all.")
