import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamperf.cli import cli
from tests.support import streamperf

COMMANDS = cli.list_commands(None)
HEAVY = {"asyncio", "aiokafka", "faust", "aiohttp", "rich", "polars", "psutil", "prometheus_client"}
SHOW_ALL_HELP = """
import sys
from streamperf.cli import cli
for command in [[], *([name] for name in cli.list_commands(None))]:
    cli.main([*command, "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_an_example_of_it(name):
    result = CliRunner().invoke(cli, [name, "--help"])
    assert result.exit_code == 0
    assert f"streamperf {name}" in " ".join(result.output.partition("Example")[2].split())


def test_help_imports_nothing_heavy():
    result = subprocess.run([sys.executable, "-c", SHOW_ALL_HELP], capture_output=True, text=True, check=True)
    assert result.stdout.count("Example") > len(COMMANDS) > 0
    assert not HEAVY & set(result.stderr.split())


def test_an_unknown_command_is_a_usage_error():
    result = CliRunner().invoke(cli, ["import_"])
    assert (result.exit_code, "No such command" in result.output) == (2, True)


def test_a_failure_is_a_message_on_stderr_that_cannot_steer_the_terminal(tmp_path):
    result = streamperf("counters", "--out", str(tmp_path / "no\x1b]0;where"))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ") and "where" in result.stderr and "\x1b" not in result.stderr
