"""`streamperf up`."""

import shlex
import sys
import time
from pathlib import Path

import click

from streamperf.cli.options import Time, out_option, sink_folder, with_settings
from streamperf.importing.collect.registry import SCHEDULERS, check_commands
from streamperf.settings import FOLDER_SETTINGS, Settings

PORT = click.IntRange(1, 65535)


@click.command("up", epilog="Example: streamperf up --out books --collect slurm --private")
@out_option
@click.option(
    "--collect",
    "schedulers",
    multiple=True,
    type=click.Choice(list(SCHEDULERS), case_sensitive=False),
    help="Keep the cluster current from this scheduler's commands.",
)
@click.option("--since", type=Time(), metavar="T", help="With --collect: first backfill from this time.")
@click.option("--source", metavar="NAME", help="With --collect: the name of the scheduler's cluster.")
@click.option(
    "--interval", type=click.FloatRange(min=0.1), metavar="SECONDS", help="With --collect: how often to ask."
)
@click.option(
    "--private/--no-private",
    default=None,
    help="Admit only this user, to Kafka, the page and the folder.  [default: as last time, else no]",
)
@click.option(
    "--rates", metavar="FILE", type=click.Path(path_type=Path), help="A rates file, to give usage a cost."
)
@click.option("--port", metavar="N", type=PORT, default=9092, show_default=True, help="Kafka's port.")
@click.option("--http-port", metavar="N", type=PORT, default=8080, show_default=True, help="The page's port.")
@click.option(
    "--internal-ports",
    metavar="N",
    type=click.IntRange(1, 65533),
    help="Use N, N+1 and N+2 for Kafka's controller, the worker and the sink.  [default: any that are free]",
)
@with_settings
def command(
    settings: Settings,
    out: Path | None,
    schedulers: tuple[str, ...],
    since: float | None,
    source: str | None,
    interval: float | None,
    private: bool | None,
    rates: Path | None,
    port: int,
    http_port: int,
    internal_ports: int | None,
) -> None:
    """Run a local Kafka, a worker, the sink and the web page, until stopped.

    All listen on 127.0.0.1 only, where every user of this machine can reach them unless --private is given.
    Kafka keeps its data in DIR/kafka, so a restart goes on where this stopped.
    """
    import logging

    from streamperf.cli.commands import collect
    from streamperf.local.access import Admission
    from streamperf.local.broker import LocalKafka, Quorum
    from streamperf.local.ports import free_port
    from streamperf.local.stack import Stack
    from streamperf.local.supervisor import until_stopped

    if click.get_current_context().params["broker"]:
        raise click.UsageError("`up` starts its own Kafka. For yours, run `worker`, `sink` and `serve`.")
    given = {"since": since, "source": source, "interval": interval}
    collecting = [f"--{name}={value}" for name, value in given.items() if value is not None]
    if collecting and not schedulers:
        raise click.UsageError("--since, --source and --interval go with --collect.")
    for scheduler in schedulers:
        check_commands(scheduler)
        # What the collector would refuse at each of its restarts is refused here, once.
        collect.command.make_context("collect", [scheduler, *collecting])
    if rates:
        from streamperf.query.usage.rates import load_rates

        load_rates(rates)
    controller, *health = (internal_ports + n if internal_ports else free_port() for n in range(3))
    if len({port, http_port, controller, *health}) < 5:
        raise click.UsageError("--port, --http-port and the three --internal-ports must differ.")
    folder = sink_folder(out, settings)
    logging.basicConfig(format="%(asctime)s up: %(message)s")
    logging.getLogger("streamperf").setLevel(logging.INFO)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    admission = Admission(folder, private)
    kafka = LocalKafka(folder / "kafka", port, quorum=Quorum.on(controller), private=admission.private)
    click.echo("Starting Kafka, a worker, the sink and the web page", err=True)
    with (
        until_stopped(),
        Stack(admission.guard(settings), kafka, folder, http_port, health_ports=health, rates=rates) as stack,
    ):
        collected = {"collected": True, "collected_source": source or ""} if schedulers else {}
        admission.save(stack.settings, {**kafka.client_settings(), **collected})
        click.echo(_welcome(stack.settings, folder, stack.url, admission.private, bool(schedulers)), err=True)
        for scheduler in dict.fromkeys(schedulers):
            stack.add("collect", scheduler, *collecting)
        while True:
            time.sleep(0.25)
            stack.check()


def _welcome(settings: Settings, folder: Path, url: str, private: bool, collects: bool) -> str:
    config, out = (shlex.quote(str(path)) for path in (folder.absolute() / FOLDER_SETTINGS, folder))
    if not private:
        access = "every user of this machine may read and write. --private admits only you"
    elif sys.stderr.isatty():
        access = f"only you. The page's token is {settings.http_token}"
    else:
        access = f"only you. The page's token is in {config}"
    work = (
        "streamperf jobs" if collects else "streamperf exec --job hello -- sleep 5\n  streamperf import FILE"
    )
    return f"""
streamperf is up. Ctrl-C stops it.

  Dashboard  {url}
  Kafka      {settings.broker}
  Files      {folder}
  Access     {access}

Try these in another terminal:

  export STREAMPERF_CONFIG={config}
  {work}
  streamperf tail
  streamperf usage --out {out} --by owner

An attempt reaches the accounting file {settings.grace:g} s after its end.
"""
