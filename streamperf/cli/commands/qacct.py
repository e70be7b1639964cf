"""`streamperf qacct`."""

import errno
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamperf.cli.options import json_option, out_option, with_settings
from streamperf.settings import Settings
from streamperf.text import printable

if TYPE_CHECKING:
    from streamperf.qacct.query import Period
    from streamperf.qacct.report import Style


@click.command(
    context_settings={"ignore_unknown_options": True},
    epilog="Example: streamperf qacct -f out/accounting -o -d 30 --extended",
)
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--extended", is_flag=True, help="Add jobs, core-hours and CPU efficiency to the table.")
@click.option("--by", "period", type=click.Choice(["day", "month"]), help="Also group by local day or month.")
@click.option("--rotated", is_flag=True, help="Also read FILE.1, FILE.2.gz, FILE-20260131 and the like.")
@out_option
@with_settings
def command(
    settings: Settings,
    flags: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    extended: bool,
    period: "Period | None",
    rotated: bool,
    out: Path | None,
) -> None:
    """Report usage, with the flags and the output of Grid Engine's qacct.

    \b
    Alone, each of these groups by its field. With a value, it selects.
      -o, -u [OWNER]   -g [GROUP]   -P [PROJECT]   -D [DEPARTMENT]   -A [ACCOUNT]
      -h [HOST]   -q [QUEUE[@HOST]]   -pe [NAME]   -slots [N]   -ar [ID]

    \b
      -j [ID|PATTERN]          List a job's records, or every record.
      -t FIRST[-LAST[:STEP]]   With -j: only these tasks of an array.
      -b TIME, -e TIME         Started from, or until, [[CC]YY]MMDDhhmm[.SS].
      -d DAYS                  Started in the last DAYS, or within DAYS of -b or -e.
      -E                       Go by the end time instead of the start.
      -m                       Leave out the records of parallel tasks.
      -f FILE...               Read these, not the sink's file or $SGE_ROOT's.
    """
    from streamperf.formats.sge.places import with_rotated
    from streamperf.qacct.arguments import USAGE, parse_arguments
    from streamperf.qacct.files import default_file
    from streamperf.qacct.report import report

    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    style: Style = "json" if as_json else "csv" if as_csv else "extended" if extended else "table"
    arguments = parse_arguments(flags, time.time())
    if arguments.help:
        click.echo(USAGE, nl=False)
        return
    arguments.query.period = period

    paths = arguments.files or [default_file(out or settings.out)]
    if rotated:
        paths = list(dict.fromkeys(found for path in paths for found in with_rotated(path)))
    for path in paths:
        if not path.exists():
            click.echo(f"{printable(path)}: {os.strerror(errno.ENOENT)}", err=True)
            if style == "table":
                click.echo("no jobs running since startup")
            sys.exit(1)

    # UTF-8 in any locale, and buffered however Python was started.
    with open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False) as stdout:
        for line in report(paths, arguments.query, style, _warn):
            stdout.write(line + "\n")


def _warn(message: str) -> None:
    click.echo(f"error: {printable(message)}", err=True)
