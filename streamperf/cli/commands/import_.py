"""`streamperf import`."""

import dataclasses
import signal
import sys

import click

from streamperf.cli.import_options import with_import_options
from streamperf.cli.options import with_settings
from streamperf.importing.options import ImportOptions
from streamperf.settings import Settings


@click.command("import", epilog="Example: streamperf import --follow $SGE_ROOT/default/common/accounting")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False))
@with_import_options
@click.option(
    "--follow",
    is_flag=True,
    help="Keep reading as the files grow or are rotated, and resume after a restart.",
)
@click.option("--dry-run", is_flag=True, help="Publish nothing: count what would be, and give the warnings.")
@with_settings
def command(
    files: tuple[str, ...], options: ImportOptions, follow: bool, dry_run: bool, settings: Settings
) -> None:
    """Publish traces, scheduler logs or event files to Kafka.

    Files may be compressed, a folder stands for its daily files, and - is standard input.
    A row that was imported before counts once.
    Bad rows are reported by line and make the exit status 1; the other rows still go through.
    """
    if follow and options.speed:
        raise click.UsageError("--speed replays a finished trace, so it cannot go with --follow.")
    if dry_run and (follow or options.speed):
        raise click.UsageError("--dry-run counts what the files hold now. Leave out --follow and --speed.")

    import asyncio

    from streamperf.importing.dry_run import count_import
    from streamperf.importing.importer import Importer
    from streamperf.importing.publishing import publish

    importer = Importer(files, dataclasses.replace(options, follow=follow))

    def stop(number: int, frame: object) -> None:
        """The first signal lets the batch under way arrive, and a second does not wait for it."""
        signal.signal(number, signal.SIG_DFL)
        importer.stop()

    if follow:
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
    if dry_run:
        click.echo(f"Would import {asyncio.run(count_import(settings, importer))}. Nothing was published.")
    else:
        asyncio.run(publish(settings, importer))
    click.echo(importer.summary, err=True)
    sys.exit(0 if importer.summary.ok else 1)
