"""The command line: argument parsing and printing only."""

import importlib
import os
import pkgutil
import signal
import sys

import click

from streamperf.cli import commands
from streamperf.errors import StreamperfError
from streamperf.text import printable


class Commands(click.Group):
    """Finds each command in its own module, and imports only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(m.name.rstrip("_").replace("_", "-") for m in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(commands.__path__):
            if module.name.rstrip("_").replace("_", "-") == cmd_name:
                command: click.Command = importlib.import_module(f"{commands.__name__}.{module.name}").command
                return command
        return None


@click.group(cls=Commands, context_settings={"max_content_width": 110}, epilog="Example: streamperf demo")
@click.version_option(package_name="streamperf")
def cli() -> None:
    """Live, exact performance records and accounting for HPC workloads."""


def main() -> None:
    try:
        cli(prog_name="streamperf")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except (StreamperfError, OSError) as error:
        click.echo("error: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
        sys.exit(1)
