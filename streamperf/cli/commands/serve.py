"""`streamperf serve`."""

from pathlib import Path

import click

from streamperf.cli.logs import start_log
from streamperf.cli.options import out_option, sink_folder, with_settings
from streamperf.settings import Settings


@click.command("serve", epilog="Example: streamperf serve --out /var/lib/streamperf --http-port 8080")
@out_option
@click.option(
    "--http-host",
    metavar="HOST",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Beyond loopback it needs the setting http_token, or --no-token.",
)
@click.option(
    "--http-port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="The port.",
)
@click.option("--no-token", is_flag=True, help="Let anyone who can reach the address read everything.")
@click.option(
    "--user-header",
    metavar="NAME",
    help="The header in which a login proxy names the user. Each then sees only their own jobs and usage, "
    "unless they are in the setting http_admins.",
)
@click.option(
    "--rates", metavar="FILE", type=click.Path(path_type=Path), help="A rates file, to give usage a cost."
)
@click.option("--dialect", type=click.Choice(["awe"]), help="Answer /job/ID?perf with the AWE server's keys.")
@with_settings
def command(
    settings: Settings,
    out: Path | None,
    http_host: str,
    http_port: int,
    no_token: bool,
    user_header: str | None,
    rates: Path | None,
    dialect: str | None,
) -> None:
    """Serve the dashboard, the JSON API and Prometheus metrics.

    It reads Kafka and the sink's folder, and writes to neither.
    """
    import uvloop

    from streamperf.query.usage.rates import load_rates
    from streamperf.web.access import Access
    from streamperf.web.server import run_server

    access = Access.of(
        http_host, settings.http_token, waived=no_token, user_header=user_header, admins=settings.http_admins
    )
    prices = load_rates(rates) if rates else None
    start_log("serve")
    uvloop.run(
        run_server(settings, sink_folder(out, settings), http_host, http_port, access, dialect, prices)
    )
