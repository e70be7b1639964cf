"""`streamperf sink`."""

import re
from pathlib import Path

import click

from streamperf.cli.logs import start_log
from streamperf.cli.options import health_option, out_option, sink_folder, with_settings
from streamperf.settings import Settings


def _slice(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("give this sink's number, from 1, and how many there are, such as 2/4")
    return int(found[1]), int(found[2])


@click.command("sink", epilog="Example: streamperf sink --out /var/lib/streamperf --health 8081")
@out_option
@health_option
@click.option(
    "--accept-gaps", is_flag=True, help="Go on if Kafka's retention deleted records that were not written."
)
@click.option(
    "--slice",
    "own",
    metavar="K/N",
    default="1/1",
    callback=_slice,
    help="Be sink K of N that split the partitions. Each writes a folder of its own inside --out.",
)
@with_settings
def command(
    settings: Settings, out: Path | None, health: str | None, accept_gaps: bool, own: tuple[int, int]
) -> None:
    """Write a cluster's files and counter history.

    The folder gets perf.jsonl, accounting, workload.gwf and rejected.jsonl, with each line exactly once.
    """
    import uvloop

    from streamperf.sink.service import run_sink
    from streamperf.sink.slices import Slice

    start_log("sink")
    uvloop.run(run_sink(settings, sink_folder(out, settings), health, accept_gaps, Slice(*own)))
