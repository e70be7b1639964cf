"""`streamperf rebuild`."""

from pathlib import Path

import click

from streamperf.cli.options import out_option, sink_folder, with_settings
from streamperf.settings import Settings
from streamperf.text import printable


@click.command(epilog="Example: streamperf rebuild --out /var/lib/streamperf --files")
@out_option
@click.option("--files", "only_files", is_flag=True, help="Only write the text files again, from the store.")
@with_settings
def command(settings: Settings, out: Path | None, only_files: bool) -> None:
    """Mend the sink's folder, while its sink is stopped.

    Without --files, the folder is emptied, and the sink fills it from Kafka when it next starts. Either way,
    what is replaced moves to a new folder inside it, and nothing is deleted.
    """
    from streamperf.sink.slices import slices_in

    books = sink_folder(out, settings)
    for own in slices_in(books):
        _rebuild(own.folder_in(books), only_files)


def _rebuild(folder: Path, only_files: bool) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from streamperf.sink.rebuild import empty_for_refill, rewrite_files

    if only_files:
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Writing", total=None)
            aside = rewrite_files(folder, lambda done, total: bar.update(task, completed=done, total=total))
        said = "Wrote perf.jsonl, accounting and workload.gwf again."
    else:
        aside = empty_for_refill(folder)
        said = "Start the sink, and it fills the folder from Kafka."
    advice = "The new files hold all the books, so set aside any that were rotated."
    click.echo(printable(f"{said} What they replace is in {aside}. {advice}"), err=True)
