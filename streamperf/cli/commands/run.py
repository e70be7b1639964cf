"""`streamperf run`."""

import os
import sys
from pathlib import Path

import click

from streamperf.cli.import_options import with_import_options
from streamperf.cli.options import out_option, sink_folder, with_settings
from streamperf.errors import StreamperfError
from streamperf.importing.options import ImportOptions
from streamperf.settings import Settings


@click.command("run", epilog="Example: streamperf run trace.swf.gz --out out")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@out_option
@click.option("--in-process", is_flag=True, help="Use no Kafka. The results are the same.")
@with_import_options
@with_settings
def command(
    settings: Settings, options: ImportOptions, files: tuple[str, ...], out: Path | None, in_process: bool
) -> None:
    """Take files through the whole pipeline, then exit.

    It starts a throw-away local Kafka, unless the settings name a broker and a cluster that is not in use.
    The exit status is 1 if any row was rejected, other than for a conflict with another.
    """
    import signal

    from streamperf.importing.importer import Importer
    from streamperf.local import run

    def say(message: str) -> None:
        click.echo(message, err=True)

    named_broker = click.get_current_context().params["broker"] is not None
    if in_process and named_broker:
        raise click.UsageError("--in-process uses no Kafka, so it cannot go with --broker.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, importer = sink_folder(out, settings), Importer(files, options)
    rejects = folder / "rejected.jsonl"
    rejects_before = rejects.stat().st_size if rejects.exists() else 0
    cluster = f"cluster {settings.cluster} at {settings.broker}"
    if in_process:
        run.run_in_process(settings, importer, folder)
    elif not (named_broker or os.environ.get("STREAMPERF_BROKER") or settings.broker != Settings().broker):
        run.run_on_local_kafka(settings, importer, folder, say)
    elif not (obstacle := run.obstacle(settings, folder)):
        say(f"Using {cluster}")
        run.run_on_kafka(settings, importer, folder, say)
    elif named_broker or (folder / run.MARK).exists():
        raise StreamperfError(
            f"{cluster} is in use: {obstacle}. A run would seal its jobs. Add the files to its books with "
            "`streamperf import`, or give the run a new --cluster and --out."
        )
    else:
        say(f"Leaving {cluster} alone: {obstacle}. `streamperf import` adds files to its books.")
        run.run_on_local_kafka(settings, importer, folder, say)

    kinds = run.rejects_since(folder, rejects_before)
    say(f"{importer.summary}. Wrote perf.jsonl, accounting, workload.gwf and the counter history to {folder}")
    if kinds:
        say(
            f"Rejected: {', '.join(f'{count} {kind}' for kind, count in sorted(kinds.items()))}. See {rejects}"
        )
    # A conflict is settled by rule, so the results are whole all the same.
    if not importer.summary.ok or kinds.keys() - {"conflict"}:
        sys.exit(1)
