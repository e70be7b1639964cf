"""The schedulers that can be collected. Each has a module with `connect(commands, source) -> Scheduler`."""

import shutil
from importlib import import_module
from typing import Any

from streamperf.importing.collect.commands import Commands, MissingCommand
from streamperf.importing.collect.scheduler import Scheduler

# The commands without which each cannot start.
SCHEDULERS = {"slurm": ("squeue", "sinfo", "scontrol"), "gridengine": ("qstat", "qhost")}


def check_commands(name: str) -> None:
    """Raises MissingCommand. It runs nothing."""
    if missing := [command for command in SCHEDULERS[name] if not shutil.which(command)]:
        raise MissingCommand(*missing)


def connect(name: str, commands: Commands, source: str | None) -> Scheduler[Any]:
    """`source` stands for the cluster's own name. After a SchedulerError it is tried again."""
    scheduler: Scheduler[Any] = import_module(f"{__package__}.{name}").connect(commands, source)
    return scheduler
