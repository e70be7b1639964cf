"""`streamperf demo`."""

import shlex
import time
from pathlib import Path

import click

_FILES = {
    "perf.jsonl": "a JobPerf record for each job",
    "accounting": "Grid Engine accounting, for each attempt",
    "workload.gwf": "a Grid Workloads Format trace",
    "rejected.jsonl": "what was refused",
}


@click.command("demo", epilog="Example: streamperf demo --seconds 600")
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo-out",
    show_default=True,
    help="Where the files go. Those of an earlier demo are replaced.",
)
@click.option(
    "--seconds",
    metavar="N",
    type=click.IntRange(1, 86_400),
    default=60,
    show_default=True,
    help="How long the cluster runs live.",
)
@click.option("--seed", metavar="N", type=int, default=0, show_default=True, help="Decides the jobs.")
@click.option(
    "--http-port",
    metavar="N",
    type=click.IntRange(1, 65535),
    help="The page's port.  [default: 8080, if free]",
)
def command(out: Path, seconds: int, seed: int, http_port: int | None) -> None:
    """Run a simulated cluster through a local Kafka, and show what comes out.

    It needs Java and, the first time, Maven. It reads no settings, and ends by itself.
    """
    import asyncio
    import logging
    import signal

    from streamperf.cli.render.columns import Columns
    from streamperf.local.demo import demo_stack, play
    from streamperf.local.ports import free_port
    from streamperf.local.simulation import CORES_PER_NODE, NODES

    logging.basicConfig(format="%(message)s")
    logging.getLogger("streamperf").setLevel(logging.INFO)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _say(f"A SIMULATED cluster: {len(NODES)} nodes of {CORES_PER_NODE} cores, two pools, invented jobs.")
    _say("The pipeline is real. Starting Kafka, a worker, the sink and the web page ...")
    with demo_stack(out, http_port or free_port(preferred=8080)) as stack:
        _say(f"\nDashboard: {stack.url}\n\nLoading an hour of history, then {seconds} s live ...\n")
        columns = Columns()
        asyncio.run(play(stack, seconds, seed, lambda now: click.echo(columns.row(now, time.time())), _say))
    _report(out)


def _say(message: str) -> None:
    click.echo(message, err=True)


def _report(out: Path) -> None:
    from streamperf.qacct.report import usage_report

    click.echo(f"\nSimulated usage by owner\n\n{usage_report(out / 'accounting')}\nFiles\n")
    width = len(str(out / max(_FILES, key=len)))
    for name, meaning in _FILES.items():
        with (out / name).open("rb") as file:
            lines = sum(not line.startswith(b"#") for line in file)
        click.echo(f"  {out / name!s:{width}} {lines:7,} lines  {meaning}")
    folder = shlex.quote(str(out))
    _say(f"""
Next:

  streamperf qacct --out {folder} -P --extended
  streamperf export csv --out {folder}
  streamperf demo --seconds 600    (time to look round the dashboard)
  streamperf up --out out          (the same pipeline, for your own jobs)""")
