"""Grid Engine's accounting file."""

from streamperf.formats.sge.writer import HEADER, format_line

__all__ = ["HEADER", "format_line"]
