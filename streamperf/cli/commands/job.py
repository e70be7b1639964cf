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
    from streamperf.cli.render.terminal import json_line
    from streamperf.formats.awe import to_awe
    from streamperf.query import lookup
    from streamperf.query.explain import explain
    from streamperf.sink.reader import FolderReader

    def say(message: str) -> None:
        click.echo(printable(message), err=True)

    if out:
        with FolderReader(out) as books:
            course, others = lookup.find_sealed_job(books, name)
    else:
        course, others = asyncio.run(lookup.find_job(settings, name))
        if course.row.end is None and (caveat := asyncio.run(lookup.staleness(settings))):
            say(caveat)
    if others:
        say(f"This is the latest job with the number {name}. The others are {', '.join(others[:20])}.")

    if perf or dialect:
        if course.perf is None:
            raise StreamperfError(
                f"job {printable(name)} is {course.row.state}, and has no JobPerf until it ends"
            )
        click.echo(json_line(to_awe(course.perf) if dialect else course.perf))
    elif as_json:
        click.echo(json_line(explain(course, time.time())))
    else:
        click.echo("\n".join(explanation_lines(explain(course, time.time()))))
