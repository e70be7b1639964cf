"""The AWE workflow engine: its perf records and its event logs."""

from streamperf.formats.awe.dialect import to_awe

__all__ = ["to_awe"]
