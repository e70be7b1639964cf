"""`streamperf flush`."""

from contextlib import closing

import click

from streamperf.cli.options import json_option, with_settings
from streamperf.settings import Settings
from streamperf.text import printable


@click.command("flush", epilog="Example: streamperf flush --broker kafka1:9092")
@json_option
@with_settings
def command(settings: Settings, as_json: bool) -> None:
    """Send the events that clients spooled while no broker answered.

    It exits 1 if the broker does not take them, or if the spool cannot be read or written. Unsent events stay there.
    """
    import json

    from streamperf.client.publish.spool import Spool
    from streamperf.client.publish.transport import Transport

    spool = Spool(settings)
    with closing(Transport(settings)) as transport:
        sent, refused = transport.drain(spool)
    dropped = spool.take_dropped()
    if as_json:
        click.echo(json.dumps({"sent": sent, "dropped": dropped, "spool": str(spool.folder)}))
    else:
        click.echo(f"Sent {sent:,} events from {printable(spool.folder)}.", err=True)
    if dropped:
        advice = "raise `spool_limit`, or make room on its disk"
        click.echo(f"{dropped:,} events were dropped while the spool was full: {advice}.", err=True)
    if failure := spool.write_failure():
        click.echo(f"error: clients cannot spool here, so more may be lost: {printable(failure)}", err=True)
    for reason, count in refused.items():
        click.echo(f"error: {printable(reason)} Events that stay in the spool: {count:,}.", err=True)
    if refused or spool.refused or failure:
        raise SystemExit(1)
