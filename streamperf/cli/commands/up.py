"""`streamperf up`."""

import shlex
import time
from pathlib import Path

import click

from streamperf.cli.options import out_option, sink_folder, with_settings
from streamperf.settings import Settings

PORT = click.IntRange(1, 65535)


@click.command("up", epilog="Example: streamperf up --out out")
@out_option
@click.option("--port", metavar="N", type=PORT, default=9092, show_default=True, help="Kafka's port.")
@click.option("--http-port", metavar="N", type=PORT, default=8080, show_default=True, help="The page's port.")
@with_settings
def command(settings: Settings, out: Path | None, port: int, http_port: int) -> None:
    """Run a local Kafka, a worker, the sink and the web page, until stopped.

    All listen on 127.0.0.1 only. Kafka keeps its data in DIR/kafka, so a restart goes on where this stopped.
    """
    import logging

    from streamperf.local.broker import LocalKafka
    from streamperf.local.stack import Stack
    from streamperf.local.supervisor import until_stopped

    if click.get_current_context().params["broker"]:
        raise click.UsageError("`up` starts its own Kafka. For yours, run `worker`, `sink` and `serve`.")
    if port == http_port:
        raise click.UsageError("--port and --http-port must differ.")
    folder = sink_folder(out, settings)
    logging.basicConfig(format="%(asctime)s up: %(message)s")
    logging.getLogger("streamperf").setLevel(logging.INFO)
    click.echo("Starting Kafka, a worker, the sink and the web page", err=True)
    with until_stopped(), Stack(settings, LocalKafka(folder / "kafka", port), folder, http_port) as stack:
        click.echo(_welcome(stack.settings, folder, stack.url), err=True)
        while True:
            time.sleep(0.25)
            stack.check()


def _welcome(settings: Settings, folder: Path, url: str) -> str:
    options = "".join(
        f" --{name} {getattr(settings, name)}"
        for name in ("broker", "cluster")
        if getattr(settings, name) != getattr(Settings(), name)
    )
    return f"""
streamperf is up. Ctrl-C stops it.

  Dashboard  {url}
  Kafka      {settings.broker}
  Files      {folder}

Try these in another terminal:

  streamperf exec{options} --job hello -- sleep 5
  streamperf import{options} FILE
  streamperf tail{options}
  streamperf qacct -f {shlex.quote(str(folder / "accounting"))} -o

An attempt reaches the accounting file {settings.grace:g} s after its end.
"""
