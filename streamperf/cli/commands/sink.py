"""`streamperf sink`."""

from pathlib import Path

import click

from streamperf.cli.logs import start_log
from streamperf.cli.options import health_option, out_option, sink_folder, with_settings
from streamperf.settings import Settings


@click.command("sink", epilog="Example: streamperf sink --out /var/lib/streamperf --health 8081")
@out_option
@health_option
@click.option(
    "--accept-gaps", is_flag=True, help="Go on if Kafka's retention deleted records that were not written."
)
@with_settings
def command(settings: Settings, out: Path | None, health: str | None, accept_gaps: bool) -> None:
    """Write a cluster's files and counter history.

    The folder gets perf.jsonl, accounting, workload.gwf and rejected.jsonl, with each line exactly once.
    """
    import uvloop

    from streamperf.sink.service import run_sink

    start_log("sink")
    uvloop.run(run_sink(settings, sink_folder(out, settings), health, accept_gaps))
