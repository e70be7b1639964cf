"""Grid Engine's accounting file, with Univa's and Open Cluster Scheduler's dialects."""

from streamperf.formats.sge.reader import read, recognise

__all__ = ["read", "recognise"]
