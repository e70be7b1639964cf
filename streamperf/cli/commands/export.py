"""`streamperf export`."""

import gc
import sys
from pathlib import Path
from typing import BinaryIO, cast

import click

from streamperf.cli.options import Time, out_option, sink_folder, with_settings
from streamperf.settings import Settings

FORMATS = ("accounting", "gwf", "swf", "csv", "parquet")


@click.command(epilog="Example: streamperf export swf --out out --from 2026-01-01 --anonymise > 2026.swf")
@click.argument("format_name", type=click.Choice(FORMATS, case_sensitive=False))
@out_option
@click.option("--from", "since", type=Time(), help="Only work submitted at or after this time.")
@click.option("--to", "until", type=Time(), help="Only work submitted before this time.")
@click.option(
    "--anonymise", "--anonymize", is_flag=True, help="Replace names with numbers, and drop free text."
)
@click.option(
    "--file",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write here, not to stdout.",
)
@with_settings
def command(
    settings: Settings,
    format_name: str,
    out: Path | None,
    since: float | None,
    until: float | None,
    anonymise: bool,
    file: Path | None,
) -> None:
    """Write the latest revision of every attempt, sorted by submit time."""
    # Records are a great many small objects and no cycles, which the collector would scan again and again.
    gc.set_threshold(200_000, 10, 100)
    from streamperf.export.files import Selection, open_export
    from streamperf.sink.files import is_the_sinks

    folder = sink_folder(out, settings)
    if since is not None and until is not None and since >= until:
        raise click.UsageError("--to must be later than --from.")
    if format_name == "parquet" and file is None and sys.stdout.isatty():
        raise click.UsageError("Parquet is not text: give --file FILE, or redirect the output.")
    if file and is_the_sinks(file):
        raise click.UsageError(f"{file} belongs to the sink. Give --file another name.")
    with (
        open_export(folder, Selection(since, until, anonymise)) as export,
        click.open_file(file or "-", "wb") as output,
    ):
        if export.caveat:
            click.echo(f"warning: {export.caveat}", err=True)
        if not export.size:
            click.echo("warning: no sealed work was found, so the export has no rows", err=True)
        export.write(format_name, cast(BinaryIO, output))
        output.flush()
