"""`streamperf retract`."""

import click

from streamperf.cli.import_options import with_reading_options
from streamperf.cli.options import with_settings
from streamperf.errors import StreamperfError
from streamperf.importing.options import ImportOptions
from streamperf.settings import Settings
from streamperf.text import printable


@click.command("retract", epilog="Example: streamperf retract june.sacct --timezone UTC")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@click.option("--job", "jobs", metavar="ID", multiple=True, help="A job's id or number. May be repeated.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@with_reading_options
@with_settings
def command(
    files: tuple[str, ...], jobs: tuple[str, ...], yes: bool, options: ImportOptions, settings: Settings
) -> None:
    """Take jobs out of the books, as if they had never been published.

    It takes the jobs that the files give under the options they were imported with, or those of --job, or with
    --source alone all of that source. A job goes whole, with what other files told of it.
    It says what would go, and asks. The exit status is 1 if nothing went.
    """
    if files and jobs:
        raise click.UsageError("Give files or --job, not both.")
    if not (files or jobs or options.source):
        raise click.UsageError("Give the files that were imported, or --job ID, or --source NAME.")
    if not files and (options.format or options.timezone or options.columns):
        raise click.UsageError("--format, --timezone and --columns say how to read files. Give the files.")

    import asyncio

    from streamperf.importing import retracting
    from streamperf.importing.importer import Importer

    if files:
        retraction = asyncio.run(retracting.of_files(settings, Importer(files, options)))
    elif jobs:
        retraction = asyncio.run(retracting.of_jobs(settings, jobs, options.source))
    else:
        retraction = asyncio.run(retracting.of_source(settings, options.source or ""))
    for note in retraction.notes:
        click.echo(printable(note), err=True)
    if not (retraction.totals.jobs or retraction.totals.nodes):
        raise StreamperfError(f"nothing to retract in cluster {settings.cluster}")
    click.echo(f"To retract from cluster {settings.cluster}: {retraction.totals}.")
    if not yes:
        try:
            click.confirm("Retract them?", abort=True, err=True)
        except click.Abort:
            raise StreamperfError("nothing was retracted. --yes retracts without asking.") from None
    asyncio.run(retracting.publish_retraction(settings, retraction))
    click.echo(
        "Retracted. What is imported from now on counts anew. `streamperf status --wait 600` waits for the "
        "reports to follow.",
        err=True,
    )
