"""`streamperf subscribe`."""

import click

from streamperf.cli.options import with_settings
from streamperf.model.records import DERIVED_TOPICS
from streamperf.settings import Settings

_TABLES = ("work-perf", "task-perf", "job-perf")


@click.command(
    "subscribe", epilog="Example: streamperf subscribe job-perf --from-start --until-end --owner ada"
)
@click.argument("name", type=click.Choice(list(DERIVED_TOPICS)), metavar="NAME")
@click.option(
    "--from-start", is_flag=True, help="Begin with the oldest record that is kept, not with the next."
)
@click.option("--until-end", is_flag=True, help="Stop after the records that exist now.")
@click.option("--group", metavar="NAME", help="Save the progress under this name, and resume from it.")
@click.option("--job", "jobs", multiple=True, metavar="ID", help="Only this job. May be repeated.")
@click.option("--owner", "owners", multiple=True, metavar="NAME", help="Only this owner's. May be repeated.")
@click.option(
    "--deletions", is_flag=True, help="Also print a line for each row that is taken out of a table."
)
@click.option("--dialect", type=click.Choice(["awe"]), help="Print perf records with the AWE server's keys.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@click.argument("handler", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
@with_settings
def command(
    settings: Settings,
    name: str,
    from_start: bool,
    until_end: bool,
    group: str | None,
    jobs: tuple[str, ...],
    owners: tuple[str, ...],
    deletions: bool,
    dialect: str | None,
    handler: tuple[str, ...],
) -> None:
    """Print a derived topic as JSON lines.

    NAME is work-perf, task-perf, job-perf, accounting, alerts, counters, windows or rejected.

    With COMMAND, that is run for each record, with the line on its stdin, and a group passes the record only once it
    has exited with 0. A pipe cannot promise that: a line counts as handled as soon as it is written.
    """
    if (jobs or owners) and name not in (*_TABLES, "accounting", "alerts"):
        raise click.UsageError(f"The records of {name} have no job or owner to filter by.")
    if dialect and name not in _TABLES:
        raise click.UsageError(f"--dialect is for {', '.join(_TABLES)}.")

    import sys

    from streamperf.client.subscribe.lines import Selection, hand_lines, print_lines
    from streamperf.client.subscribe.subscriber import subscribe

    records = subscribe(
        name, settings=settings, group=group, from_start=from_start, until_end=until_end, deletions=deletions
    )
    selection = Selection(jobs, owners, awe=dialect == "awe")
    try:
        if handler:
            hand_lines(records, selection, handler)
        elif not print_lines(records, selection, sys.stdout.fileno()) and group:
            click.echo(
                "warning: the pipe's reader has left, and the group has passed any lines that it did not handle. "
                "To lose none, give the handler after `--`.",
                err=True,
            )
    except KeyboardInterrupt:
        # Being stopped is the normal end of a subscription that has no other.
        sys.exit(130 if until_end else 0)
