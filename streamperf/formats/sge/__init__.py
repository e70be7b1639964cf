"""Grid Engine's accounting file, with Univa's and Open Cluster Scheduler's dialects."""

from streamperf.formats.sge.reader import read, recognise
from streamperf.formats.sge.writer import HEADER, format_line

__all__ = ["HEADER", "format_line", "read", "recognise"]
