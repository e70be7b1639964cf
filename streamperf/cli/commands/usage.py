"""`streamperf usage`."""

import sys
from datetime import tzinfo
from pathlib import Path
from typing import Any

import click

from streamperf.cli.options import Time, json_option, out_option, sink_folder, with_settings
from streamperf.settings import Settings

INCOMPLETE = 3
_TEXT = click.format_filename


@click.command(
    "usage", epilog="Example: streamperf usage --out books --from 2026-01-01 --to 2026-02-01 --by account"
)
@out_option
@click.option("--from", "start", metavar="TIME", help="Count from this time.  [default: the first attempt]")
@click.option("--to", "end", metavar="TIME", help="Count up to this time, which is left out.  [default: now]")
@click.option(
    "--by",
    metavar="KEY,...",
    multiple=True,
    type=_TEXT,
    help="A row for each owner, group, account, project, department, queue, qos, pool, source, name, task, "
    "status, gpu_type, job or x_ attr, and for each hour, day, week, month or year.",
)
@click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    type=_TEXT,
    help="Only this value, or with nothing after = the unknown one. Repeat a key to admit several.",
)
@click.option(
    "--timezone",
    metavar="ZONE",
    type=_TEXT,
    default="",
    help="Of the periods, and of times without a zone.  [default: this machine's]",
)
@click.option("--rates", metavar="FILE", help="A TOML file of prices, which adds the cost.")
@click.option(
    "--sort",
    metavar="COLUMN,...",
    multiple=True,
    help="Figures descend and keys ascend, unless :asc or :desc follows.  [default: the keys]",
)
@click.option(
    "--top",
    metavar="N",
    type=click.IntRange(1, 10**9),
    help="Only N rows: by default those with most core time.",
)
@click.option(
    "--sealed-only", is_flag=True, help="Leave out running and unsealed work, and do not ask Kafka."
)
@click.option("--utilisation", is_flag=True, help="Show used against available core and GPU time instead.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@with_settings
def command(
    settings: Settings,
    out: Path | None,
    start: str | None,
    end: str | None,
    rates: str | None,
    utilisation: bool,
    as_json: bool,
    as_csv: bool,
    **asked: Any,
) -> None:
    """Report what was used, wasted and waited for, and what it costs.

    An attempt is split at the edges of periods, and work that is still running counts. If some work is known
    to be missing, the rows are printed, stderr says what they lack, and the exit status is 3.
    """
    import asyncio

    from streamperf.cli.render.terminal import json_line, say
    from streamperf.cli.render.usage import usage_lines
    from streamperf.query.sources import Sources
    from streamperf.query.usage.periods import PERIODS, time_zone
    from streamperf.query.usage.question import UsageQuestion
    from streamperf.query.usage.rates import load_rates
    from streamperf.query.usage.report import usage_csv, usage_report
    from streamperf.query.usage.utilisation import UtilisationQuestion, utilisation_report
    from streamperf.sink.reader import BadQuery

    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    sources = Sources(settings, sink_folder(out, settings))
    try:
        zone = time_zone(asked["timezone"])
        span: dict[str, Any] = {"start": _seconds("--from", start, zone), "end": _seconds("--to", end, zone)}
        question = UsageQuestion(**span, **asked)
        if not utilisation:
            prices = None if rates is None else load_rates(rates)
            asking = usage_report(sources, question, prices, with_total=not (as_json or as_csv))
        else:
            period, *more = question.keys() or [""]
            if (
                more
                or period not in ("", *PERIODS)
                or rates
                or question.where
                or question.sort
                or question.top
            ):
                raise BadQuery(
                    "--utilisation is of the whole cluster: it takes a range, and one period as --by"
                )
            whole = UtilisationQuestion(**span, by=period or None, timezone=question.timezone)  # type: ignore[arg-type]
            asking = utilisation_report(sources, whole, ask_kafka=not question.sealed_only)
        report = asyncio.run(asking)
    except BadQuery as error:
        raise click.UsageError(str(error)) from None

    if as_json:
        sys.stdout.writelines(json_line(row) + "\n" for row in report.rows)
    elif as_csv:
        sys.stdout.writelines(usage_csv(report))
    elif report.rows:
        click.echo("\n".join(usage_lines(report)))
    sys.stdout.flush()
    if not report.rows:
        say("Nothing ran in that range" + " with those values" * bool(question.where) + ".")
    if not report.complete:
        say(f"INCOMPLETE: {report.warning}")
        sys.exit(INCOMPLETE)
    if report.warning:
        say(f"warning: {report.warning}")


def _seconds(option: str, text: str | None, zone: tzinfo | None) -> float | None:
    try:
        return None if text is None else Time(zone).convert(text, None, None)
    except click.BadParameter as error:
        raise click.BadParameter(error.message, param_hint=option) from None
