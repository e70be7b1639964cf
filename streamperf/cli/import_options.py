"""The options that `import`, `run` and `retract` share."""

import functools
import math
import os
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from streamperf.formats.registry import FORMATS
from streamperf.importing.options import ImportOptions

_MAX_SOURCE_CHARACTERS = 100


def with_import_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add --speed too."""
    speed = click.option(
        "--speed",
        metavar="X",
        type=float,
        callback=_speed,
        help="Replay the events in time order, X times as fast as they happened.",
    )
    return with_reading_options(speed(function))


def with_reading_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add --format, --source, --timezone and --columns, and pass the command its `options`."""

    @click.option(
        "--format",
        "format_name",
        type=click.Choice(sorted(FORMATS), case_sensitive=False),
        help="The files' format.  [default: recognised from content]",
    )
    @click.option(
        "--source",
        metavar="NAME",
        callback=check_source,
        help="The cluster that the files are from. Give the same name each time, or none each time.",
    )
    @click.option(
        "--timezone",
        metavar="ZONE",
        callback=_timezone,
        help="The zone of times that name none, such as Europe/Oslo or +02:00.  [default: local]",
    )
    @click.option(
        "--columns", metavar="LIST", callback=_columns, help="The columns of sacct output that has no header."
    )
    @functools.wraps(function)
    def wrapper(
        format_name: str | None,
        source: str | None,
        timezone: tzinfo | None,
        columns: tuple[str, ...] | None,
        speed: float | None = None,
        **arguments: Any,
    ) -> Any:
        return function(options=ImportOptions(format_name, source, timezone, columns, speed), **arguments)

    return wrapper


def check_source(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    if not 0 < len(name) <= _MAX_SOURCE_CHARACTERS:
        raise click.BadParameter(f"give a name of 1 to {_MAX_SOURCE_CHARACTERS} characters")
    # The name becomes part of job ids, which must not depend on the locale.
    return os.fsencode(name).decode(errors="replace")


def _timezone(context: click.Context, parameter: click.Parameter, name: str | None) -> tzinfo | None:
    if name is None:
        return None
    try:
        return datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter(
            f"{name!r} is no time zone. Give one such as Europe/Oslo, UTC or +02:00"
        ) from None


def _columns(context: click.Context, parameter: click.Parameter, names: str | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    columns = tuple(name.strip() for name in names.replace("|", ",").strip(", ").split(","))
    if not all(columns):
        raise click.BadParameter(
            "give the names as sacct's --format takes them, such as JobID,Submit,Start,End"
        )
    return columns


def _speed(context: click.Context, parameter: click.Parameter, speed: float | None) -> float | None:
    if speed is not None and not 0 < speed < math.inf:
        raise click.BadParameter("give a number above 0, such as 60 for a minute each second")
    return speed
