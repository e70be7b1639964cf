"""`streamperf pool`."""

import click

from streamperf.cli.options import with_settings
from streamperf.errors import StreamperfError
from streamperf.settings import Settings


@click.command("pool", epilog="Example: streamperf pool bio --weight 3")
@click.argument("name")
@click.option(
    "--weight", type=click.FloatRange(min=0), metavar="W", required=True, help="0 takes its guarantee away."
)
@with_settings
def command(settings: Settings, name: str, weight: float) -> None:
    """Set a pool's weight.

    The pool is guaranteed its weight's share of the online cores. Work counts toward it through the attr `pool`.
    """
    from streamperf.client.publish.publisher import Publisher

    with Publisher(settings=settings, timeout=settings.connect_timeout) as publisher:
        publisher.pool_weight(name, weight)
    if publisher.totals.dropped:
        raise StreamperfError("the weight was neither sent nor spooled")
