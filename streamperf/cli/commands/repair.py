"""`streamperf repair`."""

import click

from streamperf.cli.options import with_settings
from streamperf.settings import Settings


@click.command(epilog="Example: streamperf repair --set-aside events:3:10452")
@click.option(
    "--set-aside", metavar="TOPIC:PARTITION:OFFSET", help="Have workers reject this input record unread."
)
@click.option("--accept", is_flag=True, help="Say that the losses which `status` reports are dealt with.")
@with_settings
def command(settings: Settings, set_aside: str | None, accept: bool) -> None:
    """Mend a cluster, as `streamperf status` advises."""
    import asyncio

    from streamperf.query.status import orders
    from streamperf.text import counted

    if sum(map(bool, (set_aside, accept))) != 1:
        raise click.UsageError("give one of --set-aside and --accept")
    if set_aside:
        asyncio.run(orders.set_aside(settings, set_aside))
        click.echo(f"Workers that start from now on will put record {set_aside} on `rejected`.", err=True)
    else:
        click.echo(
            f"Accepted {counted(asyncio.run(orders.accept_losses(settings)), 'report')} of loss.", err=True
        )
