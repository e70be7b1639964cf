"""What a set of events must give, worked out in one batch. Only `check` imports from streamperf, to read results."""
