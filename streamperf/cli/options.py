"""Options and argument types that several commands share."""

import functools
from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import Any

import click

from streamperf.model.times import parse_time
from streamperf.settings import Settings, load_settings


def with_settings(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add --broker, --cluster and --config, and pass the command its `settings`."""

    @click.option("--broker", metavar="HOST:PORT[,...]", help="Kafka brokers.  [default: 127.0.0.1:9092]")
    @click.option("--cluster", metavar="NAME", help="The prefix of every topic.  [default: streamperf]")
    @click.option("--config", metavar="FILE", help="A TOML file of settings.")
    @functools.wraps(function)
    def wrapper(broker: str | None, cluster: str | None, config: str | None, **arguments: Any) -> Any:
        settings = load_settings(config, folder=arguments.get("out"), broker=broker, cluster=cluster)
        return function(settings=settings, **arguments)

    return wrapper


out_option = click.option(
    "--out", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="The sink's folder."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
health_option = click.option(
    "--health", metavar="[HOST:]PORT", help="Answer /livez and /readyz here. HOST defaults to 127.0.0.1."
)


def sink_folder(out: Path | None, settings: Settings) -> Path:
    if out is None and not settings.out:
        raise click.UsageError("Name the sink's folder with --out DIR, or with the setting `out`.")
    return out or Path(settings.out)


class Time(click.ParamType):
    """Unix seconds, or ISO 8601. A time without a zone is in `zone`, by default the local one."""

    name = "time"

    def __init__(self, zone: tzinfo | None = None) -> None:
        self._zone = zone

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            seconds = parse_time(value, self._zone)
        except ValueError as error:
            self.fail(f"{value!r} {error}", param, ctx)
        if not 0 <= seconds < 1e11:
            self.fail(f"{value!r} is out of range: give seconds since 1970, not milliseconds", param, ctx)
        return seconds
