"""`streamperf job`."""

from pathlib import Path

import click

from streamperf.cli.options import json_option, out_option, with_settings
from streamperf.errors import StreamperfError
from streamperf.settings import Settings
from streamperf.text import printable


@click.command("job", epilog="Example: streamperf job 1042")
@click.argument("name", metavar="ID", type=click.format_filename)
@click.option("--perf", is_flag=True, help="Print the JobPerf record of an ended job instead, as JSON.")
@click.option("--dialect", type=click.Choice(["awe"]), help="As --perf, with the AWE server's keys.")
@out_option
@json_option
@with_settings
def command(
    settings: Settings, name: str, perf: bool, dialect: str | None, out: Path | None, as_json: bool
) -> None:
    """Explain where one job's time went, whether it is running or has ended.

    ID is the job's id, or its scheduler's number. With --out, look among the sealed jobs in the sink's folder
    instead, which needs no Kafka.
    """
    import asyncio
    import time

    from streamperf.cli.render.jobs import explanation_lines
    from streamperf.cli.render.terminal import json_line, say
    from streamperf.formats.awe import to_awe
    from streamperf.query.explain import explain
    from streamperf.query.lookup import find_job
    from streamperf.query.sources import Sources

    sources = Sources(settings, out)
    detail = asyncio.run(sources.answer_once(lambda: find_job(sources, name)))
    if detail.row.end is None and (freshness := sources.counters.freshness()).state != "live":
        say(str(freshness))
    if others := [row.job for row in detail.others[:20]]:
        say(f"This is the latest job with the number {name}. The others are {', '.join(others)}.")

    if perf or dialect:
        if detail.perf is None:
            raise StreamperfError(
                f"job {printable(name)} is {detail.row.state}, and has no JobPerf until it ends"
            )
        click.echo(json_line(to_awe(detail.perf) if dialect else detail.perf))
    elif as_json:
        click.echo(json_line(explain(detail, time.time())))
    else:
        click.echo("\n".join(explanation_lines(explain(detail, time.time()))))
