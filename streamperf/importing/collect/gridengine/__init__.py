"""Collecting from Grid Engine: `qstat`, `qhost`, `qconf` and the accounting file."""

from streamperf.importing.collect.gridengine.scheduler import connect

__all__ = ["connect"]
