"""What tests of every package need."""

import os
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from streamperf.local.supervisor import command_line, environment

ROOT = Path(__file__).resolve().parents[1]


def shared(path):
    """A path in the folder `shared` beside the project, which holds others' data. Skips where it is absent."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"needs {found}")
    return found


def child_environment(settings=None, env=None):
    return (environment(settings) if settings else dict(os.environ)) | (env or {})


def streamperf(*args, settings=None, env=None, check=False, **options):
    """Run the command to its end, and return its CompletedProcess with the output as text.

    `env` adds variables, and `options` go to subprocess.run.
    """
    defaults = {"capture_output": True, "text": True, "timeout": 240}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    result = subprocess.run(command_line(*args), env=child_environment(settings, env), **defaults | options)
    assert not (check and result.returncode), f"exit status {result.returncode}:\n{result.stderr}"
    return result


def wait_for(condition, timeout=90, interval=0.1):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(interval)
    return value


def has_ended(process):
    """Whether a psutil.Process is gone. An orphan may stay a zombie where no init collects it."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
