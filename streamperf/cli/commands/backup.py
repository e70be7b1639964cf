"""`streamperf backup`."""

from pathlib import Path

import click

from streamperf.cli.options import out_option, sink_folder, with_settings
from streamperf.settings import Settings
from streamperf.text import printable


@click.command(epilog="Example: streamperf backup --out /var/lib/streamperf /backups/streamperf-2026-01-31")
@click.argument("target", type=click.Path(file_okay=False, path_type=Path))
@out_option
@with_settings
def command(settings: Settings, target: Path, out: Path | None) -> None:
    """Copy the sink's folder to the new folder TARGET, while the sink runs.

    To restore, put the copy in the folder's place and start the sink. It reads the rest from Kafka.
    """
    from streamperf.sink.backup import back_up

    folder = sink_folder(out, settings)
    back_up(folder, target)
    click.echo(printable(f"Backed up {folder} to {target}."), err=True)
