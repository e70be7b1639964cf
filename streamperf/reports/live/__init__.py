"""The cluster as it is now: its counters, open jobs, nodes and pools, and where a job's time went."""
