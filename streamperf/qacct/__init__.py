"""Grid Engine's qacct, over any accounting file."""

from streamperf.qacct.report import usage_report

__all__ = ["usage_report"]
