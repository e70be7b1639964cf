"""What `sacct` and the jobcomp/kafka plugin share, so that both tell of one job with the same events."""
