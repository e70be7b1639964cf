"""The AWE workflow engine: its perf records and its event logs."""

from streamperf.formats.awe.dialect import to_awe
from streamperf.formats.awe.reader import read, recognise

__all__ = ["read", "recognise", "to_awe"]
