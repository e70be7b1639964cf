"""`streamperf sink`."""

from pathlib import Path

import click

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
    import logging

    import uvloop

    from streamperf.sink.service import run_sink

    logging.basicConfig(level=logging.INFO, format="%(asctime)s sink: %(message)s")
    # The sink says once what the Kafka client would say at every retry.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    uvloop.run(run_sink(settings, sink_folder(out, settings), health, accept_gaps))
