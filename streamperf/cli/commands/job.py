"""`streamperf job`."""

import sys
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
@click.option(
    "--all", "whole", is_flag=True, help="List every task, setback and straggler, not only the worst."
)
@out_option
@json_option
@with_settings
def command(
    settings: Settings,
    name: str,
    perf: bool,
    dialect: str | None,
    whole: bool,
    out: Path | None,
    as_json: bool,
) -> None:
    """Explain where one job's time went, whether it is running or has ended.

    ID is the job's id, or what its scheduler calls it: 1042, 14_3, 25+1, or alpha:1042 for one source's. With
    --out, look among the sealed jobs in the sink's folder instead, which needs no Kafka.
    """
    import asyncio
    import time

    from streamperf.cli.render.jobs import explanation_lines
    from streamperf.cli.render.terminal import json_line, say
    from streamperf.formats.awe import to_awe
    from streamperf.query.advice import TaskAttempt
    from streamperf.query.earlier import earlier_attempts
    from streamperf.query.explain import MAX_LISTED, explain
    from streamperf.query.job_detail import JobDetail
    from streamperf.query.lookup import find_job
    from streamperf.query.sources import Sources

    async def look() -> tuple[JobDetail, list[TaskAttempt]]:
        found = await find_job(sources, name)
        return found, [] if perf or dialect else await earlier_attempts(sources, found.row)

    sources = Sources(settings, out)
    detail, earlier = asyncio.run(sources.answer_once(look))
    if detail.row.end is None and (freshness := sources.counters.freshness()).state != "live":
        say(str(freshness))
    if others := ", ".join(row.job for row in detail.others[:20]):
        which = "the job with the id" if detail.row.job == name else "the latest job with the number"
        say(f"This is {which} {name}. The others are {others}.")

    if perf or dialect:
        if detail.perf is None:
            raise StreamperfError(
                f"job {printable(name)} is {detail.row.state}, and has no JobPerf until it ends"
            )
        click.echo(json_line(to_awe(detail.perf) if dialect else detail.perf))
        return
    explanation = explain(detail, time.time(), sys.maxsize if whole else MAX_LISTED, earlier)
    click.echo(json_line(explanation) if as_json else "\n".join(explanation_lines(explanation, whole)))
