"""Grid Engine's qacct, over any accounting file."""

from streamperf.reports.qacct.report import usage_report

__all__ = ["usage_report"]
