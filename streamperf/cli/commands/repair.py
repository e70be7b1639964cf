"""`streamperf repair`."""

import click

from streamperf.cli.options import with_settings
from streamperf.settings import Settings


@click.command(epilog="Example: streamperf repair --set-aside events:3:10452")
@click.option(
    "--set-aside", metavar="TOPIC:PARTITION:OFFSET", help="Have workers reject this input record unread."
)
@click.option("--accept", is_flag=True, help="Say that the losses which `status` reports are dealt with.")
@click.option(
    "--copy-to",
    metavar="CLUSTER",
    help="Publish all that the state, the archive and the input hold to a new cluster.",
)
@with_settings
def command(settings: Settings, set_aside: str | None, accept: bool, copy_to: str | None) -> None:
    """Mend a cluster, as `streamperf status` advises.

    --copy-to changes nothing in the old cluster. The new one gets the setting `partitions`.
    """
    import asyncio

    from streamperf.query.status import orders
    from streamperf.text import counted

    if sum(map(bool, (set_aside, accept, copy_to))) != 1:
        raise click.UsageError("give one of --set-aside, --accept and --copy-to")
    if set_aside:
        asyncio.run(orders.set_aside(settings, set_aside))
        click.echo(f"Workers that start from now on will put record {set_aside} on `rejected`.", err=True)
    elif copy_to:
        _copy(settings, copy_to)
    else:
        click.echo(
            f"Accepted {counted(asyncio.run(orders.accept_losses(settings)), 'report')} of loss.", err=True
        )


def _copy(settings: Settings, name: str) -> None:
    import asyncio

    from rich.console import Console

    from streamperf.state.salvage import copy_cluster

    with Console(stderr=True).status("copying") as spinner:
        copied = asyncio.run(copy_cluster(settings, name, lambda count: spinner.update(f"{count:,} events")))
    sources = ", ".join(
        f"{copied[topic]:,} from {topic}" for topic in ("state", "archive", "events", "nodes")
    )
    click.echo(
        f"Published {copied.total():,} events to cluster {name}: {sources}.\n"
        f"Start workers and a sink with --cluster {name} and a new --out, and move the clients there. "
        "If a topic was lost, import or collect again what is older than `retention`: repeats change nothing.",
        err=True,
    )
