"""`streamperf node`."""

from typing import get_args

import click

from streamperf.cli.options import with_settings
from streamperf.errors import StreamperfError
from streamperf.model.events import NodeState
from streamperf.settings import Settings


@click.command("node", epilog="Example: streamperf node --name n17 --state removed")
@click.option("--name", metavar="NAME", help="The node.  [default: the host's name]")
@click.option(
    "--cores", type=click.IntRange(min=0), metavar="N", help="Its cores.  [default: those usable here]"
)
@click.option("--gpus", type=click.IntRange(min=0), metavar="N", help="Its GPUs.")
@click.option(
    "--state", type=click.Choice(get_args(NodeState)), default="online", show_default=True, help="Its state."
)
@click.option(
    "--heartbeat",
    type=click.FloatRange(min=0.01, max=86_400),
    default=30.0,
    show_default=True,
    metavar="SECONDS",
    help="Three silent heartbeats make the node unreachable.",
)
@click.option("--once", is_flag=True, help="Send one status with no heartbeat, and exit.")
@with_settings
def command(
    settings: Settings,
    name: str | None,
    cores: int | None,
    gpus: int | None,
    state: NodeState,
    heartbeat: float,
    once: bool,
) -> None:
    """Report this machine as a node, with heartbeats.

    It runs until SIGTERM or Ctrl-C, and then marks the node offline. SIGUSR1 marks it draining, and SIGUSR2 online
    again. The states offline and removed are sent once.
    """
    import math
    import socket

    from streamperf.client.publish.node import report_until_stopped, usable_cores
    from streamperf.client.publish.publisher import Publisher

    if math.isnan(heartbeat):
        raise click.BadParameter("nan is not a number of seconds", param_hint="--heartbeat")
    node = socket.gethostname() if name is None else name
    cores = usable_cores() if cores is None else cores
    resources = {"gpu": float(gpus)} if gpus else None
    with Publisher(settings=settings) as publisher:
        if once or state in ("offline", "removed"):
            publisher.node_status(node, state, cores=cores, resources=resources)
        else:
            report_until_stopped(publisher, node, state, cores, heartbeat, resources)
    if publisher.totals.dropped:
        raise StreamperfError("a status was neither sent nor spooled")
