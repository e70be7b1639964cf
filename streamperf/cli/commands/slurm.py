"""`streamperf slurm`."""

import re

import click

from streamperf.cli.logs import start_log
from streamperf.cli.options import health_option, with_settings
from streamperf.settings import Settings


def _topics(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
            raise click.BadParameter(f"{name!r} is no Kafka topic's name")
    return tuple(dict.fromkeys(names))


@click.command("slurm", epilog="Example: streamperf slurm --topic mycluster --topic mycluster-job-start")
@click.option(
    "--topic",
    "topics",
    metavar="NAME",
    multiple=True,
    required=True,
    callback=_topics,
    help="A topic that Slurm writes. Give the finish topic, and the start topic if there is one.",
)
@click.option(
    "--source", metavar="NAME", help="The Slurm cluster's name in job ids.  [default: what each message says]"
)
@health_option
@with_settings
def command(settings: Settings, topics: tuple[str, ...], source: str | None, health: str | None) -> None:
    """Turn Slurm's jobcomp/kafka messages into events, live.

    It reads the topics from their start, and goes on where it stopped. Several may share the work.
    """
    import uvloop

    from streamperf.importing.slurm_topic import SlurmFeed, run_bridge

    start_log("slurm")
    uvloop.run(run_bridge(settings, SlurmFeed(topics, source), health))
