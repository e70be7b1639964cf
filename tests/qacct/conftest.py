import sys
import time
from types import SimpleNamespace

import pytest

from streamperf.cli import main


@pytest.fixture
def zone(monkeypatch):
    """Sets the local zone, here and in child processes. It starts as UTC."""

    def change(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    change("UTC")
    yield change
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def qacct(monkeypatch, capfd, zone):
    """Runs the command in this process, which saves importing Polars a thousand times."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["streamperf", "qacct", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        stdout, stderr = capfd.readouterr()
        return SimpleNamespace(status=ended.value.code, stdout=stdout, stderr=stderr)

    return run
