"""`streamperf status`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from streamperf.cli.options import json_option, with_settings
from streamperf.errors import StreamperfError
from streamperf.settings import Settings
from streamperf.text import printable

if TYPE_CHECKING:
    from streamperf.query.status.findings import Status


@click.command(epilog="Example: streamperf status --wait 60")
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e9, min_open=True),
    help="First wait this long, at most, for the workers and the sink to catch up.",
)
@json_option
@with_settings
def command(settings: Settings, wait: float | None, as_json: bool) -> None:
    """Show the cluster's health and lag, and what to do about each fault.

    The exit status is 1 if a problem stops data from flowing or makes the books wrong. With --wait, it is 0
    once all has caught up, unless the books are wrong.
    """
    import asyncio

    from streamperf.model.codec import encode_json
    from streamperf.query.status.report import take_status

    caught_up = wait is not None and _wait(settings, wait)
    status = asyncio.run(take_status(settings))
    click.echo(encode_json(status) if as_json else "\n".join(map(printable, _lines(status))))
    sys.exit(0 if (status.ok if wait is None else caught_up and status.books_are_right) else 1)


def _wait(settings: Settings, seconds: float) -> bool:
    import asyncio

    from rich.console import Console
    from rich.text import Text

    from streamperf.query.status.report import wait_until_caught_up

    try:
        with Console(stderr=True).status("waiting") as spinner:
            asyncio.run(wait_until_caught_up(settings, seconds, lambda now: spinner.update(Text(str(now)))))
    except StreamperfError as error:
        click.echo(f"error: {printable(error)}", err=True)
        return False
    return True


def _lines(status: "Status") -> Iterator[str]:
    from streamperf.query.status.findings import age

    yield f"cluster   {status.cluster} at {status.broker}: {'ok' if status.ok else 'NOT OK'}"
    if status.partitions:
        yield f"workers   {status.workers}"
    if counters := status.counters:
        health = counters.scheduler
        yield f"events    {health.events:,} read, {health.events_per_second:,.0f} a second"
        if counters.as_of:
            yield f"counters  as of {age(status.broker_time - counters.as_of)} ago"
    for sink in status.sinks:
        yield f"sink      {sink.host}:{sink.folder}, {sink.jobs:,} jobs, heard {age(status.time - sink.time)} ago"
    for row in status.collectors:
        yield f"collector {row.source}, {row.scheduler} on {row.host}: {row.state}, polled {age(row.age)} ago"
        yield from (f"          {note}" for note in row.notes)
    if status.ok and status.unsealed and not any(partition.sink_lag for partition in status.partitions):
        yield f"sealing   {status.unsealed:,} ended jobs wait for `grace`, or with no job.end for `job_idle`"
    for reject in status.latest_rejects:
        yield f"rejected  {age(status.time - reject.time)} ago, from {reject.source}: {reject.reason[:200]}"
    if lagging := [partition for partition in status.partitions if partition.input_lag or partition.sink_lag]:
        yield "lag       partition     workers        sink"
        for partition in lagging:
            yield f"{partition.partition:19} {partition.input_lag:11,} {partition.sink_lag:11,}"
    elif status.partitions:
        yield f"lag       none on {len(status.partitions)} partitions"
    for finding in status.findings:
        yield from ("", f"{finding.severity}: {finding.message}", f"  {finding.advice}")
