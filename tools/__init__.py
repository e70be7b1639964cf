"""Tools for those who work on streamperf. They are not installed."""
